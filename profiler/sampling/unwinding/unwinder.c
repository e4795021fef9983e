/* The Python type: columns of samples in, a column of frames out. _unwinder.pyi describes it. */
#include "unwinder.h"

/* Sites are only a cache, which stacks of garbage would fill without end. */
enum { MOST_SITES = 1 << 19 };

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    Unwinder *self = (Unwinder *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    PyObject *describer;
    Py_ssize_t most_edges;
    if (PyArg_ParseTuple(args, "OIIIIKnp", &describer, &self->register_count, &self->stack_pointer,
                         &self->frame_pointer, &self->return_address, &self->code_address_mask,
                         &most_edges, &self->is_from_file)) {
        self->describer = Py_NewRef(describer);
        self->tree.most_edges = most_edges;
        if (self->register_count > MOST_REGISTERS ||
            Py_MAX(Py_MAX(self->stack_pointer, self->frame_pointer), self->return_address) >= self->register_count)
            PyErr_SetString(PyExc_ValueError, "there is no such set of registers");
        else if ((self->steps = PyDict_New()))
            return (PyObject *)self;
    }
    Py_DECREF(self);
    return NULL;
}

static void destroy(Unwinder *self) {
    Py_XDECREF(self->describer);
    Py_XDECREF(self->steps);
    free(self->sites);
    free(self->tree.frames);
    table_clear(&self->site_indices);
    table_clear(&self->tree.edges);
    table_clear(&self->tree.python_copies);
    Py_TYPE(self)->tp_free(self);
}

static bool view_regions(const Py_buffer *regions, AddressSpace *space) {
    space->regions = regions->buf;
    space->count = regions->len / sizeof(Region);
    return check_column(regions, space->count * 4, 8);
}

/* The sample's frame, or -1 with an exception. */
static int32_t fold_sample(Unwinder *self, PyObject *row, uint64_t address, bool has_stacks,
                           char *is_cut_short) {
    Py_buffer regions;
    AddressSpace space;
    const char *saved, *near, *rest;
    Py_ssize_t saved_size, near_size, rest_size;
    if (!PyArg_Parse(row, "((y*I)y#y#y#)", &regions, &space.anonymous_file, &saved, &saved_size, &near,
                     &near_size, &rest, &rest_size))
        return -1;
    int32_t frame = -1;
    if (!view_regions(&regions, &space)) goto release;
    Registers registers = {0};
    bool can_walk = has_stacks && (size_t)saved_size == 8 * self->register_count;
    if (can_walk) memcpy(registers.values, saved, saved_size);
    Stack stack = {near, rest, registers.values[self->stack_pointer], near_size, near_size + rest_size};
    Outcome outcome = has_stacks && self->is_from_file && !near_size && rest_size
                          ? walk_chain(self, &space, address, &stack)
                          : walk_stack(self, &space, address, can_walk ? &registers : NULL, &stack);
    if (outcome == RAISED) goto release;
    int32_t root = outcome == FINISHED ? OUTERMOST : UNFOLLOWED;
    if (!has_stacks || (self->walk[0].flags & IS_STAND_IN && self->depth == 1)) root = NO_STACK;
    *is_cut_short = can_walk && root == UNFOLLOWED;
    frame = fold_walk(&self->tree, self->walk, self->depth, root);
release:
    PyBuffer_Release(&regions);
    return frame;
}

static PyObject *fold(Unwinder *self, PyObject *args) {
    PyObject *rows, *frames = NULL, *waits = NULL, *cut_short = NULL, *result = NULL;
    Py_buffer addresses;
    int has_stacks;
    if (!PyArg_ParseTuple(args, "y*Op", &addresses, &rows, &has_stacks)) return NULL;
    Py_ssize_t count = addresses.len / 8;
    if (!check_column(&addresses, count, 8) ||
        !(PyIter_Check(rows) || PyErr_BadArgument()) ||
        !(frames = PyBytes_FromStringAndSize(NULL, 4 * count)) ||
        !(waits = PyBytes_FromStringAndSize(NULL, count)) ||
        !(cut_short = PyBytes_FromStringAndSize(NULL, count)))
        goto release;
    for (Py_ssize_t row = 0; row < count; row++) {
        if (self->site_indices.count > MOST_SITES) table_clear(&self->site_indices);
        PyObject *state = PyIter_Next(rows);
        if (!state && !PyErr_Occurred()) PyErr_SetString(PyExc_ValueError, "a column is too short");
        if (!state) goto release;
        int32_t frame = fold_sample(self, state, ((const uint64_t *)addresses.buf)[row], has_stacks,
                                    PyBytes_AS_STRING(cut_short) + row);
        Py_DECREF(state);
        if (frame < 0) goto release;
        memcpy(PyBytes_AS_STRING(frames) + 4 * row, &frame, 4);
        PyBytes_AS_STRING(waits)[row] = self->tree.frames[frame].waits;
    }
    result = PyTuple_Pack(3, frames, waits, cut_short);
release:
    PyBuffer_Release(&addresses);
    Py_XDECREF(frames);
    Py_XDECREF(waits);
    Py_XDECREF(cut_short);
    return result;
}

