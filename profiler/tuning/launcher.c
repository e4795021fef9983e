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
 *     EXEC_ERRNO TIMED_OUT WAIT_STATUS WALL_S CPU_S PEAK_KIB
 *
 * At the limit, on SIGTERM and when the parent dies, all that the command started is killed.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { REPORT_FD = 2, LIMIT_S, PARENT_PID, OWN_PRELOAD, COMMAND };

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

/* Leaves the child unreaped, so that its id still names its process group and no other. */
static bool ends_by(pid_t child, double deadline_s, const sigset_t *awaited) {
    for (;;) {
        siginfo_t ended = {0};
        waitid(P_PID, child, &ended, WEXITED | WNOHANG | WNOWAIT);
        if (ended.si_pid == child) return true;
        double left_s = deadline_s - now_s();
        if (left_s <= 0) return false;
        struct timespec nap = {.tv_sec = 1};
        if (left_s < 1) nap = (struct timespec){.tv_nsec = left_s * 1e9};
        if (sigtimedwait(awaited, NULL, &nap) == SIGTERM) return false;
    }
}

/* Processes that left the group, as MPI ranks do, become our children as their parents die. */
static void kill_orphans(void) {
    for (;;) {
        FILE *children = fopen("/proc/thread-self/children", "r");
        if (!children) return;
        int killed = 0;
        for (int orphan; fscanf(children, "%d", &orphan) == 1;) killed += !kill(orphan, SIGKILL);
        fclose(children);
        if (!killed || wait(NULL) < 0) return;
    }
}

static int supervise(char **command, double limit_s, int report_fd) {
    sigset_t awaited, inherited;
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
    bool ended = ends_by(child, start_s + limit_s, &awaited);
    double wall_s = now_s() - start_s;

    kill(child, SIGKILL);
    kill(-child, SIGKILL);
    int status, exec_errno;
    struct rusage usage;
    if (wait4(child, &status, 0, &usage) < 0) return errno;
    if (!ended) kill_orphans();
    if (read(errno_pipe[0], &exec_errno, sizeof exec_errno) <= 0) exec_errno = 0;
    dprintf(report_fd, "%d %d %d %.9f %.6f %ld\n", exec_errno, !ended, status, wall_s,
            seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime), usage.ru_maxrss);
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
    if (failure) dprintf(report_fd, "%d 0 0 0 0 0\n", failure);
    _exit(0);
}
