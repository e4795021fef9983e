/* Runs one program of .debug_line and returns its rows. */
#include "scan.h"

enum {
    EXTENDED = 0, COPY = 1, ADVANCE_PC = 2, ADVANCE_LINE = 3, SET_FILE = 4, SET_COLUMN = 5,
    CONST_ADD_PC = 8, FIXED_ADVANCE_PC = 9,
};
enum { END_SEQUENCE = 1, SET_ADDRESS = 2 };

typedef struct {
    uint64_t address;
    uint32_t file, line;
    uint64_t column;
} Row;

static const Row FIRST_ROW = {.address = 0, .file = 1, .line = 1};

typedef struct {
    Reader program;
    const uint8_t *operand_counts; /* of the standard opcodes, from 1 on */
    unsigned opcode_base, instruction_bytes, line_range;
    int line_base;
    Row row;
    PyObject *rows, *sequence_ends;
    Py_ssize_t count;
} Machine;

static bool emit(Machine *machine) {
    Py_ssize_t used = machine->count * sizeof(Row);
    if (used == PyByteArray_GET_SIZE(machine->rows) &&
        PyByteArray_Resize(machine->rows, 2 * used + 64 * sizeof(Row)) < 0)
        return false;
    memcpy(PyByteArray_AS_STRING(machine->rows) + used, &machine->row, sizeof(Row));
    machine->count++;
    return true;
}

static void advance(Machine *machine, uint64_t instructions) {
    machine->row.address += instructions * machine->instruction_bytes;
}

static bool run_extended(Machine *machine) {
    uint64_t size = read_uleb128(&machine->program);
    Reader operands = machine->program;
    skip(&machine->program, size);
    operands.end = machine->program.at;
    switch (read_fixed(&operands, 1)) {
    case SET_ADDRESS: machine->row.address = read_fixed(&operands, 8); break;
    case END_SEQUENCE:
        if (!emit(machine)) return false;
        machine->row = FIRST_ROW;
        return append_new(machine->sequence_ends, PyLong_FromSsize_t(machine->count));
    }
    return true;
}

static bool step(Machine *machine) {
    Reader *program = &machine->program;
    unsigned opcode = read_fixed(program, 1);
    if (opcode >= machine->opcode_base) {
        unsigned special = opcode - machine->opcode_base;
        advance(machine, special / machine->line_range);
        machine->row.line += machine->line_base + special % machine->line_range;
        return emit(machine);
    }
    switch (opcode) {
    case EXTENDED: return run_extended(machine);
    case COPY: return emit(machine);
    case ADVANCE_PC: advance(machine, read_uleb128(program)); break;
    case ADVANCE_LINE: machine->row.line += read_leb128(program, true); break;
    case SET_FILE: machine->row.file = read_uleb128(program); break;
    case SET_COLUMN: machine->row.column = read_uleb128(program); break;
    case CONST_ADD_PC: advance(machine, (255 - machine->opcode_base) / machine->line_range); break;
    case FIXED_ADVANCE_PC: machine->row.address += read_fixed(program, 2); break;
    default:
        for (unsigned left = machine->operand_counts[opcode - 1]; left > 0; left--)
            read_uleb128(program);
    }
    return true;
}

static PyObject *run(Machine *machine) {
    while (machine->program.at < machine->program.end)
        if (!step(machine)) return NULL;
    if (machine->program.failed) return PyErr_Format(PyExc_ValueError, "damaged .debug_line");
    if (PyByteArray_Resize(machine->rows, machine->count * sizeof(Row)) < 0) return NULL;
    return PyTuple_Pack(2, machine->rows, machine->sequence_ends);
}

PyObject *scan_line_program(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer program, counts;
    Machine machine = {.row = FIRST_ROW};
    if (!PyArg_ParseTuple(arguments, "y*y*IiI", &program, &counts, &machine.instruction_bytes,
                          &machine.line_base, &machine.line_range))
        return NULL;
    machine.program = reader_of(&program);
    machine.operand_counts = counts.buf;
    machine.opcode_base = counts.len + 1;
    PyObject *result = NULL;
    if (machine.line_range == 0 || counts.len > 254)
        PyErr_SetString(PyExc_ValueError, "damaged .debug_line header");
    else if ((machine.rows = PyByteArray_FromStringAndSize(NULL, 0)) &&
             (machine.sequence_ends = PyList_New(0)))
        result = run(&machine);
    Py_XDECREF(machine.rows);
    Py_XDECREF(machine.sequence_ends);
    PyBuffer_Release(&program);
    PyBuffer_Release(&counts);
    return result;
}
