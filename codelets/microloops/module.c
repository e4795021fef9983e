/* Calls the loops for Python; library.py states the contract. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "loops.h"

#define ENTRY(name, bytes) {#name, name, bytes},
#define JOINED(first, second) first##second
#define INITIALISER(name) JOINED(PyInit_, name)
#define QUOTED(name) #name
#define NAME_OF(name) QUOTED(name)

static const struct loop {
    const char *name;
    uint64_t (*function)(void *data, size_t trips, uint64_t state);
    size_t trip_bytes;
} loops[] = {LOOPS(ENTRY)};

static int find_loop(PyObject *name, void *found)
{
    for (size_t i = 0; PyUnicode_Check(name) && i < sizeof loops / sizeof *loops; i++)
        if (PyUnicode_CompareWithASCIIString(name, loops[i].name) == 0) {
            *(const struct loop **)found = &loops[i];
            return 1;
        }
    PyErr_SetObject(PyExc_KeyError, name);
    return 0;
}

static PyObject *trip_bytes(PyObject *module, PyObject *name)
{
    const struct loop *loop;
    return find_loop(name, &loop) ? PyLong_FromSize_t(loop->trip_bytes) : NULL;
}

static PyObject *run(PyObject *module, PyObject *args)
{
    const struct loop *loop;
    Py_buffer data;
    Py_ssize_t trips, calls;
    unsigned long long state;
    if (!PyArg_ParseTuple(args, "O&w*nnK", find_loop, &loop, &data, &trips, &calls, &state))
        return NULL;
    int fits = (uintptr_t)data.buf % 64 == 0 && data.len >= 1024 && trips >= 0 &&
               (!loop->trip_bytes || (size_t)trips <= data.len / loop->trip_bytes);
    for (Py_ssize_t call = 0; fits && call < calls; call++)
        state = loop->function(data.buf, trips, state);
    PyBuffer_Release(&data);
    if (!fits)
        return PyErr_Format(PyExc_ValueError, "the data do not fit %s", loop->name);
    return PyLong_FromUnsignedLongLong(state);
}

static PyMethodDef methods[] = {
    {"trip_bytes", trip_bytes, METH_O, NULL},
    {"run", run, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, NAME_OF(MODULE), NULL, 0, methods};

PyMODINIT_FUNC INITIALISER(MODULE)(void)
{
    return PyModule_Create(&definition);
}
