/* Splits perf's records into columns of samples and a list of the other, rare records.
 * The bytes may come from anyone's file. */
#include "../../native.h"
#include "shared_stack.h"
#include <linux/perf_event.h>

enum { DAMAGED = 0, FIRST_OF_PERFS_OWN = 64, MOST_REGISTERS = 64 };

static const uint64_t KERNEL_ADDRESS = UINT64_MAX - 1; /* As in batch.py. */

/* As in records.py. */
typedef struct {
    unsigned long long fields, period, register_mask;
    int others_are_timed, is_wanted;
} Layout;

typedef struct {
    const char *at, *end;
    bool overran;
} Cursor;

/* In the order of batch.py's columns. */
enum { TIME, PID, TID, ADDRESS, WEIGHT, EVENT_ID, NUMBER_COLUMNS };
enum { REGISTERS, STACK, STACK_REST, BYTES_COLUMNS };
static const size_t ITEM_BYTES[NUMBER_COLUMNS] = {8, 4, 4, 8, 8, 8};

typedef struct {
    PyObject *layouts_by_id;
    const char *start;
    Layout layout;
    const uint8_t *perf_numbers;
    Py_ssize_t register_count;
    long long latest_ns;
    char *columns[NUMBER_COLUMNS];
    size_t count, capacities[NUMBER_COLUMNS];
    PyObject *lists[BYTES_COLUMNS], *others;
    Table row_of_rest; /* So that a shared stack is one object. */
} Parser;

static const char *skip(Cursor *cursor, uint64_t size) {
    cursor->overran |= size > (uint64_t)(cursor->end - cursor->at);
    if (cursor->overran) return NULL;
    cursor->at += size;
    return cursor->at - size;
}

static uint64_t next_word(Cursor *cursor) {
    uint64_t word = 0;
    const char *bytes = skip(cursor, 8);
    if (bytes) memcpy(&word, bytes, 8);
    return word;
}

static uint64_t word_from_end(Cursor *body, size_t words) {
    body->overran |= 8 * words > (size_t)(body->end - body->at);
    return body->overran ? 0 : next_word(&(Cursor){body->end - 8 * words, body->end});
}

static bool append_new(PyObject *list, PyObject *item) {
    bool is_appended = item && PyList_Append(list, item) == 0;
    Py_XDECREF(item);
    return is_appended;
}

static bool add_other(Parser *parser, uint32_t kind, uint16_t misc, Cursor body) {
    return append_new(parser->others, Py_BuildValue("IHLy#", kind, misc, parser->latest_ns, body.at,
                                                    (Py_ssize_t)(body.end - body.at)));
}

static bool add_damage(Parser *parser) {
    return add_other(parser, DAMAGED, 0, (Cursor){parser->start, parser->start});
}

static bool read_layout(PyObject *tuple, Layout *layout) {
    return PyArg_Parse(tuple, "(KKKpp)", &layout->fields, &layout->period, &layout->register_mask,
                       &layout->others_are_timed, &layout->is_wanted);
}

/* Where there are several events, all put their id in the same place. */
static bool find_layout(Parser *parser, bool is_sample, Cursor body, Layout *layout) {
    *layout = parser->layout;
    uint64_t fields = layout->fields, id;
    if (!PyDict_GET_SIZE(parser->layouts_by_id)) return true;
    if (fields & PERF_SAMPLE_IDENTIFIER) {
        id = is_sample ? next_word(&body) : word_from_end(&body, 1);
    } else if (fields & PERF_SAMPLE_ID && is_sample) {
        uint64_t before = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
        skip(&body, 8 * __builtin_popcountll(fields & before));
        id = next_word(&body);
    } else {
        return true;
    }
    PyObject *key = PyLong_FromUnsignedLongLong(id);
    if (!key) return false;
    PyObject *found = PyDict_GetItem(parser->layouts_by_id, key);
    Py_DECREF(key);
    layout->is_wanted = body.overran; /* So that the damage is counted. */
    return !found || read_layout(found, layout);
}

