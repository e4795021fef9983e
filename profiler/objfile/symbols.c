/* The walks over every symbol or relocation of a table, which may hold a million.
 * See _symbols.pyi. Input is untrusted and need not be aligned.
 * File and host are both little-endian. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <elf.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define NOT_CODE UINT64_MAX
/* As in code_symbols.py: a local name in assembly, which may be a function's or a loop's. */
enum { LABEL_TYPE = 0xFF };

typedef struct {
    const char *at;
    size_t size;
} Text;

/* `_RECORD` of code_symbols.py. */
typedef struct {
    uint64_t address, size;
    uint32_t index;
    uint16_t table;
    uint8_t type;
    uint8_t is_local_label;
} Record;

static size_t symbol_count(const Py_buffer *entries) {
    size_t count = entries->len / sizeof(Elf64_Sym);
    return count < UINT32_MAX ? count : UINT32_MAX - 1;
}

static Elf64_Sym symbol_at(const Py_buffer *entries, size_t index) {
    Elf64_Sym symbol;
    memcpy(&symbol, (const char *)entries->buf + index * sizeof symbol, sizeof symbol);
    return symbol;
}

/* From a name's start to the end of the string table. */
static Text strings_from(const Py_buffer *names, size_t offset) {
    if (offset >= (size_t)names->len) return (Text){"", 0};
    return (Text){(const char *)names->buf + offset, names->len - offset};
}

static bool starts_with(Text text, const char *prefix, size_t size) {
    return text.size >= size && size && *text.at == *prefix && !memcmp(text.at, prefix, size);
}

static Text up_to(Text text, char end) {
    const char *found = memchr(text.at, end, text.size);
    return found ? (Text){text.at, found - text.at} : text;
}

static bool may_be_function(Elf64_Sym symbol) {
    unsigned type = ELF64_ST_TYPE(symbol.st_info);
    return symbol.st_shndx != SHN_UNDEF &&
           (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE);
}

static PyObject *code_symbols(PyObject *module, PyObject *arguments) {
    Py_buffer entries, names, extended, bases;
    unsigned short table;
    if (!PyArg_ParseTuple(arguments, "y*y*y*y*H", &entries, &names, &extended, &bases, &table))
        return NULL;
    size_t count = symbol_count(&entries), kept = 0;
    PyObject *records = PyBytes_FromStringAndSize(NULL, count * sizeof(Record));
    for (size_t index = 0; records && index < count; index++) {
        Elf64_Sym symbol = symbol_at(&entries, index);
        uint32_t section = symbol.st_shndx;
        if (section == SHN_XINDEX) {
            if (index >= (size_t)extended.len / 4) {
                PyErr_SetString(PyExc_ValueError, "a symbol lacks its section");
                Py_CLEAR(records);
                break;
            }
            memcpy(&section, (const char *)extended.buf + 4 * index, 4);
        }
        uint64_t base = NOT_CODE;
        if (section < (size_t)bases.len / 8)
            memcpy(&base, (const char *)bases.buf + 8 * (size_t)section, 8);
        if (base == NOT_CODE || !may_be_function(symbol)) continue;
        Record record = {base + symbol.st_value, symbol.st_size, index, table,
                         ELF64_ST_TYPE(symbol.st_info), false};
        if (record.type == STT_NOTYPE) {
            Text name = strings_from(&names, symbol.st_name);
            record.is_local_label = starts_with(name, "$", 1) || starts_with(name, ".L", 2);
            if (!record.is_local_label && !record.size && ELF64_ST_BIND(symbol.st_info) == STB_LOCAL)
                record.type = LABEL_TYPE, record.is_local_label = true;
        }
        memcpy(PyBytes_AS_STRING(records) + kept++ * sizeof record, &record, sizeof record);
    }
    if (records) _PyBytes_Resize(&records, kept * sizeof(Record));
    PyBuffer_Release(&entries);
    PyBuffer_Release(&names);
    PyBuffer_Release(&extended);
    PyBuffer_Release(&bases);
    return records;
}

