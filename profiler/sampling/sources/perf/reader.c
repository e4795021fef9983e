/* A thread that only copies records out of the rings, so that they never wait for Python.
 *
 * A ring holds the stacks of a fraction of a second. Beside hundreds of busy threads, one that
 * does real work runs less often than that; one that does next to nothing runs when it wakes.
 *
 * A ring is one control page followed by the data, whose size is a power of two. */
#include "../../native.h"
#include "../../../system/short_slices.h"
#include "shared_stack.h"
#include <linux/perf_event.h>
#include <pthread.h>
#include <signal.h>
#include <structmember.h>

typedef struct {
    char *bytes;
    size_t size, capacity;
} Buffer;

/* Where a thread's latest whole stack ends in the buffer. Threads may share a slot. */
typedef struct {
    uint32_t end, size;
} WholeStack;

enum { STACK_SLOTS = 4096, TID_OFFSET = 20, COMPARED_BYTES = 64, RECORD_BYTES_BESIDE_STACK = 512 };

/* The kernel reports a loss with the ring's next record. If the program has left that CPU or has
 * ended, none comes. So a ring is watched from when it is found full until it has more. */
typedef enum { HAD_ROOM, WAS_FULL, WAS_FULL_AT_HAND_OVER } Fill;

typedef struct {
    Py_buffer memory;
    uint64_t stack_room;
    Fill fill;
} Ring;

typedef struct {
    PyObject_HEAD
    uint64_t interval_ns;
    Py_ssize_t most_bytes;
    pthread_t thread;
    bool has_thread;

    /* Python takes this only to add or remove a ring: it might be preempted while it held it. */
    pthread_mutex_t rings_lock;
    Ring *rings;
    size_t ring_count, ring_capacity;
    Buffer filling;
    WholeStack whole_stacks[STACK_SLOTS];
    bool has_stacks, was_overrun;
    unsigned long silent_overflows;

    pthread_mutex_t request_lock;
    pthread_cond_t changed;
    bool wants_records, must_stop;
    Buffer handed_over;
} Reader;

typedef struct {
    const char *bytes;
    uint64_t capacity;
} Data;

static void copy_out(void *target, Data data, uint64_t position, uint64_t size) {
    uint64_t first = position & (data.capacity - 1);
    uint64_t before_wrap = Py_MIN(size, data.capacity - first);
    memcpy(target, data.bytes + first, before_wrap);
    memcpy((char *)target + before_wrap, data.bytes, size - before_wrap);
}

/* Most of a stack is what it was at the thread's last sample. Storing that again would take fresh
 * pages while Python is behind, and a page fault costs more than all else that is done here. */
static SharedStack find_shared(Reader *self, const char *record, const char *stack, uint32_t size) {
    uint32_t tid, shared = 0;
    memcpy(&tid, record + TID_OFFSET, sizeof tid);
    WholeStack *whole = &self->whole_stacks[tid % STACK_SLOTS];
    const char *earlier_end = self->filling.bytes + whole->end;
    for (uint32_t more = COMPARED_BYTES; more <= Py_MIN(size, whole->size); more += COMPARED_BYTES) {
        if (memcmp(stack + size - more, earlier_end - more, COMPARED_BYTES)) break;
        shared = more;
    }
    if (shared > size / 2) return (SharedStack){whole->end - shared, shared};
    *whole = (WholeStack){stack + size - self->filling.bytes, size};
    return (SharedStack){0};
}

/* A sample with a stack ends in the size of the room for it, that room, and the size that was
 * filled. The room is mostly empty, so it is shrunk. The copy is never longer than the record. */
static void copy_record(Reader *self, Data data, uint64_t position, struct perf_event_header header,
                        uint64_t room) {
    char *target = self->filling.bytes + self->filling.size;
    uint64_t filled = UINT64_MAX;
    if (header.type == PERF_RECORD_SAMPLE && header.size >= TID_OFFSET + 4 + room + 16)
        copy_out(&filled, data, position + header.size - 8, 8);
    if (filled > room) {
        copy_out(target, data, position, header.size);
        self->filling.size += header.size;
        return;
    }
    char *stack = target + header.size - 8 - room;
    copy_out(target, data, position, stack - target + ((filled + 7) & ~7));
    SharedStack shared = find_shared(self, target, stack, filled);
    filled -= shared.size;
    room = (filled + 7) & ~7;
    memcpy(stack - 8, &room, 8);
    memcpy(stack + room, &filled, 8);
    header.size = stack - target + room + (room ? 8 : 0); /* As the kernel writes no room. */
    if (shared.size) {
        memcpy(target + header.size, &shared, sizeof shared);
        header.type = SAMPLE_WITH_SHARED_STACK, header.size += sizeof shared;
    }
    memcpy(target, &header, sizeof header);
    self->filling.size += header.size;
}

