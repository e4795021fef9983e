/* The method by which an extension hands its tasks to a crew. Include Python.h first. */
#pragma once
#include "task.h"

static PyObject *call_task(PyObject *module, PyObject *arguments)
{
    const char *name, *plan;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "sy#", &name, &plan, &size))
        return NULL;
    const struct named_task *found = find_task(name);
    if (!found || size != sizeof(struct plan))
        return PyErr_Format(PyExc_LookupError, "no task is named %s and takes this plan", name);
    const struct sizes sizes = found->sizes((const struct plan *)plan);
    return Py_BuildValue("Nll", PyCapsule_New((void *)found->run, TASK_CAPSULE, NULL),
                         sizes.scratch, sizes.shared);
}

#define TASK_METHOD {"task", call_task, METH_VARARGS, "The named task, and its sizes for a plan."}
