/* Runs one step from a frame to its caller: a program for a small stack machine. */
#include "unwinder.h"

/* As in steps.py. */
enum {
    CONSTANT, REGISTER_PLUS, CFA_PLUS, LOAD, DROP, SET_CFA, RESTORE_FROM, RESTORE_TO,
    AND, SUBTRACT, MULTIPLY, ADD, SHIFT_LEFT, AT_LEAST,
};

typedef struct {
    uint32_t code, number;
    uint64_t value;
} Operation;

enum { MOST_VALUES = 16 };

bool load_word(const Stack *stack, uint64_t address, uint64_t *word) {
    uint64_t offset = address - stack->start;
    if (stack->size < 8 || offset > stack->size - 8) return false;
    char *byte = (char *)word;
    for (uint64_t at = offset; at < offset + 8; at++)
        *byte++ = at < stack->near_size ? stack->near[at] : stack->rest[at - stack->near_size];
    return true;
}

static uint64_t combine(uint32_t code, uint64_t left, uint64_t right) {
    switch (code) {
    case AND: return left & right;
    case SUBTRACT: return left - right;
    case MULTIPLY: return left * right;
    case ADD: return left + right;
    case SHIFT_LEFT: return right < 64 ? left << right : 0;
    default: return left >= right;
    }
}

/* Restores the caller's registers in place, all but the stack pointer, which is `cfa`. */
Outcome take_step(PyObject *step, const Stack *stack, unsigned register_count, Registers *registers,
                  uint64_t *cfa) {
    const Registers callee = *registers;
    const char *program = PyBytes_AS_STRING(step);
    uint64_t values[MOST_VALUES];
    size_t depth = 0;
    *cfa = 0;
    for (size_t left = PyBytes_GET_SIZE(step) / sizeof(Operation); left; left--) {
        Operation next;
        memcpy(&next, program, sizeof next);
        program += sizeof next;
        size_t operands = next.code <= CFA_PLUS ? 0 : next.code <= RESTORE_TO ? 1 : 2;
        if (depth < operands || depth == MOST_VALUES || next.number >= register_count) return STUCK;
        uint64_t top = operands ? values[--depth] : 0;
        switch (next.code) {
        case CONSTANT: values[depth++] = next.value; break;
        case REGISTER_PLUS: values[depth++] = callee.values[next.number] + next.value; break;
        case CFA_PLUS: values[depth++] = *cfa + next.value; break;
        case LOAD:
            if (!load_word(stack, top, &values[depth++])) return RAN_OUT;
            break;
        case DROP: break;
        case SET_CFA: *cfa = top, depth = 0; break;
        case RESTORE_FROM:
            /* Below the stack pointer lies what an epilogue has popped already. */
            if (top >= stack->start && !load_word(stack, top, &registers->values[next.number]))
                return RAN_OUT;
            depth = 0;
            break;
        case RESTORE_TO: registers->values[next.number] = top, depth = 0; break;
        default: values[depth - 1] = combine(next.code, values[depth - 1], top);
        }
    }
    return FINISHED;
}
