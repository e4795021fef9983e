/* The thread that looks at every Python thread in turn, at random moments, without stopping any. */
#include "watcher.h"
#include "../../system/listed_ids.h"

#include "../../system/short_slices.h"
#include <dirent.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>

enum { MOST_THREADS = 1024, ROUNDS_BETWEEN_LISTINGS = 32, LISTINGS_AFTER_A_BIRTH = 64 };
/* A sleeper is looked at after this part of the time that it has slept, up to a limit. */
enum { SLEEP_PARTS = 32, MOST_SKIPPED_ROUNDS = 16 };
/* Rounds keep to one part in so many of a core, and to less where they take it from a program. */
enum { PAUSE_PER_WORK = 25, PAUSE_PER_WORK_IN_A_CROWD = 80 };
/* While all threads are calm, a pause may grow to this part of the time that they have been. */
enum { CALM_PARTS = 48, LONGEST_CALM_PAUSE_NS = 8000000 };
enum { LOAD_INTERVAL_NS = 4000000, BIRTH_NEWS_INTERVAL_NS = 20000000 };
enum { FIELDS_FROM_STATE_TO_CPU = 36 };

static int open_stat(const Process *process, const Thread *thread) {
    char path[64];
    pid_t pid = process->listed_pid ? process->listed_pid : process->pid;
    snprintf(path, sizeof path, "/proc/%d/task/%d/stat", pid, thread->listed_tid);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static const char *read_text(int descriptor, char *text, size_t size) {
    ssize_t length = descriptor < 0 ? 0 : pread(descriptor, text, size - 1, 0);
    text[length > 0 ? length : 0] = 0;
    return text;
}

static pid_t innermost_id(pid_t listed) {
    pid_t ids[MOST_NAMESPACES];
    int count = listed ? namespace_ids(listed, ids) : 0;
    return count ? ids[count - 1] : 0;
}

/* The id by which /proc lists a thread, or 0 if the process has no such thread. */
static pid_t listed_id(const Process *process, pid_t own_tid) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d", process->pid, own_tid);
    if (!process->listed_pid) return access(path, F_OK) ? 0 : own_tid;
    snprintf(path, sizeof path, "/proc/%d/task", process->listed_pid);
    DIR *tasks = opendir(path);
    pid_t found = 0;
    for (struct dirent *entry; tasks && !found && (entry = readdir(tasks));)
        if (innermost_id(atoi(entry->d_name)) == own_tid) found = atoi(entry->d_name);
    if (tasks) closedir(tasks);
    return found;
}

static void free_thread(Watcher *watcher, Thread *thread) {
    if (thread->stat_descriptor >= 0) close(thread->stat_descriptor), watcher->spare_descriptors++;
    free(thread);
}

void forget_threads(Watcher *watcher, Process *process) {
    while (process->thread_count) free_thread(watcher, process->threads[--process->thread_count]);
    free(process->threads);
    process->threads = NULL;
}

/* Of two states with one id, the later in the lists wins: it is the older, and has begun.
 * False for the second of them. */
static bool note_thread(Watcher *watcher, Process *process, uint64_t state, pid_t own_tid, bool is_alone) {
    Thread *thread = NULL;
    for (size_t index = 0; index < process->thread_count && !thread; index++)
        if (process->threads[index]->own_tid == own_tid) thread = process->threads[index];
    if (!thread) {
        pid_t listed = listed_id(process, own_tid);
        /* Early 3.11 keeps the parent's id after a fork. */
        if (!listed && is_alone) listed = process->listed_pid ? process->listed_pid : process->pid;
        pid_t tid = listed && process->listed_pid ? own_id(listed) : listed;
        Thread **larger = tid ? realloc(process->threads, (process->thread_count + 1) * sizeof thread) : NULL;
        if (larger) process->threads = larger;
        if (!larger || !(thread = calloc(1, sizeof *thread))) return true;
        thread->tid = tid, thread->listed_tid = listed, thread->own_tid = own_tid, thread->stat_descriptor = -1;
        if (watcher->spare_descriptors > 0 && (thread->stat_descriptor = open_stat(process, thread)) >= 0)
            watcher->spare_descriptors--;
        process->threads[process->thread_count++] = thread;
    }
    bool is_first = !thread->is_listed;
    thread->state = state, thread->is_listed = true;
    return is_first;
}

/* A thread gets its id when it first runs. Until then it has none, or in 3.11 its creator's. */
static void list_threads(Watcher *watcher, Process *process) {
    const Layout *layout = &process->layout;
    const pid_t pid = process->pid;
    uint64_t interpreter = 0, state, next, own_tid;
    process->error = read_remote(pid, process->runtime + layout->first_interpreter, &interpreter, 8) ? 0 : errno;
    for (size_t index = 0; index < process->thread_count; index++) process->threads[index]->is_listed = false;
    process->newest_thread_field = 0, process->awaits_thread = false;
    for (int left = MOST_THREADS; interpreter && left-- > 0;) {
        if (!read_remote(pid, interpreter + layout->first_thread, &state, 8)) return;
        process->newest_thread_field = interpreter + layout->first_thread, process->newest_thread = state;
        for (; state && left-- > 0; state = next) {
            if (!read_remote(pid, state + layout->next_thread, &next, 8) ||
                !read_remote(pid, state + layout->thread_id, &own_tid, 8))
                return;
            bool is_alone = !next && state == process->newest_thread && !process->thread_count;
            bool has_begun = own_tid && own_tid <= INT32_MAX && note_thread(watcher, process, state, own_tid, is_alone);
            process->awaits_thread |= !has_begun;
        }
        if (!read_remote(pid, interpreter + layout->next_interpreter, &interpreter, 8)) return;
    }
    for (size_t index = process->thread_count; index--;) {
        if (process->threads[index]->is_listed) continue;
        free_thread(watcher, process->threads[index]);
        process->threads[index] = process->threads[--process->thread_count];
    }
}

