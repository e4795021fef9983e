/* Runs one command, and reports how it ended, its time and its peak memory.
 *
 * The kernel starts a child's peak memory at what its parent held, so a child of Python never
 * seems smaller than Python. This library is therefore preloaded into a host program, and takes
 * over before the host has allocated anything. The host's arguments are
 *
 *     HOST --version REPORT_FD LIMIT_S PARENT_PID LD_PRELOAD COMMAND...
 *
 * where LD_PRELOAD is the command's own. The report is one line:
 *
 *     EXEC_ERRNO TIMED_OUT STAYS WAIT_STATUS WALL_S CPU_S PEAK_KIB
 *
 * At the limit, on SIGTERM and when the parent dies, all that the command started is killed.
 *
 * While the parent is stopped, so is all that the command started, and the limit waits. If the
 * command leaves processes behind, as a compiler cache leaves its server, the launcher STAYS to
 * do the same for them, until they or the parent end.
 */
#define _GNU_SOURCE
#include "../system/listed_ids.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { REPORT_FD = 2, LIMIT_S, PARENT_PID, OWN_PRELOAD, COMMAND };

/* No signal tells of a parent's stop, and SIGSTOP gives it no chance to tell us: so we look. */
static const double LOOK_EVERY_S = 0.1;

static sigset_t awaited;
static bool is_dismissed;

struct pids {
    pid_t *items;
    size_t count;
};

static double now_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

static double seconds_of(struct timeval time) { return time.tv_sec + time.tv_usec * 1e-6; }

static _Noreturn void become(char **command, const sigset_t *mask, int errno_fd) {
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(command[0], command);
    int failure = errno;
    _exit(write(errno_fd, &failure, sizeof failure) < 0 ? 126 : 127);
}

/* Cut short by a child's end, and by SIGTERM. */
static void nap(double most_s) {
    struct timespec length = {.tv_nsec = (most_s < LOOK_EVERY_S ? most_s : LOOK_EVERY_S) * 1e9};
    is_dismissed |= sigtimedwait(&awaited, NULL, &length) == SIGTERM;
}

/* From the bracket that ends the name; null if the process has gone. */
static char *stat_fields(const char *path, char *text, size_t size) {
    int file = open(path, O_RDONLY);
    if (file < 0) return NULL;
    memset(text, 0, size);
    char *name_end = read(file, text, size - 1) > 0 ? strrchr(text, ')') : NULL;
    close(file);
    return name_end;
}

static bool is_stopped(pid_t listed) {
    char path[32], stat[128];
    snprintf(path, sizeof path, "/proc/%d/stat", listed);
    char *fields = stat_fields(path, stat, sizeof stat);
    return fields && !strncmp(fields, ") T", 3);
}

static pid_t listed_parent(void) {
    char stat[128];
    char *fields = stat_fields("/proc/self/stat", stat, sizeof stat);
    return fields ? atoi(fields + strlen(") S ")) : 0;
}

static void add_once(struct pids *list, pid_t process) {
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i] == process) return;
    pid_t *grown = realloc(list->items, (list->count + 1) * sizeof *grown);
    if (!grown) return;
    list->items = grown;
    list->items[list->count++] = process;
}

static void add_children(struct pids *list, pid_t parent) {
    char path[320];
    snprintf(path, sizeof path, "/proc/%d/task", parent);
    DIR *threads = opendir(path);
    if (!threads) return;
    for (struct dirent *thread; (thread = readdir(threads));) {
        snprintf(path, sizeof path, "/proc/%d/task/%s/children", parent, thread->d_name);
        FILE *children = fopen(path, "r");
        if (!children) continue;
        for (int child; fscanf(children, "%d", &child) == 1;) add_once(list, child);
        fclose(children);
    }
    closedir(threads);
}

/* One that is stopped already is not ours to continue, and so is not added to `stopped`. */
static void stop_descendants(struct pids *stopped) {
    struct pids found = {0};
    pid_t ids[MOST_NAMESPACES];
    add_children(&found, namespace_ids(0, ids) ? ids[0] : getpid());
    for (size_t i = 0; i < found.count; i++) {
        pid_t process = found.items[i];
        pid_t own = own_id(process);
        if (own && !is_stopped(process) && !kill(own, SIGSTOP)) add_once(stopped, own);
        add_children(&found, process);
    }
    free(found.items);
}

