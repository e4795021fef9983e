/* Takes a snapshot at the very instruction of a perf sample.
 *
 * The sample wakes a thread of ours that is bound to its CPU. The program's thread then stands
 * still where the interrupt found it. The signal goes to our thread, never to the program. */
#include "watcher.h"

#include "../../system/short_slices.h"
#include <fcntl.h>
#include <linux/perf_event.h>
#include <signal.h>

/* It is ignored by default, so a stray one does no harm. */
enum { WAKING_SIGNAL = SIGURG };
/* A wait that is well beyond the machine's shortest means that the program has run on meanwhile. */
enum { LONGEST_LEAST_WAIT_NS = 60000, PROMPT_WAITS = 2, PROMPT_SLACK_NS = 10000 };
/* Snapshots may hold a CPU for one part in so many. A short program gets some in advance. */
enum { TIME_PER_HOLD = 150, ADVANCE_NS = 300000000 };
enum { UNWANTED_SAMPLES_TO_DISARM = 4, STACK_BYTES = 256 << 10 };

bool start_thread(pthread_t *thread, void *(*run)(void *), void *argument) {
    sigset_t all, previous;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, STACK_BYTES);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    bool has_started = !pthread_create(thread, &small, run, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&small);
    return has_started;
}

void wake_and_join(pthread_t thread) {
    pthread_kill(thread, WAKING_SIGNAL);
    pthread_join(thread, NULL);
}

bool was_woken_within(const struct timespec *pause) {
    sigset_t waking;
    sigemptyset(&waking);
    sigaddset(&waking, WAKING_SIGNAL);
    return sigtimedwait(&waking, NULL, pause) > 0;
}

bool snapshot_sampled_thread(Watcher *watcher, pid_t pid, pid_t tid, int64_t time_ns, bool is_prompt) {
    bool is_wanted = false;
    for (Process *process = watcher->processes; process && !is_wanted; process = process->next) {
        if (!process->pid || process->has_ended || (pid && process->pid != pid)) continue;
        /* The program would wait for the lock too. */
        if (pthread_mutex_trylock(&process->lock)) continue;
        for (size_t index = 0; index < process->thread_count && !is_wanted; index++) {
            Thread *thread = process->threads[index];
            is_wanted = thread->tid == tid && (thread->calm_rounds < CALM_ROUNDS || !thread->is_running);
            if (is_wanted) take_snapshot(process, thread, time_ns, !is_prompt, IS_RUNNING | (is_prompt ? IS_AT_SAMPLE : 0));
        }
        pthread_mutex_unlock(&process->lock);
    }
    return is_wanted;
}

typedef struct {
    pid_t pid, tid;
    int64_t time_ns;
} Sampled;

/* Records are aligned to words, so no word is split by the ring's end. */
static uint64_t ring_word(const char *data, uint64_t capacity, uint64_t position) {
    return *(const volatile uint64_t *)(data + (position & (capacity - 1) & ~UINT64_C(7)));
}

/* It only looks: the ring's reader takes the records. A sample starts with its address, ids and time. */
static void find_latest_sample(WatchedRing *ring, Sampled *latest) {
    long page = sysconf(_SC_PAGESIZE);
    const struct perf_event_mmap_page *control = ring->memory.buf;
    const char *data = (char *)ring->memory.buf + page;
    uint64_t capacity = ring->memory.len - page, head = __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE);
    uint64_t at = head - ring->seen <= capacity / 2 ? ring->seen : __atomic_load_n(&control->data_tail, __ATOMIC_RELAXED);
    for (struct perf_event_header header; at < head && head - at <= capacity; at += header.size) {
        uint64_t words[] = {ring_word(data, capacity, at), ring_word(data, capacity, at + 16), ring_word(data, capacity, at + 24)};
        memcpy(&header, words, sizeof header);
        if (header.size < sizeof header) break;
        if (header.type == PERF_RECORD_SAMPLE && (int64_t)words[2] > latest->time_ns) memcpy(latest, words + 1, sizeof *latest);
    }
    ring->seen = head;
}

