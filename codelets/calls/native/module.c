/* The Python type around a crew; _crew.pyi describes it. It trusts its caller. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "crew.h"

typedef struct {
    PyObject_HEAD
    struct crew crew;
} Crew;

static PyObject *call_run(Crew *self, PyObject *arguments)
{
    PyObject *capsule;
    Py_buffer in[6];
    struct job job;
    if (!PyArg_ParseTuple(arguments, "Oy*lly*y*w*w*w*", &capsule, in, &job.items, &job.threads,
                          in + 1, in + 2, in + 3, in + 4, in + 5))
        return NULL;
    job.run = (task *)PyCapsule_GetPointer(capsule, TASK_CAPSULE);
    job.plan = in[0].buf;
    job.arrays = (struct arrays){in[1].buf, in[2].buf, in[3].buf, in[4].buf, in[5].buf};
    job.scratch_step = in[5].len / sizeof(float) / job.threads;
    bool flagged = false;
    if (job.run) {
        Py_BEGIN_ALLOW_THREADS
        flagged = run_job(&self->crew, &job);
        Py_END_ALLOW_THREADS
    }
    for (int index = 0; index < 6; index++)
        PyBuffer_Release(&in[index]);
    return job.run ? PyBool_FromLong(flagged) : NULL;
}

static void deallocate(Crew *self)
{
    dismiss_helpers(&self->crew);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef methods[] = {
    {"run", (PyCFunction)call_run, METH_VARARGS, "Run the items of a task."},
    {NULL},
};

static PyTypeObject crew_type = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "_crew.Crew",
    .tp_basicsize = sizeof(Crew),
    .tp_new = PyType_GenericNew,
    .tp_dealloc = (destructor)deallocate,
    .tp_methods = methods,
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_crew", .m_size = -1};

PyMODINIT_FUNC PyInit__crew(void)
{
    if (watch_forks() != 0)
        return PyErr_NoMemory();
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddType(module, &crew_type) < 0)
        Py_CLEAR(module);
    return module;
}