/* A stable radix sort. Returns whichever of the two arrays holds the result. */
static Record *sort_by_address(Record *records, Record *spare, size_t count) {
    enum { DIGIT_BITS = 10, DIGITS = 1 << DIGIT_BITS };
    uint64_t differing = 0;
    for (size_t i = 1; i < count; i++) differing |= records[i].address ^ records[0].address;
    for (unsigned shift = 0; shift < 64 && differing >> shift; shift += DIGIT_BITS) {
        size_t next[DIGITS + 1] = {0};
        for (size_t i = 0; i < count; i++) next[(records[i].address >> shift) % DIGITS + 1]++;
        for (size_t digit = 1; digit < DIGITS; digit++) next[digit] += next[digit - 1];
        for (size_t i = 0; i < count; i++)
            spare[next[(records[i].address >> shift) % DIGITS]++] = records[i];
        Record *sorted = spare;
        spare = records;
        records = sorted;
    }
    return records;
}

static size_t drop_labels(Record *records, size_t count) {
    size_t kept = 0;
    uint64_t end = 0;
    for (size_t i = 0; i < count; i++) {
        Record record = records[i];
        bool is_inside = record.address < end && record.address != records[kept - 1].address;
        if (is_inside || record.is_local_label) continue;
        records[kept++] = record;
        uint64_t own_end;
        if (__builtin_add_overflow(record.address, record.size, &own_end)) own_end = UINT64_MAX;
        if (own_end > end) end = own_end;
    }
    return kept;
}

static PyObject *sorted_records(PyObject *arguments, bool keeps_labels) {
    Py_buffer given;
    if (!PyArg_ParseTuple(arguments, "y*", &given)) return NULL;
    size_t count = given.len / sizeof(Record);
    Record *records = PyMem_New(Record, 2 * count);
    if (records) memcpy(records, given.buf, count * sizeof(Record));
    PyBuffer_Release(&given);
    if (!records) return PyErr_NoMemory();
    Record *sorted = sort_by_address(records, records + count, count);
    size_t kept = keeps_labels ? count : drop_labels(sorted, count);
    PyObject *result = PyBytes_FromStringAndSize((const char *)sorted, kept * sizeof(Record));
    PyMem_Free(records);
    return result;
}

static PyObject *sorted_functions(PyObject *module, PyObject *arguments) {
    return sorted_records(arguments, false);
}

static PyObject *sorted_relocations(PyObject *module, PyObject *arguments) {
    _Static_assert(sizeof(Elf64_Rela) == sizeof(Record), "both also start with their address");
    return sorted_records(arguments, true);
}

static bool starts_with_any(Text name, Text prefixes) {
    while (prefixes.size) {
        Text prefix = up_to(prefixes, '\0');
        if (starts_with(name, prefix.at, prefix.size)) return true;
        size_t step = prefix.size + (prefix.size < prefixes.size);
        prefixes = (Text){prefixes.at + step, prefixes.size - step};
    }
    return false;
}

/* The first two bytes of a name rule out all but a few. */
static unsigned opening(const char *name) { return (uint8_t)name[0] << 8 | (uint8_t)name[1]; }

static PyObject *with_prefix(PyObject *module, PyObject *arguments) {
    Py_buffer entries, names, prefixes;
    if (!PyArg_ParseTuple(arguments, "y*y*y*", &entries, &names, &prefixes)) return NULL;
    Text wanted = {prefixes.buf, prefixes.len};
    uint8_t openings[1 << 13] = {0};
    for (size_t i = 0; i + 1 < wanted.size; i++)
        if (i == 0 || !wanted.at[i - 1])
            openings[opening(wanted.at + i) / 8] |= 1 << opening(wanted.at + i) % 8;
    PyObject *found = PyList_New(0);
    for (size_t index = 0; found && index < symbol_count(&entries); index++) {
        Elf64_Sym symbol = symbol_at(&entries, index);
        Text name = strings_from(&names, symbol.st_name);
        if (!may_be_function(symbol) || name.size < 2) continue;
        if (!(openings[opening(name.at) / 8] >> opening(name.at) % 8 & 1)) continue;
        if (!starts_with_any(name, wanted)) continue;
        PyObject *number = PyLong_FromSize_t(index);
        if (!number || PyList_Append(found, number)) Py_CLEAR(found);
        Py_XDECREF(number);
    }
    PyBuffer_Release(&entries);
    PyBuffer_Release(&names);
    PyBuffer_Release(&prefixes);
    return found;
}