static void set_armed(Trigger *trigger, bool is_armed) {
    for (size_t index = 0; index < trigger->descriptor_count; index++) {
        int descriptor = trigger->descriptors[index];
        if (is_armed && (fcntl(descriptor, F_SETSIG, WAKING_SIGNAL) ||
                         fcntl(descriptor, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, trigger->tid})))
            continue;
        fcntl(descriptor, F_SETFL, is_armed ? O_ASYNC : 0);
    }
    trigger->is_armed = is_armed;
}

static void *follow_samples(void *argument) {
    Trigger *trigger = argument;
    Watcher *watcher = trigger->watcher;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(trigger->cpu, &one);
    if (sched_setaffinity(0, sizeof one, &one)) return NULL;
    ask_for_short_slices();
    pthread_mutex_lock(&trigger->lock);
    trigger->tid = syscall(SYS_gettid);
    pthread_mutex_unlock(&trigger->lock);
    int64_t least_wait_ns = LONGEST_LEAST_WAIT_NS;
    for (int unwanted = 0; !watcher->must_stop;) {
        if (!was_woken_within(NULL) || pthread_mutex_trylock(&trigger->lock)) continue;
        Sampled latest = {0};
        for (size_t index = 0; index < Py_ARRAY_LENGTH(trigger->rings); index++)
            if (trigger->rings[index].memory.buf) find_latest_sample(&trigger->rings[index], &latest);
        int64_t now_ns = clock_ns(CLOCK_MONOTONIC), sampled_ns = latest.time_ns + watcher->clock_offset_ns;
        least_wait_ns = Py_MIN(Py_MIN(least_wait_ns + least_wait_ns / 64, LONGEST_LEAST_WAIT_NS), Py_MAX(1000, now_ns - sampled_ns));
        bool is_prompt = now_ns - sampled_ns < PROMPT_WAITS * least_wait_ns + PROMPT_SLACK_NS;
        bool was_wanted = latest.pid && snapshot_sampled_thread(watcher, latest.pid, latest.tid, is_prompt ? sampled_ns : now_ns, is_prompt);
        unwanted = was_wanted ? 0 : unwanted + 1;
        int64_t held_ns = clock_ns(CLOCK_MONOTONIC) - (is_prompt ? sampled_ns : now_ns - least_wait_ns);
        trigger->paid_until_ns = Py_MAX(trigger->paid_until_ns, now_ns - ADVANCE_NS) + TIME_PER_HOLD * watcher->thinning * Py_MIN(held_ns, 1000000);
        if (trigger->paid_until_ns > now_ns || unwanted >= UNWANTED_SAMPLES_TO_DISARM) set_armed(trigger, false);
        pthread_mutex_unlock(&trigger->lock);
    }
    return NULL;
}

/* A CPU gets its thread when a Python thread is first seen there, and is armed a round later. */
void arm_trigger(Watcher *watcher, int cpu) {
    Trigger *trigger = cpu >= 0 && cpu < watcher->cpu_count ? &watcher->triggers[cpu] : NULL;
    if (!trigger || trigger->is_armed || pthread_mutex_trylock(&trigger->lock)) return;
    if (trigger->tid) {
        if (trigger->paid_until_ns <= clock_ns(CLOCK_MONOTONIC)) set_armed(trigger, true);
    } else if (trigger->descriptor_count && !trigger->was_started) {
        trigger->was_started = true;
        trigger->has_thread = start_thread(&trigger->thread, follow_samples, trigger);
    }
    pthread_mutex_unlock(&trigger->lock);
}

void close_trigger(Trigger *trigger) {
    if (trigger->has_thread) wake_and_join(trigger->thread);
    if (trigger->is_armed) set_armed(trigger, false);
    for (size_t index = 0; index < Py_ARRAY_LENGTH(trigger->rings); index++) PyBuffer_Release(&trigger->rings[index].memory);
    free(trigger->descriptors);
}
