/* The Python module of one instruction set, entered at MODULE_INIT. It trusts its caller. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "../../native/task_method.h"
#include "stages.h"

/* A converter for PyArg_ParseTuple: the fields of `struct winograd`, as a tuple. */
static int parse_conv(PyObject *fields, void *address)
{
    struct winograd *conv = address;
    return PyArg_ParseTuple(fields, "lllllllllll", &conv->batch, &conv->in_channels,
                            &conv->out_channels, &conv->height, &conv->width, &conv->pad,
                            &conv->source_plane_step, &conv->target_plane_step, &conv->tile,
                            &conv->block_tiles, &conv->band_channels);
}

static PyObject *call_register_tile(PyObject *module, PyObject *unused)
{
    return Py_BuildValue("iii", ROWS, COLUMNS, LANES);
}

static PyObject *call_sizes(PyObject *module, PyObject *fields)
{
    struct winograd conv;
    if (!parse_conv(fields, &conv))
        return NULL;
    return Py_BuildValue("lll", winograd_filter_floats(&conv), winograd_scratch_floats(&conv),
                         winograd_weights_scratch_floats(&conv));
}

static PyObject *call_layout(PyObject *module, PyObject *fields)
{
    struct winograd conv;
    if (!parse_conv(fields, &conv))
        return NULL;
    const struct layout layout = winograd_layout(&conv);
    return PyBytes_FromStringAndSize((const char *)&layout, sizeof layout);
}

static PyObject *call_transform_filters(PyObject *module, PyObject *arguments)
{
    struct winograd conv;
    Py_buffer plain, filters;
    int backward;
    if (!PyArg_ParseTuple(arguments, "O&y*pw*", parse_conv, &conv, &plain, &backward, &filters))
        return NULL;
    Py_BEGIN_ALLOW_THREADS
    winograd_transform_filters(&conv, plain.buf, backward, filters.buf);
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&plain);
    PyBuffer_Release(&filters);
    Py_RETURN_NONE;
}

static PyObject *compute(winograd_pass *pass, PyObject *arguments)
{
    struct winograd conv;
    struct share share;
    Py_buffer arrays[4];
    if (!PyArg_ParseTuple(arguments, "O&(llll)y*y*w*w*", parse_conv, &conv, &share.first,
                          &share.end, &share.first_band, &share.end_band, arrays, arrays + 1,
                          arrays + 2, arrays + 3))
        return NULL;
    Py_BEGIN_ALLOW_THREADS
    pass(&conv, &share, arrays[0].buf, arrays[1].buf, arrays[2].buf, arrays[3].buf);
    Py_END_ALLOW_THREADS
    for (int index = 0; index < 4; index++)
        PyBuffer_Release(&arrays[index]);
    Py_RETURN_NONE;
}

static PyObject *call_convolve(PyObject *module, PyObject *arguments)
{
    return compute(winograd_conv, arguments);
}

static PyObject *call_weights(PyObject *module, PyObject *arguments)
{
    return compute(winograd_weights, arguments);
}

static PyMethodDef methods[] = {
    {"register_tile", call_register_tile, METH_NOARGS, "Its rows, columns and lanes."},
    {"sizes", call_sizes, METH_O, "The floats of the transformed filters and of the scratch areas."},
    {"layout", call_layout, METH_O, "The bytes of the `struct layout`."},
    {"transform_filters", call_transform_filters, METH_VARARGS, "Transform plain filters."},
    {"convolve", call_convolve, METH_VARARGS, "Compute one share of the output."},
    {"weights", call_weights, METH_VARARGS, "Compute one share of the filters' gradient."},
    TASK_METHOD,
    {NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "winograd", .m_methods = methods};

PyMODINIT_FUNC MODULE_INIT(void)
{
    return PyModuleDef_Init(&definition);
}
