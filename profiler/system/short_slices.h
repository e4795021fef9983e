#pragma once
#include <sched.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Since Linux 6.12 anyone may ask for a short time slice, which runs a waking thread sooner. It
 * gets no more CPU time by that. Older kernels ignore the wish. */
static inline void ask_for_short_slices(void) {
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime_ns, deadline_ns, period_ns;
    } wish;
    if (syscall(SYS_sched_getattr, 0, &wish, sizeof wish, 0) || wish.policy != SCHED_OTHER) return;
    wish.runtime_ns = 100000; /* The shortest. */
    syscall(SYS_sched_setattr, 0, &wish, 0);
}
