/* Splits perf's records into columns of samples and a list of the other, rare records.
 * The bytes may come from anyone's file. */
#include "../../native.h"
#include "shared_stack.h"
#include <linux/perf_event.h>

enum { DAMAGED = 0, FIRST_OF_PERFS_OWN = 64, MOST_REGISTERS = 64 };
/* Older headers lack these. */
enum { FORMAT_LOST = 1 << 4, BRANCH_HW_INDEX = 1 << 17, BRANCH_COUNTERS = 1 << 19 };

static const uint64_t KERNEL_ADDRESS = UINT64_MAX - 1; /* As in batch.py. */

/* As in records.py. */
typedef struct {
    unsigned long long fields, period, register_mask;
    int others_are_timed, is_wanted, excludes_kernel;
    unsigned long long read_format, branch_format;
    int gives_callers;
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
    return PyArg_Parse(tuple, "(KKKpppKKp)", &layout->fields, &layout->period, &layout->register_mask,
                       &layout->others_are_timed, &layout->is_wanted, &layout->excludes_kernel,
                       &layout->read_format, &layout->branch_format, &layout->gives_callers);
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

static void skip_words(Cursor *body, uint64_t count, unsigned words_each) {
    skip(body, Py_MIN(count, UINT16_MAX) * 8 * words_each); /* No record holds more. */
}

static void skip_counters(Cursor *body, const Layout *layout) {
    if (layout->fields & PERF_SAMPLE_READ) {
        const uint64_t format = layout->read_format;
        const uint64_t times = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
        uint64_t counters = format & PERF_FORMAT_GROUP ? next_word(body) : 1;
        skip_words(body, __builtin_popcountll(format & times), 1);
        skip_words(body, counters, 1 + __builtin_popcountll(format & (PERF_FORMAT_ID | FORMAT_LOST)));
    }
}

/* The user's part, which follows the kernel's and a mark. */
static Cursor read_chain(Cursor *body) {
    uint64_t count = next_word(body);
    Cursor chain = {body->at};
    skip_words(body, count, 1);
    chain.end = body->at;
    while (chain.at < chain.end && next_word(&chain) != (uint64_t)PERF_CONTEXT_USER) continue;
    return chain;
}

static void skip_to_registers(Cursor *body, const Layout *layout) {
    if (layout->fields & PERF_SAMPLE_RAW) {
        uint32_t size = 0;
        const char *bytes = skip(body, sizeof size);
        if (bytes) memcpy(&size, bytes, sizeof size);
        skip(body, size);
    }
    if (layout->fields & PERF_SAMPLE_BRANCH_STACK) {
        uint64_t branches = next_word(body);
        if (layout->branch_format & BRANCH_HW_INDEX) next_word(body);
        skip_words(body, branches, layout->branch_format & BRANCH_COUNTERS ? 4 : 3);
    }
}

typedef struct {
    uint64_t registers[MOST_REGISTERS]; /* In DWARF's order, and then the program counter. */
    size_t register_count, stack_size;
    const char *stack;
} UserState;

/* It stays empty for a 32-bit process, and for a thread of the kernel's. */
static void read_user_state(const Parser *parser, const Layout *layout, Cursor *body, UserState *state) {
    const uint64_t mask = layout->register_mask;
    skip_to_registers(body, layout);
    uint64_t abi = next_word(body);
    if (abi == PERF_SAMPLE_REGS_ABI_NONE) return;
    const char *saved = skip(body, 8 * __builtin_popcountll(mask));
    state->register_count = saved && abi == PERF_SAMPLE_REGS_ABI_64 ? parser->register_count : 0;
    for (size_t number = 0; number < state->register_count; number++) {
        uint64_t bit = UINT64_C(1) << parser->perf_numbers[number] % 64;
        if (mask & bit)
            memcpy(&state->registers[number], saved + 8 * __builtin_popcountll(mask & (bit - 1)), 8);
    }
    if (!(layout->fields & PERF_SAMPLE_STACK_USER)) return;
    uint64_t room = next_word(body);
    state->stack = skip(body, room);
    uint64_t filled = room ? next_word(body) : 0;
    state->stack_size = state->register_count ? Py_MIN(filled, room) : 0;
}

/* A counter's interrupt comes late, and may find the thread in the kernel although that is
 * excluded. Kernels then give their own address, under either mode, or hide it as 0. */
static bool is_in_kernel(const Layout *layout, uint16_t misc, uint64_t address) {
    int mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
    if (mode != PERF_RECORD_MISC_USER && mode != PERF_RECORD_MISC_CPUMODE_UNKNOWN) return true;
    return layout->excludes_kernel && (int64_t)address <= 0;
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
    UserState state = {0};
    Cursor chain = {0};
    if (layout->register_mask || layout->gives_callers) {
        skip_counters(&body, layout);
        if (fields & PERF_SAMPLE_CALLCHAIN) chain = read_chain(&body);
    }
    if (layout->register_mask) read_user_state(parser, layout, &body, &state);
    SharedStack shared = {0};
    if (header.type == SAMPLE_WITH_SHARED_STACK) {
        uint64_t word = next_word(&body);
        memcpy(&shared, &word, sizeof shared);
        body.overran |= !layout->register_mask || shared.size > UINT16_MAX ||
                        (int64_t)shared.offset + shared.size > body.end - parser->start;
    }
    if (body.overran) return add_damage(parser);

    parser->latest_ns = time_ns;
    uint64_t user_address = state.register_count ? state.registers[state.register_count - 1] : 0;
    bool was_in_kernel = is_in_kernel(layout, header.misc, address);
    if ((was_in_kernel || user_address != address) && !layout->gives_callers) {
        state.register_count = state.stack_size = 0;
        shared = (SharedStack){0};
    }
    if (layout->gives_callers && !state.stack_size && chain.at < chain.end)
        shared = (SharedStack){chain.at - parser->start, chain.end - chain.at};
    if (was_in_kernel && layout->excludes_kernel) {
        /* What it counted was the program's, just before the kernel was entered. */
        if ((int64_t)user_address <= 0) return true;
        address = user_address;
    } else if (was_in_kernel) {
        address = KERNEL_ADDRESS;
    }
    const void *values[] = {&time_ns, &both_ids, (char *)&both_ids + 4, &address, &weight, &id};
    for (int column = 0; column < NUMBER_COLUMNS; column++) {
        size_t size = ITEM_BYTES[column];
        if (!reserve(&parser->columns[column], &parser->capacities[column], parser->count + 1, size))
            return false;
        memcpy(parser->columns[column] + parser->count * size, values[column], size);
    }
    parser->count++;
    return append_new(parser->lists[REGISTERS],
                      PyBytes_FromStringAndSize((char *)state.registers, 8 * state.register_count)) &&
           append_new(parser->lists[STACK], PyBytes_FromStringAndSize(state.stack, state.stack_size)) &&
           add_rest(parser, shared);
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
