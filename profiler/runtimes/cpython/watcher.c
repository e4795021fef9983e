/* The Python type. _watcher.pyi describes it. */
#include "watcher.h"
#include <sched.h>
#include <stddef.h>

static void on_stop(StopHook *hook, pid_t tid) {
    Watcher *self = (Watcher *)((char *)hook - offsetof(Watcher, hook));
    snapshot_sampled_thread(self, 0, tid, clock_ns(CLOCK_MONOTONIC), true);
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    long long period_ns, clock_offset_ns;
    int spare_descriptors, births, cpu_count = Py_MIN(sysconf(_SC_NPROCESSORS_CONF), CPU_SETSIZE);
    if (!PyArg_ParseTuple(args, "LLii", &period_ns, &clock_offset_ns, &spare_descriptors, &births)) return NULL;
    Watcher *self = (Watcher *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    self->hook.on_stop = on_stop;
    self->period_ns = period_ns, self->clock_offset_ns = clock_offset_ns;
    self->spare_descriptors = spare_descriptors;
    self->births = births;
    self->thinning = 1;
    if (cpu_count > 0 && (self->triggers = calloc(cpu_count, sizeof(Trigger)))) self->cpu_count = cpu_count;
    for (int cpu = 0; cpu < self->cpu_count; cpu++)
        self->triggers[cpu] = (Trigger){self, PTHREAD_MUTEX_INITIALIZER, cpu};
    if ((self->has_thread = start_thread(&self->thread, go_rounds, self))) return (PyObject *)self;
    Py_DECREF(self);
    errno = EAGAIN;
    return PyErr_SetFromErrno(PyExc_OSError);
}

static PyObject *watch(Watcher *self, PyObject *args) {
    long key;
    int pid, listed_pid;
    unsigned long long runtime;
    const char *layout;
    Py_ssize_t layout_bytes;
    if (!PyArg_ParseTuple(args, "liKy#i", &key, &pid, &runtime, &layout, &layout_bytes, &listed_pid)) return NULL;
    if (layout_bytes != sizeof(Layout) || pid <= 0) return PyErr_Format(PyExc_ValueError, "no such layout or process");
    Process *process = self->processes;
    while (process && process->scratch) process = process->next;
    if (!process) {
        if (!(process = calloc(1, sizeof *process))) return PyErr_NoMemory();
        pthread_mutex_init(&process->lock, NULL);
        process->next = self->processes;
        self->processes = process;
    }
    pthread_mutex_lock(&process->lock);
    memset(&process->error, 0, sizeof *process - offsetof(Process, error));
    memcpy(&process->layout, layout, sizeof(Layout));
    process->key = key, process->runtime = runtime, process->listed_pid = listed_pid;
    process->scratch = calloc(1, sizeof(Scratch));
    process->has_ended = false;
    process->pid = process->scratch ? pid : 0;
    pthread_mutex_unlock(&process->lock);
    return process->pid ? Py_NewRef(Py_None) : PyErr_NoMemory();
}

static PyObject *forget(Watcher *self, PyObject *argument) {
    long pid = PyLong_AsLong(argument);
    for (Process *process = self->processes; process; process = process->next)
        if (process->pid == pid) process->has_ended = true;
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *thin_out(Watcher *self, PyObject *args) {
    int factor;
    if (!PyArg_ParseTuple(args, "i", &factor)) return NULL;
    self->thinning = Py_MAX(factor, 1);
    Py_RETURN_NONE;
}

static void release(Watcher *self, Process *process) {
    forget_threads(self, process);
    free(process->scratch);
    free(process->records);
    process->pid = 0;
    process->scratch = NULL, process->records = NULL;
}

static PyObject *take(Watcher *self, PyObject *unused) {
    PyObject *list = PyList_New(0);
    for (Process *process = self->processes; list && process; process = process->next) {
        if (!process->scratch) continue;
        char *records;
        Py_ssize_t size;
        int error;
        Py_BEGIN_ALLOW_THREADS
        pthread_mutex_lock(&process->lock);
        records = process->records, size = process->record_bytes, error = process->error;
        process->records = NULL, process->record_bytes = process->record_capacity = 0;
        if (process->has_ended) release(self, process);
        pthread_mutex_unlock(&process->lock);
        Py_END_ALLOW_THREADS
        PyObject *item = Py_BuildValue("ly#iO", process->key, records ? records : "", size, error,
                                       process->scratch ? Py_False : Py_True);
        free(records);
        if (!item || PyList_Append(list, item)) Py_CLEAR(list);
        Py_XDECREF(item);
    }
    return list;
}

static PyObject *add_timer(Watcher *self, PyObject *args) {
    int cpu, descriptor;
    if (!PyArg_ParseTuple(args, "ii", &cpu, &descriptor)) return NULL;
    if (cpu < 0 || cpu >= self->cpu_count) Py_RETURN_NONE;
    Trigger *trigger = &self->triggers[cpu];
    pthread_mutex_lock(&trigger->lock);
    int *larger = realloc(trigger->descriptors, (trigger->descriptor_count + 1) * sizeof descriptor);
    if (larger) (trigger->descriptors = larger)[trigger->descriptor_count++] = descriptor;
    pthread_mutex_unlock(&trigger->lock);
    return larger ? Py_NewRef(Py_None) : PyErr_NoMemory();
}

static PyObject *set_ring(Watcher *self, PyObject *args) {
    int cpu, is_lent;
    PyObject *memory;
    WatchedRing ring = {0};
    if (!PyArg_ParseTuple(args, "ipO", &cpu, &is_lent, &memory)) return NULL;
    if (cpu < 0 || cpu >= self->cpu_count) Py_RETURN_NONE;
    if (memory != Py_None && PyObject_GetBuffer(memory, &ring.memory, PyBUF_SIMPLE) < 0) return NULL;
    Py_ssize_t capacity = ring.memory.len - sysconf(_SC_PAGESIZE);
    if (memory != Py_None && (capacity < 8 || capacity & (capacity - 1))) {
        PyBuffer_Release(&ring.memory);
        return PyErr_Format(PyExc_ValueError, "not a page plus a power of two");
    }
    Trigger *trigger = &self->triggers[cpu];
    pthread_mutex_lock(&trigger->lock);
    WatchedRing old = trigger->rings[is_lent];
    trigger->rings[is_lent] = ring;
    pthread_mutex_unlock(&trigger->lock);
    PyBuffer_Release(&old.memory);
    Py_RETURN_NONE;
}

static void drop_owner(PyObject *capsule) { Py_XDECREF(PyCapsule_GetContext(capsule)); }

static PyObject *stop_hook(Watcher *self, PyObject *unused) {
    PyObject *capsule = PyCapsule_New(&self->hook, STOP_HOOK_NAME, drop_owner);
    if (capsule) PyCapsule_SetContext(capsule, Py_NewRef(self));
    return capsule;
}

static PyObject *stop(Watcher *self, PyObject *unused) {
    self->must_stop = true;
    if (self->has_thread) wake_and_join(self->thread);
    self->has_thread = false;
    while (self->cpu_count) close_trigger(&self->triggers[--self->cpu_count]);
    for (Process *process = self->processes; process; process = process->next) process->has_ended = true;
    Py_RETURN_NONE;
}

static void destroy(Watcher *self) {
    Py_DECREF(stop(self, NULL));
    for (Process *process = self->processes, *next; process; process = next) {
        next = process->next;
        release(self, process);
        free(process);
    }
    free(self->triggers);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef methods[] = {
    {"watch", (PyCFunction)watch, METH_VARARGS},
    {"forget", (PyCFunction)forget, METH_O},
    {"thin_out", (PyCFunction)thin_out, METH_VARARGS},
    {"take", (PyCFunction)take, METH_NOARGS},
    {"add_timer", (PyCFunction)add_timer, METH_VARARGS},
    {"set_ring", (PyCFunction)set_ring, METH_VARARGS},
    {"stop_hook", (PyCFunction)stop_hook, METH_NOARGS},
    {"stop", (PyCFunction)stop, METH_NOARGS},
    {NULL},
};

static PyTypeObject watcher_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "_watcher.Watcher",
    .tp_basicsize = sizeof(Watcher),
    .tp_new = create,
    .tp_dealloc = (destructor)destroy,
    .tp_methods = methods,
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_watcher", NULL, -1};

PyMODINIT_FUNC PyInit__watcher(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddType(module, &watcher_type) < 0) Py_CLEAR(module);
    return module;
}
