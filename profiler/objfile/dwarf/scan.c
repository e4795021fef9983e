#include "scan.h"

static PyMethodDef methods[] = {
    {"entries", scan_entries, METH_VARARGS, "See _scan.pyi."},
    {"ancestors", scan_ancestors, METH_VARARGS, "See _scan.pyi."},
    {"line_program", scan_line_program, METH_VARARGS, "See _scan.pyi."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "_scan",
    .m_methods = methods,
};

PyMODINIT_FUNC PyInit__scan(void) { return PyModule_Create(&definition); }
