/* The Python module of one instruction set; define MODULE as its name. It trusts its caller. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "conv.h"
#include "naive.h"
#include "task_method.h"

static PyObject *release_buffers(Py_buffer *buffers, int count)
{
    for (int index = 0; index < count; index++)
        PyBuffer_Release(&buffers[index]);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *call_convolve(PyObject *module, PyObject *arguments)
{
    const char *symbol;
    Py_buffer in[8];
    long long scalar_step;
    if (!PyArg_ParseTuple(arguments, "sy*y*w*y*y*y*y*y*L", &symbol, in, in + 1, in + 2, in + 3,
                          in + 4, in + 5, in + 6, in + 7, &scalar_step))
        return NULL;
    const struct convolution conv = {
        .scalars = in[0].buf, .vectors = in[1].buf, .target = in[2].buf, .blocks = in[3].buf,
        .panels = in[4].buf, .tiles = in[5].buf, .spans = in[6].buf, .runs = in[7].buf,
        .end_block = (void *)((char *)in[3].buf + in[3].len), .scalar_step = scalar_step,
    };
    conv_kernel *kernel = find_kernel(symbol);
    if (kernel) {
        Py_BEGIN_ALLOW_THREADS
        kernel(&conv);
        Py_END_ALLOW_THREADS
    } else {
        PyErr_Format(PyExc_LookupError, "no kernel is named %s", symbol);
    }
    return release_buffers(in, 8);
}

static PyObject *call_naive(PyObject *module, PyObject *arguments)
{
    Py_buffer in[3];
    struct conv_shape shape;
    long first_plane, end_plane;
    if (!PyArg_ParseTuple(arguments, "w*y*y*(llllllllll)ll", in, in + 1, in + 2,
                          &shape.in_channels, &shape.out_channels, &shape.height, &shape.width,
                          &shape.filter_height, &shape.filter_width, &shape.stride, &shape.pad,
                          &shape.out_height, &shape.out_width, &first_plane, &end_plane))
        return NULL;
    Py_BEGIN_ALLOW_THREADS
    naive_conv_bp(in[0].buf, in[1].buf, in[2].buf, shape, first_plane, end_plane);
    Py_END_ALLOW_THREADS
    return release_buffers(in, 3);
}

static PyMethodDef methods[] = {
    {"convolve", call_convolve, METH_VARARGS, "Run the named kernel over a schedule."},
    {"naive_conv_bp", call_naive, METH_VARARGS, "Run the plain loop nest over some planes."},
    TASK_METHOD,
    {NULL},
};

#define QUOTED(name) #name
#define NAME_OF(name) QUOTED(name)
#define JOINED(prefix, name) prefix##name
#define INIT_OF(name) JOINED(PyInit_, name)

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, .m_name = NAME_OF(MODULE), .m_methods = methods,
};

PyMODINIT_FUNC INIT_OF(MODULE)(void)
{
    return PyModuleDef_Init(&definition);
}