static PyObject *trail(Unwinder *self, PyObject *args) {
    Py_buffer regions;
    AddressSpace space;
    unsigned long long address;
    const char *saved, *copied;
    Py_ssize_t saved_size, copied_size, register_bytes = 8 * self->register_count;
    if (!PyArg_ParseTuple(args, "(y*I)Ky#y#", &regions, &space.anonymous_file, &address, &saved,
                          &saved_size, &copied, &copied_size))
        return NULL;
    PyObject *list = NULL;
    Registers registers[LONGEST_TRAIL] = {0};
    Outcome outcome = view_regions(&regions, &space) ? STUCK : RAISED;
    self->depth = 0;
    if (saved_size == register_bytes) memcpy(registers[0].values, saved, saved_size);
    bool are_its_own = !self->is_from_file || registers[0].values[self->register_count - 1] == address;
    if (outcome != RAISED && saved_size == register_bytes && are_its_own) {
        Stack stack = {copied, copied, registers[0].values[self->stack_pointer], copied_size, copied_size};
        self->trail = registers;
        outcome = walk_stack(self, &space, address, &registers[0], &stack);
        self->trail = NULL;
    }
    if (outcome != RAISED) list = PyList_New(self->depth);
    for (size_t index = 0; list && index < self->depth; index++) {
        const Site *site = &self->walk[index];
        PyObject *item = Py_BuildValue("(IK)y#", site->file, (unsigned long long)site->offset,
                                       (const char *)registers[index].values, register_bytes);
        if (item) PyList_SET_ITEM(list, index, item);
        else Py_CLEAR(list);
    }
    PyBuffer_Release(&regions);
    return list;
}

static PyObject *with_python(Unwinder *self, PyObject *args) {
    int frame, stack;
    if (!PyArg_ParseTuple(args, "ii", &frame, &stack)) return NULL;
    return (frame = frame_with_python(&self->tree, frame, stack)) < 0 ? NULL : PyLong_FromLong(frame);
}

static PyObject *frames(Unwinder *self, PyObject *unused) {
    PyObject *list = PyList_New(self->tree.count);
    for (size_t index = 0; list && index < self->tree.count; index++) {
        Frame it = self->tree.frames[index];
        PyObject *item = Py_BuildValue("IKii", it.file, (unsigned long long)it.offset, it.caller, it.python);
        if (item) PyList_SET_ITEM(list, index, item);
        else Py_CLEAR(list);
    }
    return list;
}

static PyObject *begin_batch(Unwinder *self, PyObject *unused) {
    self->batch++;
    Py_RETURN_NONE;
}

static PyObject *forget_sites(Unwinder *self, PyObject *unused) {
    table_clear(&self->site_indices);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"fold", (PyCFunction)fold, METH_VARARGS},
    {"trail", (PyCFunction)trail, METH_VARARGS},
    {"with_python", (PyCFunction)with_python, METH_VARARGS},
    {"frames", (PyCFunction)frames, METH_NOARGS},
    {"begin_batch", (PyCFunction)begin_batch, METH_NOARGS},
    {"forget_sites", (PyCFunction)forget_sites, METH_NOARGS},
    {NULL},
};

static PyTypeObject unwinder_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "_unwinder.Unwinder",
    .tp_basicsize = sizeof(Unwinder),
    .tp_new = create,
    .tp_dealloc = (destructor)destroy,
    .tp_methods = methods,
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_unwinder", NULL, -1};

PyMODINIT_FUNC PyInit__unwinder(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddType(module, &unwinder_type) < 0) Py_CLEAR(module);
    return module;
}