/* Not `reserve`: this runs without the GIL, and untouched room costs nothing. */
static bool make_room(Buffer *buffer, size_t more) {
    if (buffer->size + more <= buffer->capacity) return true;
    char *larger = realloc(buffer->bytes, 2 * (buffer->size + more));
    if (larger) *buffer = (Buffer){larger, buffer->size, 2 * (buffer->size + more)};
    return larger;
}

/* What makes no sense is copied as it is, for the parser to report. */
static void empty_ring(Reader *self, Ring *ring) {
    Py_ssize_t page = sysconf(_SC_PAGESIZE);
    Data data = {(char *)ring->memory.buf + page, ring->memory.len - page};
    struct perf_event_mmap_page *control = ring->memory.buf;
    uint64_t head = __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE);
    uint64_t tail = control->data_tail;
    Buffer *out = &self->filling;
    self->was_overrun |= head - tail > data.capacity;
    if (head == tail || self->was_overrun || !make_room(out, head - tail)) return;
    bool is_full = head - tail + ring->stack_room + RECORD_BYTES_BESIDE_STACK > data.capacity;
    ring->fill = is_full ? WAS_FULL : HAD_ROOM;
    struct perf_event_header header;
    for (; ring->stack_room && head - tail >= sizeof header; tail += header.size) {
        copy_out(&header, data, tail, sizeof header);
        if (header.size < sizeof header || header.size > head - tail) break;
        copy_record(self, data, tail, header, ring->stack_room);
    }
    copy_out(out->bytes + out->size, data, tail, head - tail);
    out->size += head - tail;
    __atomic_store_n(&control->data_tail, head, __ATOMIC_RELEASE);
}

static void count_silent_overflows(Reader *self) {
    for (size_t index = 0; index < self->ring_count; index++) {
        Ring *ring = &self->rings[index];
        self->silent_overflows += ring->fill == WAS_FULL_AT_HAND_OVER;
        ring->fill = ring->fill == WAS_FULL ? WAS_FULL_AT_HAND_OVER : HAD_ROOM;
    }
}

static void empty_rings(Reader *self, bool hand_over) {
    pthread_mutex_lock(&self->rings_lock);
    if (hand_over || (Py_ssize_t)self->filling.size < self->most_bytes)
        for (size_t index = 0; index < self->ring_count; index++)
            empty_ring(self, &self->rings[index]);
    if (hand_over) {
        Buffer spare = self->handed_over;
        self->handed_over = self->filling;
        self->filling = (Buffer){spare.bytes, 0, spare.capacity};
        if (self->has_stacks) memset(self->whole_stacks, 0, sizeof self->whole_stacks);
        count_silent_overflows(self);
    }
    pthread_mutex_unlock(&self->rings_lock);
}

static void *read_rings(void *reader) {
    Reader *self = reader;
    ask_for_short_slices();
    pthread_mutex_lock(&self->request_lock);
    while (!self->must_stop) {
        struct timespec due;
        clock_gettime(CLOCK_MONOTONIC, &due);
        uint64_t due_ns = due.tv_nsec + self->interval_ns;
        due = (struct timespec){due.tv_sec + due_ns / 1000000000, due_ns % 1000000000};
        if (!self->wants_records) pthread_cond_timedwait(&self->changed, &self->request_lock, &due);
        bool was_asked = self->wants_records;
        pthread_mutex_unlock(&self->request_lock);
        empty_rings(self, was_asked);
        pthread_mutex_lock(&self->request_lock);
        if (was_asked) {
            self->wants_records = false;
            pthread_cond_broadcast(&self->changed);
        }
    }
    pthread_mutex_unlock(&self->request_lock);
    return NULL;
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    double interval_s;
    Py_ssize_t most_bytes;
    if (!PyArg_ParseTuple(args, "dn", &interval_s, &most_bytes)) return NULL;
    Reader *self = (Reader *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    self->interval_ns = interval_s * 1e9;
    self->most_bytes = most_bytes;
    pthread_mutex_init(&self->rings_lock, NULL);
    pthread_mutex_init(&self->request_lock, NULL);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&self->changed, &monotonic);
    /* Signals are for the main thread. At the limit of threads, `take` does the copying itself. */
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    self->has_thread = !pthread_create(&self->thread, NULL, read_rings, self);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return (PyObject *)self;
}

