/* All that the fallback does to a thread: attach, stop it, read it, and detach.
 *
 * A thread is traced only for that moment, since a traced one needs its tracer for every signal.
 * This process may die between any two lines. The kernel then detaches, and the thread goes on.
 */
#define _GNU_SOURCE
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <elf.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <time.h>

#include "../../../runtimes/cpython/stop_hook.h"
#include "../../../system/short_slices.h"

enum { MOST_STACK_BYTES = 64 << 10, SPIN_NS = 100000, SLEEP_NS = 400000 };

/* A woken thread that has run for this long has left its call, or is in one that need not wait. */
enum { PROBATION_NS = 50000, PROBATION_SLEEP_NS = 80000, BURST_LOOKS = 4 };

/* Nothing can catch SIGSTOP, and a stopped tracer would hold its threads for ever. So the kernel
 * continues this process when it has not been heard from. A stop discards a SIGCONT that is
 * pending, as one may be on a busy machine; hence the later ones. */
static const long WATCHDOG_MS[] = {25, 250, 2500, 25000};
enum { WATCHDOGS = sizeof WATCHDOG_MS / sizeof *WATCHDOG_MS };
static timer_t watchdogs[WATCHDOGS];

static sigjmp_buf out_of_attaching;
static volatile sig_atomic_t is_attaching;

typedef struct {
    pid_t tid;
    struct user_regs_struct registers;
    bool has_registers;
    ssize_t stack_bytes;
    char stack[MOST_STACK_BYTES];
} Stop;

static Stop stop;
static StopHook *stop_hook;
static cpu_set_t own_cpus;

/* What is known of a thread's sleeps; caution.py says why they matter. */
typedef struct {
    int status_fd, schedstat_fd;
    long sleeps, own_stops;
    long long awake_since_cpu_ns;
    int is_waived;
    bool has_slept;
} Evidence;

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* Attaching waits for an exec, and an exec waits until we have collected the threads it killed. */
static void on_watchdog(int number) {
    if (is_attaching) siglongjmp(out_of_attaching, 1);
}

static bool interrupt(pid_t tid) {
    static int refusal;
    refusal = ESRCH;
    if (!sigsetjmp(out_of_attaching, 0)) {
        is_attaching = true;
        if (ptrace(PTRACE_SEIZE, tid, 0, 0)) refusal = errno;
    }
    is_attaching = false;
    if (!ptrace(PTRACE_INTERRUPT, tid, 0, 0)) return true;
    errno = refusal;
    return false;
}

static const char *read_text(int descriptor) {
    static char text[16384];
    ssize_t length = pread(descriptor, text, sizeof text - 1, 0);
    text[Py_MAX(0, length)] = 0;
    return text;
}

/* The count of sleeps is read last, and the kernel writes it last: no later news is to be had. */
static bool has_stayed_awake(Evidence *seen) {
    static const char label[] = "\nvoluntary_ctxt_switches:";
    long long cpu_ns = atoll(read_text(seen->schedstat_fd));
    const char *status = read_text(seen->status_fd), *count = strstr(status, label);
    long sleeps = count ? atol(count + sizeof label - 1) : seen->sleeps;
    if (sleeps < seen->sleeps || sleeps > seen->sleeps + seen->own_stops)
        seen->has_slept = true, seen->awake_since_cpu_ns = cpu_ns;
    seen->sleeps = sleeps, seen->own_stops = 0;
    bool has_passed = cpu_ns ? cpu_ns - seen->awake_since_cpu_ns >= PROBATION_NS : !seen->has_slept;
    return strstr(status, "\nState:\tR") && (has_passed || !sleeps || seen->is_waived);
}

/* A burst that we saw is over by now, and a thread woken since may be waiting for our CPU, still in
 * its call. So we make way, and look again at moments that owe nothing to the program's. */
static bool await_burst(Evidence *seen) {
    for (int look = 0; look < BURST_LOOKS; look++) {
        nanosleep(&(struct timespec){0, PROBATION_NS + random() % (2 * PROBATION_NS)}, NULL);
        if (has_stayed_awake(seen)) return true;
    }
    return false;
}

static bool take_cpu(int cpu) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    return !sched_setaffinity(0, sizeof one, &one);
}

/* Whether the thread seems to be outside a system call; if so, it is asked to stop. */
static bool ask_to_stop(pid_t tid, Evidence *seen, int cpu, bool may_wait, bool may_take_cpu, bool is_restless) {
    bool is_safe = may_wait && seen->is_waived ? await_burst(seen) : has_stayed_awake(seen), has_cpu = false;
    if (may_wait && !seen->is_waived) {
        if (!is_safe) nanosleep(&(struct timespec){0, PROBATION_SLEEP_NS}, NULL);
        if (may_take_cpu && (is_restless || !is_safe)) has_cpu = take_cpu(cpu);
        if (has_cpu || !is_safe) is_safe = has_stayed_awake(seen);
    }
    int refusal = is_safe && !interrupt(tid) ? errno : 0;
    if (has_cpu) sched_setaffinity(0, sizeof own_cpus, &own_cpus);
    errno = refusal;
    return is_safe && !refusal;
}

