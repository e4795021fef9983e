"""Compiles a row of an unwind table into the program that step.c runs."""

import struct
from collections.abc import Iterator
from functools import lru_cache

from profile_codelet.profiler.objfile.cursor import Cursor
from profile_codelet.profiler.objfile.errors import DAMAGE
from profile_codelet.profiler.objfile.unwind_rules import RegisterRule, RuleKind, UnwindRow

# As in step.c.
_CONSTANT, _REGISTER_PLUS, _CFA_PLUS, _LOAD, _DROP, _SET_CFA, _RESTORE_FROM, _RESTORE_TO = range(8)
_AND, _SUBTRACT, _MULTIPLY, _ADD, _SHIFT_LEFT, _AT_LEAST = range(8, 14)
_OPERATION = struct.Struct("=IIQ")

# The DW_OP_ codes that compilers and libc use in unwind tables.
_OP_CONST_FIXED, _OP_CONSTU, _OP_CONSTS, _OP_PLUS_UCONST = range(0x08, 0x10), 0x10, 0x11, 0x23
_OP_LIT, _OP_BREG = range(0x30, 0x50), range(0x70, 0x90)
_OPS_WITHOUT_OPERAND = {
    0x06: _LOAD,
    0x13: _DROP,
    0x1A: _AND,
    0x1C: _SUBTRACT,
    0x1E: _MULTIPLY,
    0x22: _ADD,
    0x24: _SHIFT_LEFT,
    0x2A: _AT_LEAST,
}


@lru_cache(maxsize=4096)
def compile_step(row: UnwindRow, register_count: int) -> bytes:
    """Empty for rules that we cannot follow. Those of other registers are left out."""
    try:
        if row.cfa.expression:
            program = list(_expression(row.cfa.expression))
        else:
            program = [_operation(_REGISTER_PLUS, row.cfa.offset, row.cfa.register)]
        program.append(_operation(_SET_CFA))
        for rule in sorted(row.registers):
            if rule.register < register_count and rule.kind is not RuleKind.UNDEFINED:
                program += _restoring(rule)
    except DAMAGE:
        return b""
    return b"".join(program)


def _operation(code: int, value: int = 0, register: int = 0) -> bytes:
    return _OPERATION.pack(code, register, value % (1 << 64))


def _restoring(rule: RegisterRule) -> Iterator[bytes]:
    if rule.kind is RuleKind.IN_REGISTER:
        yield _operation(_REGISTER_PLUS, register=rule.operand)
    else:
        yield _operation(_CFA_PLUS, rule.operand)
        yield from _expression(rule.expression)
    is_saved = rule.kind in (RuleKind.AT_OFFSET, RuleKind.AT_EXPRESSION)
    yield _operation(_RESTORE_FROM if is_saved else _RESTORE_TO, register=rule.register)


def _expression(expression: bytes) -> Iterator[bytes]:
    program = Cursor(memoryview(expression))
    while not program.at_end:
        code = program.byte()
        if code in _OP_BREG:
            yield _operation(_REGISTER_PLUS, program.sleb128(), code - _OP_BREG.start)
        elif code in _OP_LIT:
            yield _operation(_CONSTANT, code - _OP_LIT.start)
        elif code in _OP_CONST_FIXED:
            read = program.signed if code & 1 else program.unsigned
            yield _operation(_CONSTANT, read(1 << (code - _OP_CONST_FIXED.start) // 2))
        elif code in (_OP_CONSTU, _OP_CONSTS):
            yield _operation(_CONSTANT, program.sleb128() if code & 1 else program.uleb128())
        elif code == _OP_PLUS_UCONST:
            yield _operation(_CONSTANT, program.uleb128()) + _operation(_ADD)
        else:
            yield _operation(_OPS_WITHOUT_OPERAND[code])
