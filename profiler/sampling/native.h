/* What the C behind a batch shares: columns, growing arrays, and a hash table. */
#pragma once
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* False, with an exception, unless `column` holds `count` aligned items. */
static inline bool check_column(const Py_buffer *column, size_t count, size_t item_bytes) {
    if ((size_t)column->len == count * item_bytes && (!count || (uintptr_t)column->buf % item_bytes == 0))
        return true;
    PyErr_SetString(PyExc_ValueError, "a column has the wrong length or type");
    return false;
}

/* Makes room for `count` items, and zeroes the new ones. `items` points to the array's pointer. */
static inline bool reserve(void *items, size_t *capacity, size_t count, size_t item_bytes) {
    if (count <= *capacity) return true;
    size_t larger = Py_MAX(count, 2 * *capacity);
    char *start;
    memcpy(&start, items, sizeof start);
    if (!(start = realloc(start, larger * item_bytes))) {
        PyErr_NoMemory();
        return false;
    }
    memset(start + *capacity * item_bytes, 0, (larger - *capacity) * item_bytes);
    memcpy(items, &start, sizeof start);
    *capacity = larger;
    return true;
}

/* From a pair of words to an index into an array, by open addressing. */
typedef struct {
    uint64_t first, second;
    size_t index_plus_one;
} Slot;

typedef struct {
    Slot *slots;
    size_t capacity, count;
} Table;

static inline uint64_t pair_of(uint32_t high, uint32_t low) { return (uint64_t)high << 32 | low; }

static inline Slot *table_slot(const Table *table, uint64_t first, uint64_t second) {
    const uint64_t golden_ratio = 0x9E3779B97F4A7C15;
    uint64_t hash = first * golden_ratio + second;
    hash = (hash ^ hash >> 32) * golden_ratio;
    for (size_t at = hash >> 32;; at++) {
        Slot *slot = &table->slots[at & (table->capacity - 1)];
        if (!slot->index_plus_one || (slot->first == first && slot->second == second)) return slot;
    }
}

/* -1 if the key is absent. */
static inline Py_ssize_t table_get(const Table *table, uint64_t first, uint64_t second) {
    return table->count ? (Py_ssize_t)table_slot(table, first, second)->index_plus_one - 1 : -1;
}

/* The key must be absent. */
static inline bool table_add(Table *table, uint64_t first, uint64_t second, size_t index) {
    if (2 * table->count >= table->capacity) {
        Table larger = {NULL, Py_MAX(256, 2 * table->capacity), table->count};
        if (!(larger.slots = calloc(larger.capacity, sizeof(Slot)))) {
            PyErr_NoMemory();
            return false;
        }
        for (size_t at = 0; at < table->capacity; at++) {
            Slot old = table->slots[at];
            if (old.index_plus_one) *table_slot(&larger, old.first, old.second) = old;
        }
        free(table->slots);
        *table = larger;
    }
    *table_slot(table, first, second) = (Slot){first, second, index + 1};
    table->count++;
    return true;
}

static inline void table_clear(Table *table) {
    free(table->slots);
    *table = (Table){0};
}
