/* The parts of perf_event_open(2) that Python cannot do itself: the system call, and a mapping that
 * outlives its descriptor. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static PyObject *open_event(PyObject *module, PyObject *args) {
    const char *attributes;
    Py_ssize_t size;
    int tid, cpu, leader = -1;
    if (!PyArg_ParseTuple(args, "y#ii|i", &attributes, &size, &tid, &cpu, &leader)) return NULL;
    /* The kernel writes into the structure when it rejects its size. */
    struct perf_event_attr copy = {0};
    memcpy(&copy, attributes, Py_MIN((size_t)size, sizeof copy));
    long descriptor = syscall(SYS_perf_event_open, &copy, tid, cpu, leader, PERF_FLAG_FD_CLOEXEC);
    return descriptor < 0 ? PyErr_SetFromErrno(PyExc_OSError) : PyLong_FromLong(descriptor);
}

static PyObject *map_ring(PyObject *module, PyObject *args) {
    int descriptor;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "in", &descriptor, &size)) return NULL;
    char *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (start == MAP_FAILED) return PyErr_SetFromErrno(PyExc_OSError);
    return PyMemoryView_FromMemory(start, size, PyBUF_WRITE);
}

static PyObject *unmap_ring(PyObject *module, PyObject *view) {
    Py_buffer ring;
    if (PyObject_GetBuffer(view, &ring, PyBUF_WRITABLE) < 0) return NULL;
    void *start = ring.buf;
    size_t size = ring.len;
    PyBuffer_Release(&ring);
    /* Released first, so that a later use raises instead of touching unmapped memory. */
    PyObject *none = PyObject_CallMethod(view, "release", NULL);
    if (none) munmap(start, size);
    return none;
}

extern PyTypeObject reader_type;

static PyMethodDef methods[] = {
    {"open_event", open_event, METH_VARARGS, "Open a perf event and return its descriptor."},
    {"map_ring", map_ring, METH_VARARGS, "Map an event's ring, which keeps the event alive."},
    {"unmap_ring", unmap_ring, METH_O, "Unmap what map_ring returned."},
    {NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_ring", NULL, -1, methods};

PyMODINIT_FUNC PyInit__ring(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddType(module, &reader_type) < 0) Py_CLEAR(module);
    return module;
}