/* `f` of `f.cold` or `f.cold.2`. Any other name stays as it is. */
static Text without_cold_suffix(Text name) {
    size_t end = name.size;
    while (end && name.at[end - 1] >= '0' && name.at[end - 1] <= '9') end--;
    end = end < name.size && end && name.at[end - 1] == '.' ? end - 1 : name.size;
    return end > 5 && !memcmp(name.at + end - 5, ".cold", 5) ? (Text){name.at, end - 5} : name;
}

static uint32_t hash_of(Text name) {
    const uint64_t multiplier = 0x9E3779B97F4A7C15;
    uint64_t hash = name.size, word = 0;
    for (; name.size >= 8; name.at += 8, name.size -= 8) {
        memcpy(&word, name.at, 8);
        hash = (hash ^ word) * multiplier;
        hash ^= hash >> 32;
    }
    word = 0;
    for (size_t i = 0; i < name.size; i++) word = word << 8 | (uint8_t)name.at[i];
    return (hash ^ word) * multiplier >> 32;
}

static PyObject *family_hash(PyObject *module, PyObject *arguments) {
    const char *name;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "y#", &name, &size)) return NULL;
    return PyLong_FromUnsignedLong(hash_of(without_cold_suffix(up_to((Text){name, size}, '@'))));
}

static PyObject *index_families(PyObject *module, PyObject *arguments) {
    Py_buffer entries, names;
    if (!PyArg_ParseTuple(arguments, "y*y*", &entries, &names)) return NULL;
    size_t count = symbol_count(&entries);
    uint32_t *heads = PyMem_Calloc(3 * count, sizeof *heads);
    PyObject *result = NULL;
    if (heads) {
        uint32_t *links = heads + count, *cold = links + count, *cold_end = cold;
        for (size_t index = count; index-- > 1;) {
            Elf64_Sym symbol = symbol_at(&entries, index);
            if (symbol.st_shndx == SHN_UNDEF) continue;
            Text name = up_to(up_to(strings_from(&names, symbol.st_name), '\0'), '@');
            Text family = without_cold_suffix(name);
            if (family.size < name.size) *cold_end++ = index;
            uint32_t *head = heads + hash_of(family) % count;
            links[index] = *head;
            *head = index;
        }
        Py_ssize_t bytes = count * sizeof *heads, cold_bytes = (cold_end - cold) * sizeof *cold;
        result = Py_BuildValue("y#y#y#", heads, bytes, links, bytes, cold, cold_bytes);
    } else {
        PyErr_NoMemory();
    }
    PyMem_Free(heads);
    PyBuffer_Release(&entries);
    PyBuffer_Release(&names);
    return result;
}

static PyMethodDef methods[] = {
    {"code_symbols", code_symbols, METH_VARARGS, NULL},
    {"sorted_functions", sorted_functions, METH_VARARGS, NULL},
    {"sorted_relocations", sorted_relocations, METH_VARARGS, NULL},
    {"with_prefix", with_prefix, METH_VARARGS, NULL},
    {"family_hash", family_hash, METH_VARARGS, NULL},
    {"index_families", index_families, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "_symbols",
    .m_methods = methods,
};

PyMODINIT_FUNC PyInit__symbols(void) { return PyModule_Create(&definition); }
