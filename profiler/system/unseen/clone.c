/* The two ways to start a child without an exit signal, for Python. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "keeper.h"
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* The capsule has no destructor: the keeper may run on while Python shuts down. */
static const char CAPSULE[] = "keeper";

static void free_strings(char **strings) {
    for (char **each = strings; each && *each; each++) free(*each);
    free(strings);
}

static char **copy_strings(PyObject *tuple) {
    char **strings = calloc(PyTuple_GET_SIZE(tuple) + 1, sizeof *strings), *text;
    for (Py_ssize_t index = 0; strings && index < PyTuple_GET_SIZE(tuple); index++) {
        if (PyBytes_AsStringAndSize(PyTuple_GET_ITEM(tuple, index), &text, NULL) < 0 ||
            !(strings[index] = strdup(text))) {
            free_strings(strings);
            return NULL;
        }
    }
    return strings;
}

static void free_errand(Errand *errand) {
    free_strings(errand->arguments);
    free_strings(errand->environment);
    free(errand);
}

/* Returns the mask as it was. A handler of the caller's must never run in the child. */
static sigset_t block_signals(void) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    return before;
}

static PyObject *start_keeper(PyObject *module, PyObject *args) {
    PyObject *arguments, *environment, *capsule = NULL;
    int channel, output;
    if (!PyArg_ParseTuple(args, "O!O!ii", &PyTuple_Type, &arguments, &PyTuple_Type, &environment,
                          &channel, &output))
        return NULL;
    Errand *errand = calloc(1, sizeof *errand);
    if (!errand) return PyErr_NoMemory();
    errand->caller = getpid(), errand->channel = channel, errand->output = output;
    if ((errand->arguments = copy_strings(arguments)) &&
        (errand->environment = copy_strings(environment)) &&
        (capsule = PyCapsule_New(errand, CAPSULE, NULL))) {
        sigset_t mask = block_signals();
        int pid = clone(keep, errand->keeper_stack + STACK_BYTES, CLONE_VM, errand);
        if (pid < 0) PyErr_SetFromErrno(PyExc_OSError);
        pthread_sigmask(SIG_SETMASK, &mask, NULL);
        if (pid > 0) return Py_BuildValue("iN", pid, capsule);
    }
    Py_XDECREF(capsule);
    free_errand(errand);
    return PyErr_Occurred() ? NULL : PyErr_NoMemory();
}

static PyObject *keeper_report(PyObject *module, PyObject *capsule) {
    Errand *errand = PyCapsule_GetPointer(capsule, CAPSULE);
    return errand ? Py_BuildValue("ii", errand->program, errand->error) : NULL;
}

static PyObject *forget_keeper(PyObject *module, PyObject *capsule) {
    Errand *errand = PyCapsule_GetPointer(capsule, CAPSULE);
    if (!errand || PyCapsule_SetName(capsule, "forgotten") < 0) return NULL;
    free_errand(errand);
    Py_RETURN_NONE;
}

static PyObject *fork_unseen(PyObject *module, PyObject *unused) {
    /* Where glibc keeps the thread's id, which its own fork would renew. */
    int *kept_tid = NULL;
    prctl(PR_GET_TID_ADDRESS, &kept_tid);
    if (kept_tid && *kept_tid != syscall(SYS_gettid)) kept_tid = NULL;
    pid_t parent = getpid();
    PyOS_BeforeFork();
    sigset_t mask = block_signals();
    long pid = syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
    int error = errno;
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != parent) _exit(0);
        if (kept_tid) *kept_tid = getpid();
        PyOS_AfterFork_Child();
    } else {
        pthread_sigmask(SIG_SETMASK, &mask, NULL);
        PyOS_AfterFork_Parent();
    }
    errno = error;
    return pid < 0 ? PyErr_SetFromErrno(PyExc_OSError) : PyLong_FromLong(pid);
}

static PyMethodDef methods[] = {
    {"start_keeper", start_keeper, METH_VARARGS},
    {"keeper_report", keeper_report, METH_O},
    {"forget_keeper", forget_keeper, METH_O},
    {"fork_unseen", fork_unseen, METH_NOARGS},
    {NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_clone", NULL, 0, methods};

PyMODINIT_FUNC PyInit__clone(void) { return PyModuleDef_Init(&definition); }
