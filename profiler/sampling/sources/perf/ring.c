/* The parts of perf_event_open(2) that Python cannot do itself: the system call, a mapping that
 * outlives its descriptor, and the memory barriers of the ring buffer.
 *
 * A ring is one control page followed by the data, whose size is a power of two. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static PyObject *open_event(PyObject *module, PyObject *args) {
    const char *attributes;
    Py_ssize_t size;
    int tid, cpu;
    if (!PyArg_ParseTuple(args, "y#ii", &attributes, &size, &tid, &cpu)) return NULL;
    /* The kernel writes into the structure when it rejects its size. */
    struct perf_event_attr copy = {0};
    memcpy(&copy, attributes, Py_MIN((size_t)size, sizeof copy));
    long descriptor = syscall(SYS_perf_event_open, &copy, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    return descriptor < 0 ? PyErr_SetFromErrno(PyExc_OSError) : PyLong_FromLong(descriptor);
}

static PyObject *map_ring(PyObject *module, PyObject *args) {
    int descriptor;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "in", &descriptor, &size)) return NULL;
    char *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (start == MAP_FAILED) return PyErr_SetFromErrno(PyExc_OSError);
    return PyMemoryView_FromMemory(start, size, PyBUF_WRITE);
}

static PyObject *unmap_ring(PyObject *module, PyObject *view) {
    Py_buffer ring;
    if (PyObject_GetBuffer(view, &ring, PyBUF_WRITABLE) < 0) return NULL;
    void *start = ring.buf;
    size_t size = ring.len;
    PyBuffer_Release(&ring);
    /* Released first, so that a later use raises instead of touching unmapped memory. */
    PyObject *none = PyObject_CallMethod(view, "release", NULL);
    if (none) munmap(start, size);
    return none;
}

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

/* A sample with a stack ends in the size of the room for it, that room, and the size that was
 * filled. The room is mostly empty, so it is shrunk. Returns the size of the copy; with a null
 * `target` it only measures. */
static uint64_t copy_record(char *target, Data data, uint64_t position,
                            struct perf_event_header header, uint64_t room) {
    uint64_t filled = room;
    if (header.type == PERF_RECORD_SAMPLE && header.size >= sizeof header + room + 16)
        copy_out(&filled, data, position + header.size - 8, 8);
    if (filled >= room) {
        if (target) copy_out(target, data, position, header.size);
        return header.size;
    }
    uint64_t before_stack = header.size - 8 - room, kept = (filled + 7) & ~7;
    header.size = before_stack + kept + 8;
    if (!target) return header.size;
    copy_out(target, data, position, before_stack + kept);
    memcpy(target, &header, sizeof header);
    memcpy(target + before_stack - 8, &kept, 8);
    memcpy(target + before_stack + kept, &filled, 8);
    return header.size;
}

/* Likewise for all the records from `tail` to `head`. What makes no sense is copied as it is. */
static uint64_t copy_records(char *target, Data data, uint64_t tail, uint64_t head, uint64_t room) {
    uint64_t copied = 0;
    struct perf_event_header header;
    for (; room && head - tail >= sizeof header; tail += header.size) {
        copy_out(&header, data, tail, sizeof header);
        if (header.size < sizeof header || header.size > head - tail) break;
        copied += copy_record(target ? target + copied : NULL, data, tail, header, room);
    }
    if (target) copy_out(target + copied, data, tail, head - tail);
    return copied + (head - tail);
}

static PyObject *copy_unread(char *start, Py_ssize_t size, uint64_t stack_room) {
    Py_ssize_t page = sysconf(_SC_PAGESIZE);
    Data data = {start + page, size - page};
    if (size <= page || (data.capacity & (data.capacity - 1)))
        return PyErr_Format(PyExc_ValueError, "not a page plus a power of two: %zd bytes", size);
    struct perf_event_mmap_page *control = (struct perf_event_mmap_page *)start;
    uint64_t head = __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE);
    uint64_t tail = control->data_tail;
    if (head - tail > data.capacity) return PyErr_Format(PyExc_ValueError, "the ring was overrun");

    /* The kernel leaves unread records alone, so both passes see the same. */
    uint64_t copied_size = copy_records(NULL, data, tail, head, stack_room);
    PyObject *records = PyBytes_FromStringAndSize(NULL, copied_size);
    if (!records) return NULL;
    copy_records(PyBytes_AS_STRING(records), data, tail, head, stack_room);
    __atomic_store_n(&control->data_tail, head, __ATOMIC_RELEASE);
    return records;
}

static PyObject *take(PyObject *module, PyObject *args) {
    Py_buffer ring;
    unsigned short stack_room = 0;
    if (!PyArg_ParseTuple(args, "w*|H", &ring, &stack_room)) return NULL;
    PyObject *records = copy_unread(ring.buf, ring.len, stack_room & ~7);
    PyBuffer_Release(&ring);
    return records;
}

static PyMethodDef methods[] = {
    {"open_event", open_event, METH_VARARGS, "Open a perf event and return its descriptor."},
    {"map_ring", map_ring, METH_VARARGS, "Map an event's ring, which keeps the event alive."},
    {"unmap_ring", unmap_ring, METH_O, "Unmap what map_ring returned."},
    {"take", take, METH_VARARGS, "Return the unread records and give their room to the kernel."},
    {NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_ring", NULL, 0, methods};

PyMODINIT_FUNC PyInit__ring(void) { return PyModuleDef_Init(&definition); }
