/* Walks a tree of .debug_info entries and returns the few that are asked for. */
#include "scan.h"

enum { MAX_ABBREVIATION_CODE = 1 << 20, MAX_ATTRIBUTES = 256, MAX_NESTING = 512 };

/* Only the forms whose size does not follow from FIXED_BYTES. */
enum {
    FORM_BLOCK2 = 0x03, FORM_BLOCK4 = 0x04, FORM_STRING = 0x08, FORM_BLOCK = 0x09,
    FORM_BLOCK1 = 0x0a, FORM_SDATA = 0x0d, FORM_STRP = 0x0e, FORM_UDATA = 0x0f,
    FORM_REF_ADDR = 0x10, FORM_REF_UDATA = 0x15, FORM_INDIRECT = 0x16, FORM_SEC_OFFSET = 0x17,
    FORM_EXPRLOC = 0x18, FORM_FLAG_PRESENT = 0x19, FORM_STRX = 0x1a, FORM_ADDRX = 0x1b,
    FORM_STRP_SUP = 0x1d, FORM_DATA16 = 0x1e, FORM_LINE_STRP = 0x1f, FORM_IMPLICIT_CONST = 0x21,
    FORM_LOCLISTX = 0x22, FORM_RNGLISTX = 0x23, FORM_GNU_ADDR_INDEX = 0x1f01,
    FORM_GNU_STR_INDEX = 0x1f02, FORM_GNU_REF_ALT = 0x1f20, FORM_GNU_STRP_ALT = 0x1f21,
};

static const uint8_t FIXED_BYTES[] = {
    [0x01] = 8,                                     /* addr */
    [0x0b] = 1, [0x05] = 2, [0x06] = 4, [0x07] = 8, /* data */
    [0x0c] = 1,                                     /* flag */
    [0x11] = 1, [0x12] = 2, [0x13] = 4, [0x14] = 8, /* ref */
    [0x1c] = 4, [0x24] = 8, [0x20] = 8,             /* ref_sup, ref_sig8 */
    [0x25] = 1, [0x26] = 2, [0x27] = 3, [0x28] = 4, /* strx */
    [0x29] = 1, [0x2a] = 2, [0x2b] = 3, [0x2c] = 4, /* addrx */
};

typedef struct {
    uint64_t tag;
    const uint8_t *attributes; /* null for a code that the table does not define */
    bool has_children, wanted;
} Abbreviation;

typedef struct {
    Reader info, table;
    const uint8_t *info_start;
    unsigned version, offset_size;
    unsigned wanted_tag, wanted_attributes[2];
    Py_ssize_t wanted_offset;
    Abbreviation *abbreviations;
    size_t capacity;
} Walk;

typedef struct {
    uint64_t name, form, constant;
} Attribute;

static bool next_attribute(Reader *table, Attribute *attribute) {
    attribute->name = read_uleb128(table);
    attribute->form = read_uleb128(table);
    attribute->constant = attribute->form == FORM_IMPLICIT_CONST ? read_leb128(table, true) : 0;
    return attribute->name != 0;
}

static bool make_room(Walk *walk, uint64_t code) {
    if (code < walk->capacity) return true;
    if (code > MAX_ABBREVIATION_CODE) return false;
    size_t capacity = 2 * code + 64;
    Abbreviation *grown = PyMem_Realloc(walk->abbreviations, capacity * sizeof *grown);
    if (!grown) return false;
    memset(grown + walk->capacity, 0, (capacity - walk->capacity) * sizeof *grown);
    walk->abbreviations = grown;
    walk->capacity = capacity;
    return true;
}

/* Reads the table only as far as `code`. The result holds until the next call. */
static const Abbreviation *abbreviation_of(Walk *walk, uint64_t code) {
    while (code >= walk->capacity || !walk->abbreviations[code].attributes) {
        uint64_t defined = read_uleb128(&walk->table);
        if (defined == 0 || !make_room(walk, defined)) return NULL;
        Abbreviation *found = &walk->abbreviations[defined];
        found->tag = read_uleb128(&walk->table);
        found->has_children = read_fixed(&walk->table, 1);
        found->attributes = walk->table.at;
        found->wanted = walk->wanted_tag == 0;
        Attribute attribute;
        for (int count = 0; next_attribute(&walk->table, &attribute); count++) {
            if (count == MAX_ATTRIBUTES) return NULL;
            found->wanted |= found->tag == walk->wanted_tag &&
                             (attribute.name == walk->wanted_attributes[0] ||
                              attribute.name == walk->wanted_attributes[1]);
        }
    }
    return &walk->abbreviations[code];
}

