"""Runs call frame instructions (DWARF 5, section 6.4), which say how to find a frame's caller.

The CFA, or canonical frame address, is the caller's stack pointer. Damage raises `errors.DAMAGE`.
"""

from collections.abc import Iterator
from enum import IntEnum, auto
from typing import NamedTuple

from profile_codelet.profiler.objfile.cursor import Cursor


class RuleKind(IntEnum):
    """Where the caller's value of a register is."""

    UNDEFINED = auto()
    AT_OFFSET = auto()
    IS_OFFSET = auto()
    IN_REGISTER = auto()
    AT_EXPRESSION = auto()
    IS_EXPRESSION = auto()


class RegisterRule(NamedTuple):
    register: int
    kind: RuleKind
    operand: int = 0  # An offset from the CFA, or another register.
    expression: bytes = b""


class CfaRule(NamedTuple):
    """The value of `expression` if there is one, or else `register` plus `offset`."""

    register: int = 0
    offset: int = 0
    expression: bytes = b""


class UnwindRow(NamedTuple):
    """The rules at one address. A register without a rule has kept the caller's value."""

    cfa: CfaRule = CfaRule()
    registers: frozenset[RegisterRule] = frozenset()
    is_signal_frame: bool = False


class Rule(NamedTuple):
    """A row, and how far it can be trusted. One that was derived from instructions is guessed."""

    row: UnwindRow
    is_guessed: bool = False
    restores_registers: bool = True  # And not only the stack pointer and the return address.


# The DW_CFA_ codes. The first three hold an operand in their low six bits.
_ADVANCE_LOC, _OFFSET, _RESTORE = 0x40, 0x80, 0xC0
_ADVANCE_LOC_BYTES = {0x02: 1, 0x03: 2, 0x04: 4}
_NOP, _AARCH64_NEGATE_RA_STATE, _GNU_ARGS_SIZE = 0x00, 0x2D, 0x2E
_RESTORE_EXTENDED, _UNDEFINED, _SAME_VALUE, _REGISTER = range(0x06, 0x0A)
_REMEMBER_STATE, _RESTORE_STATE = 0x0A, 0x0B
_DEF_CFA, _DEF_CFA_REGISTER, _DEF_CFA_OFFSET, _DEF_CFA_EXPRESSION = range(0x0C, 0x10)
_DEF_CFA_SF, _DEF_CFA_OFFSET_SF = 0x12, 0x13
_OFFSET_KINDS = {
    0x05: RuleKind.AT_OFFSET,
    0x11: RuleKind.AT_OFFSET,
    0x14: RuleKind.IS_OFFSET,
    0x15: RuleKind.IS_OFFSET,
}
_SIGNED_OFFSETS = (0x11, 0x15)
_EXPRESSION_KINDS = {0x10: RuleKind.AT_EXPRESSION, 0x16: RuleKind.IS_EXPRESSION}


def decode_rows(
    program: Cursor, initial: UnwindRow, code_alignment: int, data_alignment: int
) -> Iterator[tuple[int, UnwindRow]]:
    """Each row, with the offset into the function from which it holds."""
    initial_rules = {rule.register: rule for rule in initial.registers}
    cfa, rules, offset = initial.cfa, initial_rules.copy(), 0
    remembered: list[tuple[CfaRule, dict[int, RegisterRule]]] = []
    while not program.at_end:
        code = program.byte()
        kind, operand = code & 0xC0, code & 0x3F
        if kind == _ADVANCE_LOC or code in _ADVANCE_LOC_BYTES:
            yield offset, UnwindRow(cfa, frozenset(rules.values()), initial.is_signal_frame)
            units = operand if kind else program.unsigned(_ADVANCE_LOC_BYTES[code])
            offset += units * code_alignment
        elif kind == _OFFSET:
            distance = program.uleb128() * data_alignment
            rules[operand] = RegisterRule(operand, RuleKind.AT_OFFSET, distance)
        elif kind == _RESTORE or code in (_RESTORE_EXTENDED, _SAME_VALUE):
            register = operand if kind else program.uleb128()
            rules.pop(register, None)
            if code != _SAME_VALUE and register in initial_rules:
                rules[register] = initial_rules[register]
        elif _DEF_CFA <= code <= _DEF_CFA_EXPRESSION or code in (_DEF_CFA_SF, _DEF_CFA_OFFSET_SF):
            cfa = _read_cfa(cfa, code, program, data_alignment)
        elif code == _REMEMBER_STATE:
            remembered.append((cfa, rules.copy()))
        elif code == _RESTORE_STATE:
            cfa, rules = remembered.pop()
        elif code == _GNU_ARGS_SIZE:
            program.uleb128()
        elif code not in (_NOP, _AARCH64_NEGATE_RA_STATE):
            rule = _read_rule(code, program, data_alignment)
            rules[rule.register] = rule
    yield offset, UnwindRow(cfa, frozenset(rules.values()), initial.is_signal_frame)


def _read_cfa(old: CfaRule, code: int, program: Cursor, data_alignment: int) -> CfaRule:
    register, offset, expression = old
    if code == _DEF_CFA_EXPRESSION:
        expression = bytes(program.block())
    if code in (_DEF_CFA, _DEF_CFA_SF, _DEF_CFA_REGISTER):
        register, expression = program.uleb128(), b""
    if code in (_DEF_CFA, _DEF_CFA_OFFSET):
        offset = program.uleb128()
    if code in (_DEF_CFA_SF, _DEF_CFA_OFFSET_SF):
        offset = program.sleb128() * data_alignment
    return CfaRule(register, offset, expression)


def _read_rule(code: int, program: Cursor, data_alignment: int) -> RegisterRule:
    register = program.uleb128()
    if code == _UNDEFINED:
        return RegisterRule(register, RuleKind.UNDEFINED)
    if code == _REGISTER:
        return RegisterRule(register, RuleKind.IN_REGISTER, program.uleb128())
    if code in _EXPRESSION_KINDS:
        return RegisterRule(register, _EXPRESSION_KINDS[code], 0, bytes(program.block()))
    units = program.sleb128() if code in _SIGNED_OFFSETS else program.uleb128()
    return RegisterRule(register, _OFFSET_KINDS[code], units * data_alignment)
