#pragma once
#include "../native.h"

/* All the samples of one thread at one frame in one slice of time. */
typedef struct {
    int32_t thread, frame;
    uint32_t slice;
    uint64_t hits;
    double amount, elapsed_ns;
} Cell;

typedef struct {
    PyObject_HEAD
    double slice_ns;
    Py_ssize_t most_cells;
    size_t slice_count;
    Cell *cells;
    size_t capacity;
    Table indices;
} Timeline;

extern PyTypeObject timeline_type, sweep_type;

/* `time_ns` counts from the start of the recording, and decides the cell's slice. */
bool timeline_add(Timeline *self, double time_ns, Cell cell);
