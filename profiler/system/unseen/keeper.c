/* A copy of the caller's memory would make the caller fault on each page that it writes, so the
 * keeper shares it. Hence it keeps clear of libc, whose errno and locks are the caller's. */
#define _GNU_SOURCE
#include "keeper.h"
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#ifndef SYS_close_range
#define SYS_close_range 436
#endif

enum { GRACE_S = 2 };

/* Returns a negated errno on failure. */
static long system_call(long number, long a, long b, long c, long d) {
#if defined(__x86_64__)
    register long r10 __asm__("r10") = d;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10)
                     : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b,
                     x2 __asm__("x2") = c, x3 __asm__("x3") = d;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
    return x0;
#else
    return -ENOSYS;
#endif
}

#define PADDED(name, a, b, c, d, ...) system_call(name, (long)(a), (long)(b), (long)(c), (long)(d))
#define CALL(name, ...) PADDED(SYS_##name, ##__VA_ARGS__, 0, 0, 0, 0, 0)

static void close_from(int first) {
    if (CALL(close_range, first, ~0U) == 0) return;
    struct rlimit limit = {0, 0};
    CALL(prlimit64, 0, RLIMIT_NOFILE, 0, &limit);
    for (rlim_t descriptor = first; descriptor < limit.rlim_cur; descriptor++) CALL(close, descriptor);
}

/* Both of the errand's descriptors lie above the standard streams. Returns 0 or a negated errno. */
static long arrange_descriptors(const Errand *errand) {
    CALL(dup3, errand->output, 1);
    CALL(dup3, errand->output, 2);
    if (errand->channel == KEPT_CHANNEL) CALL(fcntl, KEPT_CHANNEL, F_SETFD, 0);
    else CALL(dup3, errand->channel, KEPT_CHANNEL);
    close_from(KEPT_CHANNEL + 1);
    CALL(close, 0);
    return CALL(openat, AT_FDCWD, "/dev/null", O_RDONLY);
}

static int become_program(void *argument) {
    Errand *errand = argument;
    CALL(setsid);
    /* As an orphan it could become the caller's child, and one that a `wait` hangs on. */
    CALL(prctl, PR_SET_PDEATHSIG, SIGKILL);
    if (CALL(getppid) == errand->keeper)
        errand->error = -CALL(execve, errand->arguments[0], errand->arguments, errand->environment);
    return 127;
}

/* Not a vfork, which a child that is stopped before its exec would block for ever. */
static void start_program(Errand *errand) {
    errand->keeper = CALL(getpid);
    errand->error = -arrange_descriptors(errand);
    /* Only a failure touches errno, and the caller's thread is then still waiting for us. */
    if (!errand->error && clone(become_program, errand->program_stack + STACK_BYTES,
                                CLONE_VM | CLONE_PARENT_SETTID | SIGCHLD, errand, &errand->program) < 0)
        errand->error = EAGAIN;
    for (int descriptor = 0; descriptor <= KEPT_CHANNEL; descriptor++) CALL(close, descriptor);
}

static bool is_child(int pid) { return CALL(wait4, pid, 0, WNOHANG | __WALL) != -ECHILD; }

/* False if the time ran out. */
static bool await_news(const struct timespec *timeout) {
    uint64_t signals = 1 << (SIGCHLD - 1) | 1 << (SIGCONT - 1);
    return CALL(rt_sigtimedwait, &signals, 0, timeout, sizeof signals) != -EAGAIN;
}

static void end_program(int program) {
    if (!is_child(program)) return;
    CALL(kill, program, SIGTERM);
    CALL(kill, program, SIGCONT);
    while (is_child(program))
        if (!await_news(&(struct timespec){GRACE_S, 0})) CALL(kill, program, SIGKILL);
    CALL(kill, -program, SIGKILL);
}

int keep(void *argument) {
    Errand *errand = argument;
    /* Signals for the caller's job are not for us. */
    CALL(setsid);
    CALL(prctl, PR_SET_NAME, "profile-keeper");
    /* Orphans come here, and not to a caller that is process 1 or a subreaper. */
    CALL(prctl, PR_SET_CHILD_SUBREAPER, 1);
    /* The one signal that also wakes a keeper that was stopped. */
    CALL(prctl, PR_SET_PDEATHSIG, SIGCONT);
    /* Children leave no zombie, and their CPU time never reaches the caller's clock for children. */
    struct { unsigned long handler, flags, restorer, mask; } action = {.flags = SA_NOCLDWAIT};
    CALL(rt_sigaction, SIGCHLD, &action, 0, sizeof action.mask);
    start_program(errand);
    while (is_child(-1) && CALL(getppid) == errand->caller) await_news(0);
    if (errand->program) end_program(errand->program);
    return 0;
}
