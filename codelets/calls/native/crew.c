/* The caller invites each helper, and starts on the items at once. It never waits for a helper that
 * has not begun: waking one can take longer than a small convolution does.
 *
 * Each thread has a share of consecutive items, which reuse its caches. When it is done it takes
 * items from the far end of the others' shares, since cores differ in speed. */
#define _GNU_SOURCE
#include "crew.h"

#include <fenv.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* How long a thread spins before it sleeps: enough for a line or two of NumPy between calls. */
enum { SPIN_NS = 250000 };

enum state { IDLE, ASLEEP, INVITED, WORKING, AWAITED, DISMISSED };

struct share {
    _Atomic int64_t unclaimed, end;
};

struct progress {
    const struct job *job;
    const struct crew *crew;
    int64_t threads;
    fenv_t rounding; /* the caller's, so that every thread computes alike */
    atomic_bool flagged;
    _Alignas(128) struct share callers_share;
};

struct helper {
    _Alignas(128) atomic_uint state;
    struct progress *progress;
    int64_t number;
    pthread_t thread;
    struct share share;
};

static unsigned forks;

static void count_fork(void) { forks++; }

int watch_forks(void) { return pthread_atfork(NULL, NULL, count_fork); }

static int64_t now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static bool change(struct helper *helper, unsigned from, unsigned to)
{
    return atomic_compare_exchange_strong(&helper->state, &from, to);
}

/* Returns once the state is neither of these. The second tells the other side to wake us. */
static void wait_while(struct helper *helper, unsigned spinning, unsigned sleeping)
{
    const int64_t deadline_ns = now_ns() + SPIN_NS;
    while (helper->state == spinning && now_ns() < deadline_ns)
        sched_yield(); /* The other side may be waiting for this very CPU. */
    if (change(helper, spinning, sleeping))
        while (helper->state == sleeping)
            syscall(SYS_futex, &helper->state, FUTEX_WAIT_PRIVATE, sleeping, NULL);
}

static void announce(struct helper *helper, unsigned state)
{
    const unsigned before = atomic_exchange(&helper->state, state);
    if (before == ASLEEP || before == AWAITED)
        syscall(SYS_futex, &helper->state, FUTEX_WAKE_PRIVATE, 1);
}

static struct share *share_of(struct progress *progress, int64_t thread)
{
    return thread ? &progress->crew->helpers[thread - 1]->share : &progress->callers_share;
}

static int64_t first_item(const struct progress *progress, int64_t thread)
{
    return progress->job->items * thread / progress->threads;
}

static void take_items(struct progress *progress, int64_t thread)
{
    const struct job *job = progress->job;
    struct arrays arrays = job->arrays;
    arrays.scratch += thread * job->scratch_step;
    arrays.previous = -1;
    int64_t next = first_item(progress, thread);

    for (int64_t turn = 0; turn < progress->threads; turn++) {
        struct share *share = share_of(progress, (thread + turn) % progress->threads);
        while (share->unclaimed > 0 && share->unclaimed-- > 0) {
            const int64_t item = turn == 0 ? next++ : --share->end;
            if (job->run(job->plan, &arrays, item))
                progress->flagged = true;
            arrays.previous = item;
        }
    }
}

static void *help(void *argument)
{
    struct helper *helper = argument;
    while (helper->state != DISMISSED) {
        wait_while(helper, IDLE, ASLEEP);
        if (change(helper, INVITED, WORKING)) {
            fesetenv(&helper->progress->rounding);
            take_items(helper->progress, helper->number);
            announce(helper, IDLE);
        }
    }
    return NULL;
}

/* A forked child has none of its parent's threads. It leaves their records alone, since another
 * thread may have been changing them. */
static void notice_fork(struct crew *crew)
{
    if (crew->forks != forks)
        *crew = (struct crew){.forks = forks};
}

void dismiss_helpers(struct crew *crew)
{
    notice_fork(crew);
    while (crew->size) {
        struct helper *helper = crew->helpers[--crew->size];
        announce(helper, DISMISSED);
        pthread_join(helper->thread, NULL);
        free(helper);
    }
    free(crew->helpers);
    crew->helpers = NULL;
}

static bool start_helper(struct crew *crew)
{
    struct helper **helpers = realloc(crew->helpers, (crew->size + 1) * sizeof *helpers);
    if (!helpers)
        return false;
    crew->helpers = helpers;
    struct helper *helper = aligned_alloc(_Alignof(struct helper), sizeof *helper);
    if (!helper)
        return false;
    *helper = (struct helper){.state = IDLE, .number = crew->size + 1};

    /* The program's signals go to its own threads. */
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    const int error = pthread_create(&helper->thread, NULL, help, helper);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error) {
        free(helper);
        return false;
    }
    pthread_setname_np(helper->thread, "conv2d");
    helpers[crew->size++] = helper;
    CPU_ZERO(&crew->place);
    return true;
}

/* On the caller's CPUs, except the one that it is on: in a virtual machine Linux wakes a thread on
 * its waker's CPU, and leaves both there for seconds. */
static void place_helpers(struct crew *crew)
{
    cpu_set_t place;
    if (sched_getaffinity(0, sizeof place, &place) != 0)
        return;
    if (CPU_COUNT(&place) > 1)
        CPU_CLR(sched_getcpu(), &place);
    if (CPU_EQUAL(&place, &crew->place))
        return;
    crew->place = place;
    for (int64_t index = 0; index < crew->size; index++)
        pthread_setaffinity_np(crew->helpers[index]->thread, sizeof place, &place);
}

bool run_job(struct crew *crew, const struct job *job)
{
    struct progress progress = {.job = job, .crew = crew};
    int64_t helpers = least(job->threads, job->items) - 1;
    if (helpers > 0) {
        notice_fork(crew);
        while (crew->size < helpers && start_helper(crew))
            continue;
        helpers = least(helpers, crew->size);
        place_helpers(crew);
        fegetenv(&progress.rounding);
    }
    progress.threads = helpers + 1;
    for (int64_t thread = 0; thread <= helpers; thread++) {
        const int64_t first = first_item(&progress, thread);
        const int64_t end = first_item(&progress, thread + 1);
        *share_of(&progress, thread) = (struct share){end - first, end};
    }
    for (int64_t index = 0; index < helpers; index++) {
        crew->helpers[index]->progress = &progress;
        announce(crew->helpers[index], INVITED);
    }
    take_items(&progress, 0);
    for (int64_t index = 0; index < helpers; index++)
        if (!change(crew->helpers[index], INVITED, IDLE))
            wait_while(crew->helpers[index], WORKING, AWAITED);
    return progress.flagged;
}