static bool add_rest(Parser *parser, SharedStack shared) {
    PyObject *column = parser->lists[STACK_REST];
    Py_ssize_t row = table_get(&parser->row_of_rest, shared.offset, shared.size);
    if (row >= 0) return PyList_Append(column, PyList_GET_ITEM(column, row)) == 0;
    return append_new(column, PyBytes_FromStringAndSize(parser->start + shared.offset, shared.size)) &&
           table_add(&parser->row_of_rest, shared.offset, shared.size, PyList_GET_SIZE(column) - 1);
}

/* In DWARF's order. */
static bool add_registers(Parser *parser, uint64_t mask, const char *saved) {
    uint64_t ordered[MOST_REGISTERS] = {0};
    Py_ssize_t count = saved ? parser->register_count : 0;
    for (Py_ssize_t number = 0; number < count; number++) {
        uint64_t bit = UINT64_C(1) << parser->perf_numbers[number] % 64;
        if (mask & bit) memcpy(&ordered[number], saved + 8 * __builtin_popcountll(mask & (bit - 1)), 8);
    }
    return append_new(parser->lists[REGISTERS], PyBytes_FromStringAndSize((char *)ordered, 8 * count));
}

static bool add_sample(Parser *parser, const Layout *layout, struct perf_event_header header,
                       Cursor body) {
    const uint64_t fields = layout->fields;
#define FIELD(name, otherwise) (fields & PERF_SAMPLE_##name ? next_word(&body) : (otherwise))
    uint64_t id = FIELD(IDENTIFIER, 0), address = FIELD(IP, 0), both_ids = FIELD(TID, 0);
    int64_t time_ns = FIELD(TIME, (uint64_t)parser->latest_ns);
    (void)FIELD(ADDR, 0);
    id = FIELD(ID, id);
    (void)FIELD(STREAM_ID, 0);
    (void)FIELD(CPU, 0);
    double weight = FIELD(PERIOD, layout->period);
#undef FIELD
    const char *saved = NULL, *stack = NULL;
    uint64_t filled = 0;
    if (layout->register_mask && next_word(&body) == PERF_SAMPLE_REGS_ABI_64) {
        saved = skip(&body, 8 * __builtin_popcountll(layout->register_mask));
        uint64_t room = next_word(&body);
        stack = skip(&body, room);
        filled = room ? next_word(&body) : 0;
        filled = Py_MIN(filled, room);
    }
    SharedStack shared = {0};
    if (header.type == SAMPLE_WITH_SHARED_STACK) {
        uint64_t word = next_word(&body);
        memcpy(&shared, &word, sizeof shared);
        body.overran |= !layout->register_mask || shared.size > UINT16_MAX ||
                        (int64_t)shared.offset + shared.size > body.end - parser->start;
    }
    if (body.overran) return add_damage(parser);

    int mode = header.misc & PERF_RECORD_MISC_CPUMODE_MASK;
    if (mode != PERF_RECORD_MISC_USER && mode != PERF_RECORD_MISC_CPUMODE_UNKNOWN)
        address = KERNEL_ADDRESS;
    parser->latest_ns = time_ns;
    const void *values[] = {&time_ns, &both_ids, (char *)&both_ids + 4, &address, &weight, &id};
    for (int column = 0; column < NUMBER_COLUMNS; column++) {
        size_t size = ITEM_BYTES[column];
        if (!reserve(&parser->columns[column], &parser->capacities[column], parser->count + 1, size))
            return false;
        memcpy(parser->columns[column] + parser->count * size, values[column], size);
    }
    parser->count++;
    return add_registers(parser, layout->register_mask, saved) && add_rest(parser, shared) &&
           append_new(parser->lists[STACK], PyBytes_FromStringAndSize(stack, filled));
}