#ifdef __x86_64__
/* The kernel itself restarts most calls that a stop wakes before they have done anything. This
 * marks the rest, which signal(7) lists, in the same way. A real signal still gets its EINTR. */
static void mark_for_restart(void) {
    enum { ERESTARTNOHAND = 514, IO_URING_ENTER = 426, EPOLL_PWAIT2 = 441 };
    static const long calls[] = {
        SYS_read,       SYS_write,        SYS_readv,       SYS_writev,          SYS_sendfile,
        SYS_connect,    SYS_accept,       SYS_accept4,     SYS_sendto,          SYS_recvfrom,
        SYS_sendmsg,    SYS_recvmsg,      SYS_recvmmsg,    SYS_sendmmsg,        SYS_semop,
        SYS_semtimedop, SYS_io_getevents, SYS_epoll_wait,  SYS_epoll_pwait,     EPOLL_PWAIT2,
        SYS_splice,     IO_URING_ENTER,   SYS_rt_sigtimedwait};
    if ((long)stop.registers.rax != -EINTR) return;
    for (size_t index = 0; index < sizeof calls / sizeof *calls; index++)
        if ((long)stop.registers.orig_rax == calls[index])
            ptrace(PTRACE_POKEUSER, stop.tid, offsetof(struct user, regs.rax), (long)-ERESTARTNOHAND);
}

static struct iovec stack_span(size_t most_bytes) {
    if ((long)stop.registers.orig_rax >= 0) return (struct iovec){0};
    /* C libraries put a thread's control block just above its stack. */
    size_t below_control_block = stop.registers.fs_base - stop.registers.rsp;
    return (struct iovec){(void *)stop.registers.rsp, Py_MIN(most_bytes, below_control_block)};
}
#else
/* The result has replaced the call's first argument, which a tracer cannot get back. */
static void mark_for_restart(void) {}

static struct iovec stack_span(size_t most_bytes) {
    return (struct iovec){(void *)stop.registers.sp, most_bytes};
}
#endif

static void read_thread(size_t stack_bytes) {
    struct iovec registers = {&stop.registers, sizeof stop.registers};
    stop.has_registers = !ptrace(PTRACE_GETREGSET, stop.tid, NT_PRSTATUS, &registers) &&
                         registers.iov_len == sizeof stop.registers;
    if (!stop.has_registers) return;
    mark_for_restart();
    if (stop_hook) stop_hook->on_stop(stop_hook, stop.tid);
    struct iovec there = stack_span(Py_MIN(stack_bytes, sizeof stop.stack));
    struct iovec here = {stop.stack, there.iov_len};
    if (there.iov_len) stop.stack_bytes = process_vm_readv(stop.tid, &here, 1, &there, 1, 0);
}

/* Lets one stopped thread go, if there is one, and leaves in `stop` what it held. */
static bool release_one(size_t stack_bytes) {
    for (;;) {
        /* Collecting the stop would take a signal from the thread, until we gave it back. */
        siginfo_t found = {0};
        if (waitid(P_ALL, 0, &found, WSTOPPED | WNOHANG | WNOWAIT | __WALL) || !found.si_pid) return false;
        if (found.si_code != CLD_TRAPPED) { /* Job control stopped a child of our own. */
            waitid(P_PID, found.si_pid, &found, WSTOPPED | WNOHANG | __WALL);
            continue;
        }
        stop.tid = found.si_pid, stop.has_registers = false, stop.stack_bytes = 0;
        long signal_on_its_way = found.si_status >> 8 ? 0 : found.si_status;
        if (signal_on_its_way || found.si_status == (PTRACE_EVENT_STOP << 8 | SIGTRAP)) read_thread(stack_bytes);
        /* That fails if the thread was killed meanwhile. It is then ours until we collect it. */
        return !ptrace(PTRACE_DETACH, stop.tid, 0, signal_on_its_way);
    }
}

/* A thread on another CPU stops within microseconds, and waking us would take longer than that. */
static bool await_stop(int cpu, size_t stack_bytes) {
    sigset_t news;
    sigemptyset(&news);
    sigaddset(&news, SIGCHLD);
    for (int64_t began_ns = now_ns(), waited_ns = 0; waited_ns < SLEEP_NS; waited_ns = now_ns() - began_ns) {
        if (release_one(stack_bytes)) return true;
        if (sched_getcpu() == cpu)
            sigtimedwait(&news, NULL, &(struct timespec){0, SLEEP_NS - waited_ns});
        else if (waited_ns > SPIN_NS)
            break;
    }
    return false;
}

