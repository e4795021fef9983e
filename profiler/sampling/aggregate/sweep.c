/* Divides each instant of the wall clock among the threads that were running.
 *
 * A sample stands for an interval of its thread's time. A sweep over the intervals' ends keeps the
 * share that a thread would have if it had worked all along, and another for one that had waited
 * all along. An interval's share is the growth of its kind's between its two ends. */
#include "timeline.h"

/* A sample that follows its thread's last within this many times its weight continues that
 * interval. The gap is the timer's jitter and the interrupt's own time, not a pause. */
static const double TIMER_JITTER = 1.1;

/* A delay that nothing renews is made up by this share of each interval. */
static const double CATCHING_UP = 0.01;

/* An interval has one entry in the heap: at its start, and then at its end. */
typedef struct {
    double due_ns, end_ns, cpu_ns, share_at_start_ns;
    int32_t thread, frame;
    bool waits, has_started;
} Interval;

typedef struct {
    double covered_until_ns, delayed_until_ns, sampled_ns;
    bool has_samples;
} ThreadTotals;

typedef struct {
    PyObject_HEAD
    Timeline *cells, *serial;
    double longest_ns, longest_delay_ns, now_ns;
    int timers;
    double share_ns[2]; /* Indexed by `waits`, like `running`. */
    size_t running[2];
    Interval *heap;
    size_t count, capacity;
    ThreadTotals *threads;
    size_t thread_capacity;
    double *cpus_taken_until_ns;
    size_t cpu_capacity;
} Sweep;

static bool push(Sweep *self, Interval interval) {
    if (!reserve(&self->heap, &self->capacity, self->count + 1, sizeof interval)) return false;
    size_t at = self->count++;
    for (; at && self->heap[(at - 1) / 2].due_ns > interval.due_ns; at = (at - 1) / 2)
        self->heap[at] = self->heap[(at - 1) / 2];
    self->heap[at] = interval;
    return true;
}

static void replace_first(Sweep *self, Interval interval) {
    size_t at = 0;
    for (size_t child = 1; child < self->count; at = child, child = 2 * at + 1) {
        child += child + 1 < self->count && self->heap[child + 1].due_ns < self->heap[child].due_ns;
        if (self->heap[child].due_ns >= interval.due_ns) break;
        self->heap[at] = self->heap[child];
    }
    self->heap[at] = interval;
}

/* Threads that spin get a share only while no thread works. */
static bool pass_time(Sweep *self, double until_ns) {
    double passed_ns = until_ns - self->now_ns;
    if (passed_ns <= 0) return true;
    self->now_ns = until_ns;
    bool waits = !self->running[false];
    if (self->running[waits]) self->share_ns[waits] += passed_ns / self->running[waits];
    return self->running[false] != 1 ||
           timeline_add(self->serial, until_ns - passed_ns / 2, (Cell){.amount = passed_ns});
}

static bool sweep_until(Sweep *self, double until_ns) {
    while (self->count && self->heap[0].due_ns <= until_ns) {
        Interval it = self->heap[0];
        if (!pass_time(self, it.due_ns)) return false;
        if (!it.has_started) {
            self->running[it.waits]++;
            it.has_started = true, it.due_ns = it.end_ns;
            it.share_at_start_ns = self->share_ns[it.waits];
            replace_first(self, it);
            continue;
        }
        self->running[it.waits]--;
        replace_first(self, self->heap[--self->count]);
        Cell cell = {it.thread, it.frame, .hits = 1, .amount = it.cpu_ns,
                     .elapsed_ns = self->share_ns[it.waits] - it.share_at_start_ns};
        if (!timeline_add(self->cells, it.end_ns - it.cpu_ns / 2, cell)) return false;
    }
    return true;
}

/* Sets the interval's two ends. It comes in ending at its sample's time.
 *
 * With two timers a thread's samples come unevenly, while their weights are even. Laid end to end,
 * the intervals trail the samples by anything up to one weight, and that is no pause. After a pause
 * they are guessed to trail by half of it, so the guess may be off by as much either way. */
static void place(const Sweep *self, const ThreadTotals *thread, Interval *it) {
    double sample_ns = it->end_ns, play_ns = (self->timers - 1) * it->cpu_ns * TIMER_JITTER;
    double earliest_end_ns = sample_ns - 1.5 * play_ns, latest_end_ns = sample_ns + play_ns / 2;
    double start_ns = thread->covered_until_ns;
    if (thread->has_samples && start_ns <= latest_end_ns + play_ns &&
        earliest_end_ns - start_ns < it->cpu_ns * TIMER_JITTER) {
        it->end_ns = Py_MIN(Py_MAX(start_ns + it->cpu_ns, earliest_end_ns), latest_end_ns);
        it->end_ns = Py_MAX(it->end_ns, start_ns);
    } else {
        it->end_ns = sample_ns - play_ns / 2;
        start_ns = it->end_ns - it->cpu_ns;
    }
    it->due_ns = Py_MIN(Py_MAX(start_ns, sample_ns - self->longest_ns), it->end_ns);
}