static PyObject *add(Reader *self, PyObject *args) {
    Ring ring = {0};
    unsigned short stack_bytes;
    PyObject *memory;
    if (!PyArg_ParseTuple(args, "OH", &memory, &stack_bytes)) return NULL;
    if (PyObject_GetBuffer(memory, &ring.memory, PyBUF_WRITABLE) < 0) return NULL;
    ring.stack_room = stack_bytes & ~7;
    Py_ssize_t size = ring.memory.len, capacity = size - sysconf(_SC_PAGESIZE);
    bool is_added = capacity > 0 && !(capacity & (capacity - 1));
    if (!is_added) PyErr_Format(PyExc_ValueError, "not a page plus a power of two: %zd", size);
    pthread_mutex_lock(&self->rings_lock);
    is_added = is_added && reserve(&self->rings, &self->ring_capacity, self->ring_count + 1, sizeof ring);
    if (is_added) self->rings[self->ring_count++] = ring;
    self->has_stacks |= ring.stack_room > 0;
    pthread_mutex_unlock(&self->rings_lock);
    if (!is_added) PyBuffer_Release(&ring.memory);
    return is_added ? Py_NewRef(Py_None) : NULL;
}

static PyObject *remove_ring(Reader *self, PyObject *memory) {
    pthread_mutex_lock(&self->rings_lock);
    for (size_t index = 0; index < self->ring_count; index++) {
        Ring *ring = &self->rings[index];
        if (ring->memory.obj != memory) continue;
        empty_ring(self, ring);
        self->silent_overflows += ring->fill != HAD_ROOM;
        PyBuffer_Release(&ring->memory);
        *ring = self->rings[--self->ring_count];
    }
    pthread_mutex_unlock(&self->rings_lock);
    Py_RETURN_NONE;
}

static PyObject *take(Reader *self, PyObject *unused) {
    if (self->has_thread) {
        pthread_mutex_lock(&self->request_lock);
        self->wants_records = true;
        pthread_mutex_unlock(&self->request_lock);
        /* Unlocked, since the thread that this wakes is likely to preempt us. */
        pthread_cond_broadcast(&self->changed);
        pthread_mutex_lock(&self->request_lock);
        while (self->wants_records) pthread_cond_wait(&self->changed, &self->request_lock);
        pthread_mutex_unlock(&self->request_lock);
    } else {
        empty_rings(self, true);
    }
    if (self->was_overrun) return PyErr_Format(PyExc_ValueError, "a ring was overrun");
    return PyBytes_FromStringAndSize(self->handed_over.bytes, self->handed_over.size);
}

static PyObject *close_reader(Reader *self, PyObject *unused) {
    if (self->has_thread) {
        pthread_mutex_lock(&self->request_lock);
        self->must_stop = true;
        pthread_cond_broadcast(&self->changed);
        pthread_mutex_unlock(&self->request_lock);
        pthread_join(self->thread, NULL);
        self->has_thread = false;
    }
    while (self->ring_count) PyBuffer_Release(&self->rings[--self->ring_count].memory);
    free(self->filling.bytes);
    free(self->handed_over.bytes);
    self->filling = self->handed_over = (Buffer){0};
    Py_RETURN_NONE;
}

static void destroy(Reader *self) {
    Py_DECREF(close_reader(self, NULL));
    free(self->rings);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef methods[] = {
    {"add", (PyCFunction)add, METH_VARARGS},
    {"remove", (PyCFunction)remove_ring, METH_O},
    {"take", (PyCFunction)take, METH_NOARGS},
    {"close", (PyCFunction)close_reader, METH_NOARGS},
    {NULL},
};

static PyMemberDef members[] = {
    {"silent_overflows", T_ULONG, offsetof(Reader, silent_overflows), READONLY},
    {NULL},
};

PyTypeObject reader_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "_ring.RingReader",
    .tp_basicsize = sizeof(Reader),
    .tp_new = create,
    .tp_dealloc = (destructor)destroy,
    .tp_methods = methods,
    .tp_members = members,
};