static bool add_record(Parser *parser, struct perf_event_header header, Cursor body) {
    Layout layout;
    bool is_sample = header.type == PERF_RECORD_SAMPLE || header.type == SAMPLE_WITH_SHARED_STACK;
    if (!find_layout(parser, is_sample, body, &layout)) return false;
    if (is_sample) return !layout.is_wanted || add_sample(parser, &layout, header, body);
    if (layout.others_are_timed && layout.fields & PERF_SAMPLE_TIME) {
        uint64_t after = PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
        int64_t time_ns = word_from_end(&body, 1 + __builtin_popcountll(layout.fields & after));
        if (body.overran) return add_damage(parser);
        parser->latest_ns = time_ns;
    }
    return add_other(parser, header.type, header.misc, body);
}

/* False, with the cursor unmoved, unless a whole record follows. */
static bool next_record(Cursor *data, struct perf_event_header *header, Cursor *body) {
    size_t left = data->end - data->at;
    if (left < sizeof *header) return false;
    memcpy(header, data->at, sizeof *header);
    if (header->size < sizeof *header || header->size > left) return false;
    *body = (Cursor){data->at + sizeof *header, data->at + header->size};
    data->at = body->end;
    return true;
}

static PyObject *parse_all(Parser *parser, Cursor data) {
    struct perf_event_header header;
    for (Cursor body; next_record(&data, &header, &body);)
        if (!add_record(parser, header, body)) return NULL;
    if (data.at < data.end && !add_damage(parser)) return NULL;
    PyObject *columns = PyTuple_New(NUMBER_COLUMNS + BYTES_COLUMNS);
    for (int column = 0; columns && column < NUMBER_COLUMNS + BYTES_COLUMNS; column++) {
        PyObject *item =
            column < NUMBER_COLUMNS
                ? PyBytes_FromStringAndSize(parser->columns[column], parser->count * ITEM_BYTES[column])
                : Py_NewRef(parser->lists[column - NUMBER_COLUMNS]);
        if (item) PyTuple_SET_ITEM(columns, column, item);
        else Py_CLEAR(columns);
    }
    return Py_BuildValue("NOL", columns, parser->others, parser->latest_ns);
}

static PyObject *parse(PyObject *module, PyObject *args) {
    Parser parser = {0};
    Py_buffer data;
    PyObject *layout, *result = NULL;
    if (!PyArg_ParseTuple(args, "y*OO!y#L", &data, &layout, &PyDict_Type, &parser.layouts_by_id,
                          &parser.perf_numbers, &parser.register_count, &parser.latest_ns))
        return NULL;
    parser.start = data.buf;
    parser.register_count = Py_MIN(parser.register_count, MOST_REGISTERS);
    bool is_ready = read_layout(layout, &parser.layout) && (parser.others = PyList_New(0));
    for (int column = 0; is_ready && column < BYTES_COLUMNS; column++)
        is_ready = (parser.lists[column] = PyList_New(0));
    if (is_ready) result = parse_all(&parser, (Cursor){parser.start, parser.start + data.len});
    for (int column = 0; column < NUMBER_COLUMNS; column++) free(parser.columns[column]);
    for (int column = 0; column < BYTES_COLUMNS; column++) Py_XDECREF(parser.lists[column]);
    table_clear(&parser.row_of_rest);
    Py_XDECREF(parser.others);
    PyBuffer_Release(&data);
    return result;
}

static PyObject *skip_kernel_records(PyObject *module, PyObject *args) {
    Py_buffer content;
    Py_ssize_t start, end;
    if (!PyArg_ParseTuple(args, "y*nn", &content, &start, &end)) return NULL;
    if (0 <= start && start <= end && end <= content.len) {
        const char *first = content.buf;
        Cursor data = {first + start, first + end}, body;
        struct perf_event_header header;
        while (next_record(&data, &header, &body) && header.type < FIRST_OF_PERFS_OWN)
            start = data.at - first;
    }
    PyBuffer_Release(&content);
    return PyLong_FromSsize_t(start);
}

static PyMethodDef methods[] = {
    {"parse", parse, METH_VARARGS},
    {"skip_kernel_records", skip_kernel_records, METH_VARARGS},
    {NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_records", NULL, 0, methods};

PyMODINIT_FUNC PyInit__records(void) { return PyModuleDef_Init(&definition); }
