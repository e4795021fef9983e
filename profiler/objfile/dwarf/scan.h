/* The byte-by-byte walks of DWARF, which are too slow in Python. What the bytes mean is left
 * to Python. Input is untrusted: every read goes through a Reader, which never passes its end. */
#ifndef PROFILE_CODELET_DWARF_SCAN_H
#define PROFILE_CODELET_DWARF_SCAN_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* After a read past the end, `failed` stays set and all reads give 0. */
typedef struct {
    const uint8_t *at, *end;
    bool failed;
} Reader;

static inline Reader reader_of(const Py_buffer *buffer) {
    const uint8_t *start = buffer->buf;
    return (Reader){start, start + buffer->len, false};
}

static inline void fail(Reader *reader) {
    reader->at = reader->end;
    reader->failed = true;
}

static inline void skip(Reader *reader, uint64_t size) {
    if (size > (uint64_t)(reader->end - reader->at))
        fail(reader);
    else
        reader->at += size;
}

/* `size` is at most 8. File and host are both little-endian. */
static inline uint64_t read_fixed(Reader *reader, unsigned size) {
    const uint8_t *start = reader->at;
    uint64_t value = 0;
    skip(reader, size);
    if (!reader->failed) memcpy(&value, start, size);
    return value;
}

static inline uint64_t read_leb128(Reader *reader, bool is_signed) {
    uint64_t value = 0;
    for (unsigned shift = 0; reader->at < reader->end;) {
        uint8_t byte = *reader->at++;
        if (shift < 64) {
            value |= (uint64_t)(byte & 0x7f) << shift;
            shift += 7;
        }
        if (byte & 0x80) continue;
        if (is_signed && shift < 64 && (byte & 0x40)) value |= UINT64_MAX << shift;
        return value;
    }
    fail(reader);
    return 0;
}

static inline uint64_t read_uleb128(Reader *reader) { return read_leb128(reader, false); }

/* Appends `item` and gives up the reference to it. A null item is an error already raised. */
static inline bool append_new(PyObject *list, PyObject *item) {
    bool appended = item && PyList_Append(list, item) == 0;
    Py_XDECREF(item);
    return appended;
}

PyObject *scan_entries(PyObject *module, PyObject *arguments);
PyObject *scan_ancestors(PyObject *module, PyObject *arguments);
PyObject *scan_line_program(PyObject *module, PyObject *arguments);

#endif