/* Gives the pause's length. Parents stop first and go on last, so none sees a child stopped. */
static double share_parents_pause(void) {
    double start_s = now_s();
    struct pids stopped = {0};
    bool paused = false;
    while (!is_dismissed && is_stopped(listed_parent())) {
        paused = true;
        stop_descendants(&stopped); /* Each time, since a fork may have been under way. */
        nap(LOOK_EVERY_S);
    }
    while (stopped.count) kill(stopped.items[--stopped.count], SIGCONT);
    free(stopped.items);
    return paused ? now_s() - start_s : 0;
}

/* Leaves the child unreaped, so that its id still names its process group and no other. */
static bool has_ended(pid_t child) {
    siginfo_t ended = {0};
    waitid(P_PID, child, &ended, WEXITED | WNOHANG | WNOWAIT);
    return ended.si_pid == child;
}

static bool ends_by(pid_t child, double deadline_s) {
    for (double left_s; !is_dismissed && (left_s = deadline_s - now_s()) > 0;) {
        nap(left_s);
        if (has_ended(child)) return true;
        deadline_s += share_parents_pause();
        if (has_ended(child)) return true; /* The pause's naps may have taken its SIGCHLD. */
    }
    return false;
}

static bool has_living_children(void) {
    pid_t reaped;
    while ((reaped = waitpid(-1, NULL, WNOHANG)) > 0) continue;
    return reaped == 0;
}

/* Processes that left the group, as MPI ranks do, become our children as their parents die. */
static void kill_orphans(void) {
    for (;;) {
        FILE *children = fopen("/proc/thread-self/children", "r");
        if (!children) return;
        int killed = 0;
        for (int orphan; fscanf(children, "%d", &orphan) == 1;)
            killed += (orphan = own_id(orphan)) && !kill(orphan, SIGKILL);
        fclose(children);
        if (!killed || wait(NULL) < 0) return;
    }
}

static int supervise(char **command, double limit_s, int report_fd) {
    sigset_t inherited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, SIGTERM);
    sigprocmask(SIG_BLOCK, &awaited, &inherited);
    signal(SIGCHLD, SIG_DFL);
    int errno_pipe[2];
    if (pipe2(errno_pipe, O_CLOEXEC) < 0) return errno;

    double start_s = now_s();
    pid_t child = fork();
    if (child < 0) return errno;
    if (child == 0) become(command, &inherited, errno_pipe[1]);
    close(errno_pipe[1]);
    bool ended = ends_by(child, start_s + limit_s);
    double wall_s = now_s() - start_s;

    kill(child, SIGKILL);
    kill(-child, SIGKILL);
    int status, exec_errno;
    struct rusage usage;
    if (wait4(child, &status, 0, &usage) < 0) return errno;
    if (!ended) kill_orphans();
    if (read(errno_pipe[0], &exec_errno, sizeof exec_errno) <= 0) exec_errno = 0;
    bool stays = has_living_children();
    dprintf(report_fd, "%d %d %d %d %.9f %.6f %ld\n", exec_errno, !ended, stays, status, wall_s,
            seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime), usage.ru_maxrss);
    close(report_fd);
    while (!is_dismissed && has_living_children()) {
        share_parents_pause();
        nap(LOOK_EVERY_S);
    }
    return 0;
}

/* glibc passes main's arguments to constructors. */
__attribute__((constructor)) static void take_over(int argc, char **argv) {
    if (argc <= COMMAND || !getenv("LD_PRELOAD")) return;
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != atoi(argv[PARENT_PID])) _exit(1);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    int library_fd;
    if (sscanf(getenv("LD_PRELOAD"), "/proc/self/fd/%d", &library_fd) == 1) close(library_fd);
    if (*argv[OWN_PRELOAD])
        setenv("LD_PRELOAD", argv[OWN_PRELOAD], 1);
    else
        unsetenv("LD_PRELOAD");
    int report_fd = atoi(argv[REPORT_FD]);
    fcntl(report_fd, F_SETFD, FD_CLOEXEC);
    int failure = supervise(argv + COMMAND, atof(argv[LIMIT_S]), report_fd);
    if (failure) dprintf(report_fd, "%d 0 0 0 0 0 0\n", failure);
    _exit(0);
}
