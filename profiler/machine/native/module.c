/* Times the probe's loops for Python. _timed.pyi states each function's contract. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <time.h>

#include "operations.h"
#include "timed.h"

#define MOST_ACCESSES 1024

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

static PyObject *operation_loops(PyObject *module, PyObject *args)
{
    PyObject *found = PyList_New(0);
    const struct operation_loop *loop;
    for (Py_ssize_t index = 0; found && (loop = operation_loop_at(index)); index++) {
        if (!suits_this_cpu(loop))
            continue;
        PyObject *facts =
            Py_BuildValue("nssiiizi", index, loop->measure, loop->kind, loop->element_bits,
                          loop->vector_bits, loop->count, loop->other, loop->other_count);
        if (!facts || PyList_Append(found, facts))
            Py_CLEAR(found);
        Py_XDECREF(facts);
    }
    return found;
}

static PyObject *operations_ns(PyObject *module, PyObject *args)
{
    Py_ssize_t index, rounds;
    if (!PyArg_ParseTuple(args, "nn", &index, &rounds))
        return NULL;
    const struct operation_loop *loop = operation_loop_at(index);
    if (!loop || !suits_this_cpu(loop) || rounds < 1 || rounds > MOST_OPERATION_ROUNDS)
        return refuse(NULL, "no such loop on this CPU, or too few or too many rounds");
    struct operands operands;
    fill_operands(&operands);
    loop->run(1, &operands); /* Brings its code into the caches. */
    TIME(elapsed_ns, loop->run(rounds, &operands));
    return PyFloat_FromDouble(elapsed_ns);
}

static PyObject *branch_ns(PyObject *module, PyObject *args)
{
    Py_ssize_t branches;
    unsigned long long seed, keep, set;
    if (!PyArg_ParseTuple(args, "nKKK", &branches, &seed, &keep, &set))
        return NULL;
    if (branches < BRANCHES_PER_ROUND)
        return refuse(NULL, "too few branches to time");
    size_t rounds = branches / BRANCHES_PER_ROUND;
    TIME(elapsed_ns, branch_on_bits(rounds, seed, keep, set));
    return PyFloat_FromDouble(elapsed_ns / (rounds * BRANCHES_PER_ROUND));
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
        line_bytes < 8 || line_bytes > lines.len / SCATTER_PARTS || loads < SCATTER_PARTS)
        return refuse(&lines, "the buffer and its lines must be powers of two");
    size_t rounds = loads / SCATTER_PARTS;
    TIME(elapsed_ns, load_scattered(lines.buf, line_bytes, lines.len / line_bytes, first, rounds));
    PyBuffer_Release(&lines);
    return PyFloat_FromDouble(elapsed_ns / (rounds * SCATTER_PARTS));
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

static PyObject *streams_ns(PyObject *module, PyObject *args)
{
    Py_buffer data;
    if (!PyArg_ParseTuple(args, "y*", &data))
        return NULL;
    if ((uintptr_t)data.buf % 64 || !data.len || data.len % STREAM_BLOCK_BYTES)
        return refuse(&data, "the buffer must be aligned and hold whole kibibytes");
    TIME(elapsed_ns, read_streams(data.buf, data.len));
    double bytes = (double)data.len;
    PyBuffer_Release(&data);
    return PyFloat_FromDouble(elapsed_ns / bytes);
}

static int64_t step_ns(const char *position, const int64_t *starts, size_t walkers)
{
    int64_t start_ns = now_ns();
    step_walkers(position, starts, walkers);
    return now_ns() - start_ns;
}

static PyObject *walk_ns(PyObject *module, PyObject *args)
{
    Py_buffer zeros;
    const int64_t *starts;
    Py_ssize_t starts_bytes, stride, accesses;
    if (!PyArg_ParseTuple(args, "y*y#nn", &zeros, &starts, &starts_bytes, &stride, &accesses))
        return NULL;
    size_t walkers = starts_bytes / sizeof *starts;
    if (!walkers || accesses < 1 || accesses > MOST_ACCESSES)
        return refuse(&zeros, "a walk needs walkers, and at most 1024 accesses");
    Py_ssize_t span = labs(stride) * (accesses - 1), lowest = stride < 0 ? -span : 0;
    for (size_t walker = 0; walker < walkers; walker++) {
        int64_t low = starts[walker] + lowest;
        if (low < 0 || low + span + UINT8_MAX >= zeros.len)
            return refuse(&zeros, "a walk leaves the buffer");
        flush((char *)zeros.buf + low, span + 1);
    }
    double latencies_ns[MOST_ACCESSES];
    for (Py_ssize_t access = 0; access < accesses; access++) {
        const char *position = (char *)zeros.buf + access * stride;
        int64_t loaded_ns = step_ns(position, starts, walkers);
        latencies_ns[access] = (double)(loaded_ns - step_ns(position, starts, 0)) / walkers;
    }
    PyBuffer_Release(&zeros);
    return PyBytes_FromStringAndSize((char *)latencies_ns, accesses * sizeof(double));
}

static PyMethodDef methods[] = {
    {"cycle_ns", cycle_ns, METH_VARARGS, NULL},
    {"has_width", has_width, METH_VARARGS, NULL},
    {"multiply_add_ns", multiply_add_ns, METH_VARARGS, NULL},
    {"operation_loops", operation_loops, METH_NOARGS, NULL},
    {"operations_ns", operations_ns, METH_VARARGS, NULL},
    {"branch_ns", branch_ns, METH_VARARGS, NULL},
    {"link_cycle", link_cycle, METH_VARARGS, NULL},
    {"chase_ns", chase_ns, METH_VARARGS, NULL},
    {"scattered_ns", scattered_ns, METH_VARARGS, NULL},
    {"stream_ns", stream_ns, METH_VARARGS, NULL},
    {"streams_ns", streams_ns, METH_VARARGS, NULL},
    {"walk_ns", walk_ns, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_timed", NULL, 0, methods};

PyMODINIT_FUNC PyInit__timed(void)
{
    return PyModule_Create(&definition);
}
