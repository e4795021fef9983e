/* Times the probe's loops for Python. _timed.pyi states each function's contract. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <time.h>

#include "timed.h"

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* Other threads may run meanwhile: the peak of several cores is measured on several threads. */
#define TIME(elapsed_ns, statement)                                                                \
    double elapsed_ns;                                                                             \
    Py_BEGIN_ALLOW_THREADS                                                                         \
    int64_t start_ns = now_ns();                                                                   \
    statement;                                                                                     \
    elapsed_ns = (double)(now_ns() - start_ns);                                                    \
    Py_END_ALLOW_THREADS

static PyObject *refuse(Py_buffer *buffer, const char *reason)
{
    if (buffer)
        PyBuffer_Release(buffer);
    PyErr_SetString(PyExc_ValueError, reason);
    return NULL;
}

static PyObject *cycle_ns(PyObject *module, PyObject *args)
{
    Py_ssize_t cycles;
    if (!PyArg_ParseTuple(args, "n", &cycles))
        return NULL;
    if (cycles < ADDS_PER_ROUND)
        return refuse(NULL, "too few cycles to time");
    size_t rounds = cycles / ADDS_PER_ROUND;
    TIME(elapsed_ns, add_chain(rounds));
    return PyFloat_FromDouble(elapsed_ns / (rounds * ADDS_PER_ROUND));
}

static PyObject *has_width(PyObject *module, PyObject *args)
{
    int bits;
    return PyArg_ParseTuple(args, "i", &bits) ? PyBool_FromLong(!!multiply_adds_of(bits)) : NULL;
}

static PyObject *multiply_add_ns(PyObject *module, PyObject *args)
{
    int bits;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(args, "in", &bits, &count))
        return NULL;
    multiply_add_loop loop = multiply_adds_of(bits);
    if (!loop || count < ACCUMULATORS)
        return refuse(NULL, "no such vector width on this CPU, or too few instructions to time");
    size_t rounds = count / ACCUMULATORS;
    TIME(elapsed_ns, loop(rounds));
    return PyFloat_FromDouble(elapsed_ns / (rounds * ACCUMULATORS));
}

static PyObject *link_cycle(PyObject *module, PyObject *args)
{
    Py_buffer nodes;
    Py_ssize_t stride, linked, count;
    if (!PyArg_ParseTuple(args, "w*nnn", &nodes, &stride, &linked, &count))
        return NULL;
    if (stride < 8 || stride % 8 || linked < 0 || count < 1 || count > nodes.len / stride)
        return refuse(&nodes, "the nodes do not fit the buffer");
    grow_cycle(nodes.buf, stride, linked, count);
    PyBuffer_Release(&nodes);
    Py_RETURN_NONE;
}

static PyObject *chase_ns(PyObject *module, PyObject *args)
{
    Py_buffer nodes;
    Py_ssize_t offset, loads;
    if (!PyArg_ParseTuple(args, "y*nn", &nodes, &offset, &loads))
        return NULL;
    if (offset < 0 || offset > nodes.len - 8 || loads < 1)
        return refuse(&nodes, "the first node is outside the buffer, or there is nothing to time");
    char *last;
    TIME(elapsed_ns, last = chase((char *)nodes.buf + offset, loads));
    offset = last - (char *)nodes.buf;
    PyBuffer_Release(&nodes);
    return Py_BuildValue("dn", elapsed_ns / loads, offset);
}

static PyObject *scattered_ns(PyObject *module, PyObject *args)
{
    Py_buffer lines;
    Py_ssize_t line_bytes, first, loads;
    if (!PyArg_ParseTuple(args, "y*nnn", &lines, &line_bytes, &first, &loads))
        return NULL;
    if (__builtin_popcountl(lines.len) != 1 || __builtin_popcountl(line_bytes) != 1 ||
        line_bytes < 8 || line_bytes > lines.len || loads < 1)
        return refuse(&lines, "the buffer and its lines must be powers of two");
    TIME(elapsed_ns, load_scattered(lines.buf, line_bytes, lines.len / line_bytes, first, loads));
    PyBuffer_Release(&lines);
    return PyFloat_FromDouble(elapsed_ns / loads);
}

static PyObject *stream_ns(PyObject *module, PyObject *args)
{
    Py_buffer data;
    Py_ssize_t passes;
    int writing;
    if (!PyArg_ParseTuple(args, "w*np", &data, &passes, &writing))
        return NULL;
    if ((uintptr_t)data.buf % 64 || !data.len || data.len % STREAM_BLOCK_BYTES || passes < 1)
        return refuse(&data, "the buffer must be aligned and hold whole kibibytes");
    TIME(elapsed_ns, (writing ? write_stream : read_stream)(data.buf, data.len, passes));
    double bytes = (double)data.len * passes;
    PyBuffer_Release(&data);
    return PyFloat_FromDouble(elapsed_ns / bytes);
}

static PyMethodDef methods[] = {
    {"cycle_ns", cycle_ns, METH_VARARGS, NULL},
    {"has_width", has_width, METH_VARARGS, NULL},
    {"multiply_add_ns", multiply_add_ns, METH_VARARGS, NULL},
    {"link_cycle", link_cycle, METH_VARARGS, NULL},
    {"chase_ns", chase_ns, METH_VARARGS, NULL},
    {"scattered_ns", scattered_ns, METH_VARARGS, NULL},
    {"stream_ns", stream_ns, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_timed", NULL, 0, methods};

PyMODINIT_FUNC PyInit__timed(void)
{
    return PyModule_Create(&definition);
}
