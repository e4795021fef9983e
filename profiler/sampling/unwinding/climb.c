/* The walk through ordinary frames that have been met before, which is nearly all of unwinding.
 * Anything else stops it, with the registers as they were, and is left to walker.py. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { MOST_REGISTERS = 64, SITE_PLAIN_STEP = 3 };

/* A plain step is a list of these. The first is the caller's stack pointer, a register plus an
 * offset; each other one is a register that was saved at an offset from there. */
typedef struct {
    uint64_t number, offset;
} Place;

typedef struct {
    const char *memory;
    uint64_t start, size;
} Stack;

static bool take_step(PyObject *step, const Stack *stack, uint64_t *registers, size_t count,
                      size_t stack_pointer) {
    if (!PyBytes_Check(step) || (size_t)PyBytes_GET_SIZE(step) < sizeof(Place)) return false;
    const Place *place = (const Place *)PyBytes_AS_STRING(step);
    const Place *end = place + PyBytes_GET_SIZE(step) / sizeof(Place);
    if (place->number >= count) return false;
    uint64_t cfa = registers[place->number] + place->offset;
    if (cfa <= registers[stack_pointer] || cfa - stack->start > stack->size) return false;
    while (++place < end) {
        uint64_t address = cfa + place->offset;
        if (address < stack->start) continue; /* An epilogue has popped it already. */
        uint64_t offset = address - stack->start;
        if (place->number >= count || offset > stack->size || stack->size - offset < 8) return false;
        memcpy(&registers[place->number], stack->memory + offset, 8);
    }
    registers[stack_pointer] = cfa;
    return true;
}

static PyObject *climb(PyObject *module, PyObject *args) {
    PyObject *sites, *known;
    Py_buffer registers, memory;
    Py_ssize_t stack_pointer, return_address;
    unsigned long long start, address_mask;
    if (!PyArg_ParseTuple(args, "O!O!w*y*KnnK", &PyList_Type, &sites, &PyDict_Type, &known,
                          &registers, &memory, &start, &stack_pointer, &return_address,
                          &address_mask))
        return NULL;
    Stack stack = {memory.buf, start, memory.len};
    size_t count = Py_MIN(registers.len / 8, MOST_REGISTERS);
    bool is_usable = (size_t)stack_pointer < count && (size_t)return_address < count;
    PyObject *site = is_usable ? PyList_GetItem(sites, PyList_GET_SIZE(sites) - 1) : NULL;
    uint64_t callers[MOST_REGISTERS];
    memcpy(callers, registers.buf, 8 * count);
    while (site) {
        PyObject *step = PyTuple_GetItem(site, SITE_PLAIN_STEP);
        if (!step || !take_step(step, &stack, callers, count, stack_pointer)) break;
        PyObject *call = PyLong_FromUnsignedLongLong((callers[return_address] & address_mask) - 1);
        site = call ? PyDict_GetItemWithError(known, call) : NULL;
        Py_XDECREF(call);
        if (!site || PyList_Append(sites, site) < 0) break;
        memcpy(registers.buf, callers, 8 * count);
    }
    PyBuffer_Release(&registers);
    PyBuffer_Release(&memory);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"climb", climb, METH_VARARGS, "Append the known callers of the last site."},
    {NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_climb", NULL, 0, methods};

PyMODINIT_FUNC PyInit__climb(void) { return PyModuleDef_Init(&definition); }