/* A new thread goes to the head of the list. */
static void keep_list_current(Watcher *watcher, Process *process) {
    uint64_t newest = 0;
    if (process->newest_thread_field) read_remote(process->pid, process->newest_thread_field, &newest, 8);
    bool has_changed = newest != process->newest_thread || (!newest && !process->error) || process->has_stale_thread;
    if (has_changed) process->listings_left = LISTINGS_AFTER_A_BIRTH;
    bool is_due = has_changed || (process->awaits_thread && process->listings_left);
    if (!is_due && process->rounds_until_listing--) return;
    process->listings_left -= process->listings_left > 0;
    process->rounds_until_listing = ROUNDS_BETWEEN_LISTINGS, process->has_stale_thread = false;
    list_threads(watcher, process);
}

static bool is_running(const Process *process, Thread *thread) {
    char text[1024];
    int descriptor = thread->stat_descriptor >= 0 ? thread->stat_descriptor : open_stat(process, thread);
    const char *field = strrchr(read_text(descriptor, text, sizeof text), ')');
    if (descriptor >= 0 && descriptor != thread->stat_descriptor) close(descriptor);
    if (!field || strncmp(field, ") R", 3)) return false;
    for (int left = FIELDS_FROM_STATE_TO_CPU + 1; field && left; left--) field = strchr(field + 1, ' ');
    thread->cpu = field ? atoi(field) : -1;
    return true;
}

/* True if all its threads are calm. */
static bool visit(Watcher *watcher, Process *process, uint32_t span_ns) {
    bool is_calm = true;
    keep_list_current(watcher, process);
    for (size_t index = 0; index < process->thread_count; index++) {
        Thread *thread = process->threads[index];
        unsigned skipped = Py_MIN(++thread->calm_rounds / SLEEP_PARTS, MOST_SKIPPED_ROUNDS);
        if (!thread->is_running && skipped && thread->calm_rounds % skipped) continue;
        bool runs = is_running(process, thread);
        take_snapshot(process, thread, clock_ns(CLOCK_MONOTONIC), span_ns, runs ? IS_RUNNING : 0);
        if (thread->calm_rounds < CALM_ROUNDS) arm_trigger(watcher, thread->cpu), is_calm = false;
    }
    return is_calm && process->thread_count;
}

typedef struct {
    int descriptor, cpu_count, last_pid;
    int64_t read_ns, told_ns;
    double crowding; /* The recent share of the readings that found no CPU free. */
} Load;

/* A new process has no snapshots until the recorder has heard of it, so that is woken. */
static void read_load(Watcher *watcher, Load *load, int64_t now_ns) {
    char text[128];
    int running, last_pid;
    if (now_ns - load->read_ns < LOAD_INTERVAL_NS) return;
    load->read_ns = now_ns;
    if (sscanf(read_text(load->descriptor, text, sizeof text), "%*s %*s %*s %d/%*d %d", &running, &last_pid) != 2) return;
    load->crowding += ((running > load->cpu_count) - load->crowding) / 16;
    if (last_pid == load->last_pid || now_ns - load->told_ns < BIRTH_NEWS_INTERVAL_NS) return;
    load->last_pid = last_pid, load->told_ns = now_ns;
    eventfd_write(watcher->births, 1);
}

void *go_rounds(void *argument) {
    Watcher *watcher = argument;
    ask_for_short_slices();
    prctl(PR_SET_TIMERSLACK, 1000);
    cpu_set_t cpus;
    Load load = {open("/proc/loadavg", O_RDONLY | O_CLOEXEC), sched_getaffinity(0, sizeof cpus, &cpus) ? CPU_SETSIZE : CPU_COUNT(&cpus)};
    int64_t mean_work_ns = 0, worked_ns = 0, restless_ns = 0;
    for (unsigned seed = 1; !watcher->must_stop;) {
        int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
        read_load(watcher, &load, now_ns);
        int64_t period_ns = mean_work_ns * (load.crowding > 0.5 ? PAUSE_PER_WORK_IN_A_CROWD : PAUSE_PER_WORK);
        if (restless_ns) period_ns = Py_MAX(period_ns, Py_MIN((now_ns - restless_ns) / CALM_PARTS, LONGEST_CALM_PAUSE_NS));
        period_ns = Py_MIN(Py_MAX(period_ns, watcher->period_ns), INT32_MAX);
        for (Process *process = watcher->processes; process; process = process->next) {
            if (!process->pid || process->has_ended) continue;
            pthread_mutex_lock(&process->lock);
            if (process->scratch && !visit(watcher, process, period_ns)) restless_ns = now_ns;
            pthread_mutex_unlock(&process->lock);
        }
        int64_t before_ns = worked_ns, pause_ns = period_ns * (0.5 + (double)rand_r(&seed) / RAND_MAX);
        worked_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        mean_work_ns += (worked_ns - before_ns - mean_work_ns) / 16;
        was_woken_within(&(struct timespec){pause_ns / 1000000000, pause_ns % 1000000000});
    }
    if (load.descriptor >= 0) close(load.descriptor);
    return NULL;
}