/* The value of a string or a block is its position. */
static uint64_t read_value(Walk *walk, Attribute *attribute) {
    Reader *info = &walk->info;
    if (attribute->form == FORM_INDIRECT) attribute->form = read_uleb128(info);
    uint64_t form = attribute->form, position = info->at - walk->info_start;
    if (form < sizeof FIXED_BYTES && FIXED_BYTES[form]) return read_fixed(info, FIXED_BYTES[form]);
    switch (form) {
    case FORM_FLAG_PRESENT: return 1;
    case FORM_IMPLICIT_CONST: return attribute->constant;
    case FORM_SDATA: return read_leb128(info, true);
    case FORM_UDATA: case FORM_REF_UDATA: case FORM_STRX: case FORM_ADDRX: case FORM_LOCLISTX:
    case FORM_RNGLISTX: case FORM_GNU_ADDR_INDEX: case FORM_GNU_STR_INDEX:
        return read_uleb128(info);
    case FORM_STRP: case FORM_SEC_OFFSET: case FORM_STRP_SUP: case FORM_LINE_STRP:
    case FORM_GNU_REF_ALT: case FORM_GNU_STRP_ALT:
        return read_fixed(info, walk->offset_size);
    case FORM_REF_ADDR: return read_fixed(info, walk->version == 2 ? 8 : walk->offset_size);
    case FORM_STRING: skip(info, strnlen((const char *)info->at, info->end - info->at) + 1); break;
    case FORM_BLOCK1: skip(info, read_fixed(info, 1)); break;
    case FORM_BLOCK2: skip(info, read_fixed(info, 2)); break;
    case FORM_BLOCK4: skip(info, read_fixed(info, 4)); break;
    case FORM_BLOCK: case FORM_EXPRLOC: skip(info, read_uleb128(info)); break;
    case FORM_DATA16: skip(info, 16); break;
    default: fail(info);
    }
    return position;
}

/* Passes over one entry's values, and stores them if `values` is not null. */
static bool read_values(Walk *walk, const Abbreviation *abbreviation, PyObject *values) {
    Reader table = {abbreviation->attributes, walk->table.end, false};
    for (Attribute attribute; next_attribute(&table, &attribute);) {
        unsigned long long value = read_value(walk, &attribute);
        if (!values) continue;
        PyObject *name = PyLong_FromUnsignedLongLong(attribute.name);
        PyObject *pair = Py_BuildValue("KK", (unsigned long long)attribute.form, value);
        bool stored = name && pair && PyDict_SetItem(values, name, pair) == 0;
        Py_XDECREF(name);
        Py_XDECREF(pair);
        if (!stored) return false;
    }
    return true;
}

static bool keep_entry(Walk *walk, const Abbreviation *abbreviation, Py_ssize_t offset, int level,
                       PyObject *found) {
    PyObject *values = PyDict_New();
    bool kept = values && read_values(walk, abbreviation, values) &&
                append_new(found, Py_BuildValue("niO", offset, level, values));
    Py_XDECREF(values);
    return kept;
}

static bool walk_tree(Walk *walk, PyObject *found) {
    Py_ssize_t depth = 0, wanted_ancestors[MAX_NESTING];
    int level = 0;
    do {
        Py_ssize_t offset = walk->info.at - walk->info_start;
        uint64_t code = read_uleb128(&walk->info);
        if (code == 0) {
            depth--;
            if (level > 0 && wanted_ancestors[level - 1] == depth) level--;
            continue;
        }
        const Abbreviation *abbreviation = abbreviation_of(walk, code);
        if (!abbreviation || level == MAX_NESTING) return false;
        if (abbreviation->wanted) {
            if (!keep_entry(walk, abbreviation, offset, level, found)) return false;
            if (abbreviation->has_children) wanted_ancestors[level++] = depth;
        } else {
            read_values(walk, abbreviation, NULL);
        }
        depth += abbreviation->has_children;
    } while (depth > 0 && walk->wanted_tag != 0 && walk->info.at < walk->info.end);
    return !walk->info.failed;
}

/* `path` holds the offsets of the entries whose children are being read. */
static bool walk_to_entry(Walk *walk, PyObject *path) {
    while (!walk->info.failed && walk->info.at - walk->info_start < walk->wanted_offset) {
        Py_ssize_t offset = walk->info.at - walk->info_start, depth = PyList_GET_SIZE(path);
        uint64_t code = read_uleb128(&walk->info);
        if (code == 0) {
            if (depth == 0 || PyList_SetSlice(path, depth - 1, depth, NULL) < 0) return false;
            continue;
        }
        const Abbreviation *abbreviation = abbreviation_of(walk, code);
        if (!abbreviation || depth == MAX_NESTING) return false;
        read_values(walk, abbreviation, NULL);
        if (abbreviation->has_children && !append_new(path, PyLong_FromSsize_t(offset)))
            return false;
    }
    return !walk->info.failed;
}

/* Returns the list that `fill` makes, and releases the buffers. */
static PyObject *run(Walk *walk, bool (*fill)(Walk *, PyObject *), Py_buffer *info,
                     Py_buffer *table, uint64_t start) {
    walk->info = reader_of(info);
    walk->table = reader_of(table);
    walk->info_start = walk->info.at;
    skip(&walk->info, start);
    PyObject *found = PyList_New(0);
    if (found && (walk->offset_size > 8 || !fill(walk, found))) {
        if (!PyErr_Occurred()) PyErr_SetString(PyExc_ValueError, "damaged .debug_info");
        Py_CLEAR(found);
    }
    PyMem_Free(walk->abbreviations);
    PyBuffer_Release(info);
    PyBuffer_Release(table);
    return found;
}

PyObject *scan_entries(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer info, table;
    unsigned long long start;
    Walk walk = {0};
    if (!PyArg_ParseTuple(arguments, "y*y*KIII(II)", &info, &table, &start, &walk.version,
                          &walk.offset_size, &walk.wanted_tag, &walk.wanted_attributes[0],
                          &walk.wanted_attributes[1]))
        return NULL;
    return run(&walk, walk_tree, &info, &table, start);
}

PyObject *scan_ancestors(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer info, table;
    unsigned long long start;
    Walk walk = {0};
    if (!PyArg_ParseTuple(arguments, "y*y*KIIn", &info, &table, &start, &walk.version,
                          &walk.offset_size, &walk.wanted_offset))
        return NULL;
    return run(&walk, walk_to_entry, &info, &table, start);
}