static PyObject *all_stops(bool has_one, size_t stack_bytes) {
    PyObject *stops = PyList_New(0);
    for (; stops && has_one; has_one = release_one(stack_bytes)) {
        PyObject *item = Py_BuildValue("iy#y#", stop.tid, &stop.registers,
                                       (Py_ssize_t)(stop.has_registers * sizeof stop.registers),
                                       stop.stack, Py_MAX(0, stop.stack_bytes));
        if (!item || PyList_Append(stops, item)) Py_CLEAR(stops);
        Py_XDECREF(item);
    }
    return stops;
}

static PyObject *visit(PyObject *module, PyObject *arguments) {
    int tid, cpu, may_wait, may_take_cpu, is_restless;
    Evidence seen = {0};
    Py_ssize_t stack_bytes;
    if (!PyArg_ParseTuple(arguments, "i(ii)(llL)pipppn", &tid, &seen.status_fd, &seen.schedstat_fd, &seen.sleeps,
                          &seen.own_stops, &seen.awake_since_cpu_ns, &seen.is_waived, &cpu, &may_wait,
                          &may_take_cpu, &is_restless, &stack_bytes))
        return NULL;
    bool is_asked = ask_to_stop(tid, &seen, cpu, may_wait, may_take_cpu, is_restless);
    if (!is_asked && errno) return PyErr_SetFromErrno(PyExc_OSError);
    bool has_one = is_asked && (may_wait ? await_stop(cpu, stack_bytes) : release_one(stack_bytes));
    PyObject *stops = is_asked ? all_stops(has_one, stack_bytes) : Py_NewRef(Py_None);
    /* The kernel counts our stop as a sleep. */
    return Py_BuildValue("(liL)ON", seen.sleeps, is_asked, seen.awake_since_cpu_ns,
                         seen.has_slept ? Py_True : Py_False, stops);
}

static PyObject *release_stopped(PyObject *module, PyObject *argument) {
    size_t stack_bytes = PyLong_AsSize_t(argument);
    return PyErr_Occurred() ? NULL : all_stops(release_one(stack_bytes), stack_bytes);
}

static PyObject *feed_watchdog(PyObject *module, PyObject *unused) {
    for (int index = 0; index < WATCHDOGS; index++) {
        struct timespec delay = {WATCHDOG_MS[index] / 1000, WATCHDOG_MS[index] % 1000 * 1000000};
        timer_settime(watchdogs[index], 0, &(struct itimerspec){.it_value = delay}, NULL);
    }
    Py_RETURN_NONE;
}

static PyObject *set_stop_hook(PyObject *module, PyObject *capsule) {
    if (!(stop_hook = PyCapsule_GetPointer(capsule, STOP_HOOK_NAME))) return NULL;
    Py_INCREF(capsule); /* For as long as this process lives. */
    Py_RETURN_NONE;
}

static PyObject *prepare(PyObject *module, PyObject *unused) {
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    for (int index = 0; index < WATCHDOGS; index++)
        if (timer_create(CLOCK_MONOTONIC, &event, &watchdogs[index])) return PyErr_SetFromErrno(PyExc_OSError);
    sigaction(SIGCONT, &(struct sigaction){.sa_handler = on_watchdog, .sa_flags = SA_NODEFER | SA_RESTART}, NULL);
    sigset_t watchdog;
    sigemptyset(&watchdog);
    sigaddset(&watchdog, SIGCONT);
    pthread_sigmask(SIG_UNBLOCK, &watchdog, NULL);
    ask_for_short_slices();
    prctl(PR_SET_TIMERSLACK, 1);
    sched_getaffinity(0, sizeof own_cpus, &own_cpus);
    return feed_watchdog(module, NULL);
}

static PyObject *is_allowed(PyObject *module, PyObject *unused) {
    return PyBool_FromLong(ptrace(PTRACE_INTERRUPT, getpid(), 0, 0) && errno == ESRCH);
}

static PyMethodDef methods[] = {
    {"is_allowed", is_allowed, METH_NOARGS, "Whether ptrace requests reach the kernel."},
    {"prepare", prepare, METH_NOARGS, "Make this thread the tracer. All others must block SIGCONT."},
    {"set_stop_hook", set_stop_hook, METH_O, "Have it called for each thread while that is held."},
    {"feed_watchdog", feed_watchdog, METH_NOARGS, "Call it at least every 20 ms."},
    {"visit", visit, METH_VARARGS,
     "Stop a thread if that seems safe. Gives the evidence, whether it has slept, and the stops."},
    {"release_stopped", release_stopped, METH_O, "Read and let go all threads that have stopped."},
    {NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_hold", NULL, 0, methods};

PyMODINIT_FUNC PyInit__hold(void) { return PyModuleDef_Init(&definition); }