/* Threads that take turns on one CPU leave intervals that overlap, with gaps between. So each
 * waits for the one before it on its CPU, and for its thread's last. */
static bool queue_on_cpu(Sweep *self, ThreadTotals *thread, size_t cpu, Interval *it) {
    if (!reserve(&self->cpus_taken_until_ns, &self->cpu_capacity, cpu + 1, sizeof(double))) return false;
    double *taken_until_ns = &self->cpus_taken_until_ns[cpu];
    double free_ns = Py_MAX(*taken_until_ns, thread->delayed_until_ns);
    double delay_ns = free_ns ? Py_MIN(free_ns - it->due_ns, self->longest_delay_ns) : 0;
    if (delay_ns > 0) {
        it->end_ns += Py_MAX(0, delay_ns - CATCHING_UP * (it->end_ns - it->due_ns));
        it->due_ns += delay_ns;
        it->end_ns = Py_MAX(it->end_ns, it->due_ns);
    }
    *taken_until_ns = Py_MAX(*taken_until_ns, it->end_ns);
    thread->delayed_until_ns = it->end_ns;
    return true;
}

/* Then sweeps as far as no later sample can reach back. `cpu` is negative if it is not known. */
static bool add_sample(Sweep *self, Interval it, int32_t cpu) {
    if (it.thread < 0 || !(it.cpu_ns >= 0)) {
        PyErr_SetString(PyExc_ValueError, "a sample has no thread, or a negative weight");
        return false;
    }
    if (!reserve(&self->threads, &self->thread_capacity, it.thread + 1ul, sizeof(ThreadTotals)))
        return false;
    ThreadTotals *thread = &self->threads[it.thread];
    double sample_ns = it.end_ns;
    place(self, thread, &it);
    *thread = (ThreadTotals){it.end_ns, thread->delayed_until_ns, thread->sampled_ns + it.cpu_ns, true};
    if (cpu >= 0 && !queue_on_cpu(self, thread, cpu, &it)) return false;
    return push(self, it) && sweep_until(self, sample_ns - self->longest_ns);
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    PyObject *cells, *serial;
    double longest_ns, longest_delay_ns;
    int timers;
    if (!PyArg_ParseTuple(args, "O!O!ddi", &timeline_type, &cells, &timeline_type, &serial, &longest_ns,
                          &longest_delay_ns, &timers))
        return NULL;
    Sweep *self = (Sweep *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    self->cells = (Timeline *)Py_NewRef(cells);
    self->serial = (Timeline *)Py_NewRef(serial);
    self->longest_ns = longest_ns;
    self->longest_delay_ns = longest_delay_ns;
    self->timers = timers;
    return (PyObject *)self;
}

static void destroy(Sweep *self) {
    Py_DECREF(self->cells);
    Py_DECREF(self->serial);
    free(self->heap);
    free(self->threads);
    free(self->cpus_taken_until_ns);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *add(Sweep *self, PyObject *args) {
    double start_ns;
    Py_buffer times, threads, frames, weights, waits, cpus;
    if (!PyArg_ParseTuple(args, "dy*y*y*y*y*y*", &start_ns, &times, &threads, &frames, &weights, &waits,
                          &cpus))
        return NULL;
    size_t count = waits.len;
    bool is_well = check_column(&times, count, 8) && check_column(&threads, count, 4) &&
                   check_column(&frames, count, 4) && check_column(&weights, count, 8) &&
                   check_column(&cpus, count, 4);
    for (size_t row = 0; is_well && row < count; row++)
        is_well = add_sample(self, (Interval){.end_ns = ((int64_t *)times.buf)[row] - start_ns,
                                              .cpu_ns = ((double *)weights.buf)[row],
                                              .thread = ((int32_t *)threads.buf)[row],
                                              .frame = ((int32_t *)frames.buf)[row],
                                              .waits = ((char *)waits.buf)[row]},
                             ((int32_t *)cpus.buf)[row]);
    PyBuffer_Release(&times);
    PyBuffer_Release(&threads);
    PyBuffer_Release(&frames);
    PyBuffer_Release(&weights);
    PyBuffer_Release(&waits);
    PyBuffer_Release(&cpus);
    return is_well ? Py_NewRef(Py_None) : NULL;
}

static PyObject *flush(Sweep *self, PyObject *unused) {
    return sweep_until(self, Py_HUGE_VAL) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *sampled_ns(Sweep *self, PyObject *number) {
    size_t thread = PyLong_AsSize_t(number);
    if (PyErr_Occurred()) return NULL;
    return PyFloat_FromDouble(thread < self->thread_capacity ? self->threads[thread].sampled_ns : 0);
}

static PyMethodDef methods[] = {
    {"add", (PyCFunction)add, METH_VARARGS},
    {"flush", (PyCFunction)flush, METH_NOARGS},
    {"sampled_ns", (PyCFunction)sampled_ns, METH_O},
    {NULL},
};

PyTypeObject sweep_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "_timeline.ElapsedSweep",
    .tp_basicsize = sizeof(Sweep),
    .tp_new = create,
    .tp_dealloc = (destructor)destroy,
    .tp_methods = methods,
};
