/* Sums by thread, frame and slice of time, in slices that coarsen as the run grows. */
#include "timeline.h"
#include <structmember.h>

/* After coarsening, half of the most are left: still more than a recording's fifty. */
enum { FEWEST_SLICES = 8, MOST_SLICES = 128 };
/* Two samples at the default rate. */
static const double SHORTEST_SLICE_NS = 2e6;

static bool absorb(Timeline *self, Cell cell) {
    uint64_t key = pair_of(cell.thread, cell.frame);
    Py_ssize_t index = table_get(&self->indices, key, cell.slice);
    if (index >= 0) {
        self->cells[index].hits += cell.hits;
        self->cells[index].amount += cell.amount;
        self->cells[index].elapsed_ns += cell.elapsed_ns;
        return true;
    }
    index = self->indices.count;
    if (!reserve(&self->cells, &self->capacity, index + 1, sizeof cell)) return false;
    self->cells[index] = cell;
    self->slice_count = Py_MAX(self->slice_count, cell.slice + 1);
    return table_add(&self->indices, key, cell.slice, index);
}

/* In place: a cell never moves to a later index. */
static bool coarsen(Timeline *self) {
    size_t count = self->indices.count;
    table_clear(&self->indices);
    self->slice_ns *= 2;
    self->slice_count = 0;
    for (size_t index = 0; index < count; index++) {
        Cell cell = self->cells[index];
        cell.slice /= 2;
        if (!absorb(self, cell)) return false;
    }
    return true;
}

bool timeline_add(Timeline *self, double time_ns, Cell cell) {
    time_ns = time_ns > 0 ? Py_MIN(time_ns, (double)UINT64_MAX) : 0;
    /* Many threads with many stacks trade the resolution of time for memory. */
    while (time_ns >= self->slice_ns * MOST_SLICES ||
           ((Py_ssize_t)self->indices.count > self->most_cells && self->slice_count > FEWEST_SLICES))
        if (!coarsen(self)) return false;
    cell.slice = time_ns / self->slice_ns;
    return absorb(self, cell);
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    Py_ssize_t most_cells;
    Timeline *self = PyArg_ParseTuple(args, "n", &most_cells) ? (void *)type->tp_alloc(type, 0) : NULL;
    if (self) self->slice_ns = SHORTEST_SLICE_NS, self->most_cells = most_cells;
    return (PyObject *)self;
}

static void destroy(Timeline *self) {
    free(self->cells);
    table_clear(&self->indices);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *add(Timeline *self, PyObject *args) {
    double start_ns;
    Py_buffer times, threads, frames, amounts;
    if (!PyArg_ParseTuple(args, "dy*y*y*y*", &start_ns, &times, &threads, &frames, &amounts))
        return NULL;
    size_t count = times.len / 8;
    bool is_well = check_column(&times, count, 8) && check_column(&threads, count, 4) &&
                   check_column(&frames, count, 4) && check_column(&amounts, count, 8);
    for (size_t row = 0; is_well && row < count; row++) {
        Cell cell = {((int32_t *)threads.buf)[row], ((int32_t *)frames.buf)[row], .hits = 1,
                     .amount = ((double *)amounts.buf)[row]};
        is_well = timeline_add(self, ((int64_t *)times.buf)[row] - start_ns, cell);
    }
    PyBuffer_Release(&times);
    PyBuffer_Release(&threads);
    PyBuffer_Release(&frames);
    PyBuffer_Release(&amounts);
    return is_well ? Py_NewRef(Py_None) : NULL;
}

static PyObject *cells(Timeline *self, PyObject *unused) {
    PyObject *list = PyList_New(self->indices.count);
    for (size_t index = 0; list && index < self->indices.count; index++) {
        Cell it = self->cells[index];
        PyObject *item = Py_BuildValue("IiiKdd", it.slice, it.thread, it.frame,
                                       (unsigned long long)it.hits, it.amount, it.elapsed_ns);
        if (item) PyList_SET_ITEM(list, index, item);
        else Py_CLEAR(list);
    }
    return list;
}

static PyMethodDef methods[] = {
    {"add", (PyCFunction)add, METH_VARARGS},
    {"cells", (PyCFunction)cells, METH_NOARGS},
    {NULL},
};

static PyMemberDef members[] = {
    {"slice_ns", T_DOUBLE, offsetof(Timeline, slice_ns), READONLY},
    {NULL},
};

PyTypeObject timeline_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "_timeline.Timeline",
    .tp_basicsize = sizeof(Timeline),
    .tp_new = create,
    .tp_dealloc = (destructor)destroy,
    .tp_methods = methods,
    .tp_members = members,
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_timeline", NULL, -1};

PyMODINIT_FUNC PyInit__timeline(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddType(module, &timeline_type) || PyModule_AddType(module, &sweep_type)))
        Py_CLEAR(module);
    return module;
}
