"""Runs a function's call frame instructions (DWARF 5, section 6.4) up to one address."""

from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

from profile_codelet.profiler.sampling.unwinding.operands import Operands


class Kind(Enum):
    """Where the caller's value of a register is. The CFA is the caller's stack pointer."""

    UNDEFINED = auto()
    AT_OFFSET = auto()
    IS_OFFSET = auto()
    IN_REGISTER = auto()
    AT_EXPRESSION = auto()
    IS_EXPRESSION = auto()


class Rule(NamedTuple):
    """`number` is an offset from the CFA, or a register."""

    kind: Kind
    number: int = 0
    expression: bytes = b""


@dataclass
class Row:
    """The CFA is `expression`, or else `register` plus `offset`. No rule: the value is kept."""

    register: int = 0
    offset: int = 0
    expression: bytes = b""
    rules: dict[int, Rule] = field(default_factory=dict)
    is_signal_frame: bool = False

    def copy(self) -> "Row":
        return replace(self, rules=self.rules.copy())


class Common(NamedTuple):
    """A common information entry: what the functions of one object file share."""

    code_unit: int
    data_unit: int
    pointer_encoding: int
    has_extra_data: bool
    first_row: Row


def read_common(entry: Operands) -> Common:
    """`entry` starts at the version."""
    entry.byte()
    letters = entry.text()
    code_unit, data_unit = entry.varying(), entry.varying(signed=True)
    entry.varying()  # The return address's register, which the architecture fixes.
    has_extra_data, pointer_encoding = letters.startswith(b"z"), 0
    extra = Operands(entry.block() if has_extra_data else b"")
    for letter in letters.decode("latin-1"):
        if letter == "R":
            pointer_encoding = extra.byte()
        elif letter == "P":
            extra.pointer(extra.byte())
        elif letter == "L":
            extra.byte()
    empty_row = Row(is_signal_frame=b"S" in letters)
    common = Common(code_unit, data_unit, pointer_encoding, has_extra_data, empty_row)
    return common._replace(first_row=run(common, entry, 0))


_ADVANCE, _OFFSET, _RESTORE = 0x40, 0x80, 0xC0  # These hold an operand in their low six bits.
_ADVANCE_BYTES = {0x02: 1, 0x03: 2, 0x04: 4}
_NOTHING, _SIGN_RETURN_ADDRESS, _ARGUMENTS_SIZE = 0x00, 0x2D, 0x2E
_RESTORE_EXTENDED, _UNDEFINED, _SAME_VALUE, _REGISTER, _REMEMBER, _RECALL = range(0x06, 0x0C)
_CFA, _CFA_REGISTER, _CFA_OFFSET, _CFA_EXPRESSION = range(0x0C, 0x10)
_CFA_SIGNED, _CFA_OFFSET_SIGNED = 0x12, 0x13
_OFFSET_KINDS = {
    0x05: Kind.AT_OFFSET,
    0x11: Kind.AT_OFFSET,
    0x14: Kind.IS_OFFSET,
    0x15: Kind.IS_OFFSET,
}
_SIGNED_OFFSETS = (0x11, 0x15)
_EXPRESSION_KINDS = {0x10: Kind.AT_EXPRESSION, 0x16: Kind.IS_EXPRESSION}


def run(common: Common, program: Operands, distance: int) -> Row:
    """The row for the address `distance` bytes into the function. Damage raises LookupError."""
    row = common.first_row.copy()
    remembered: list[Row] = []
    while program and distance >= 0:
        code = program.byte()
        if code & 0xC0 == _ADVANCE:
            distance -= (code & 0x3F) * common.code_unit
        elif code & 0xC0 == _OFFSET:
            row.rules[code & 0x3F] = Rule(Kind.AT_OFFSET, program.varying() * common.data_unit)
        elif code & 0xC0 == _RESTORE:
            _set(row, code & 0x3F, common.first_row.rules.get(code & 0x3F))
        elif _CFA <= code <= _CFA_EXPRESSION or code in (_CFA_SIGNED, _CFA_OFFSET_SIGNED):
            _define_cfa(row, code, program, common.data_unit)
        elif code in _ADVANCE_BYTES:
            distance -= program.fixed(_ADVANCE_BYTES[code]) * common.code_unit
        elif code == _REMEMBER:
            remembered.append(row.copy())
        elif code == _RECALL:
            row = remembered.pop()
        elif code == _ARGUMENTS_SIZE:
            program.varying()
        elif code not in (_NOTHING, _SIGN_RETURN_ADDRESS):
            register = program.varying()
            _set(row, register, _read_rule(code, register, program, common))
    return row


def _define_cfa(row: Row, code: int, program: Operands, data_unit: int) -> None:
    if code == _CFA_EXPRESSION:
        row.expression = program.block()
    if code in (_CFA, _CFA_SIGNED, _CFA_REGISTER):
        row.register, row.expression = program.varying(), b""
    if code in (_CFA, _CFA_OFFSET):
        row.offset = program.varying()
    if code in (_CFA_SIGNED, _CFA_OFFSET_SIGNED):
        row.offset = program.varying(signed=True) * data_unit


def _read_rule(code: int, register: int, program: Operands, common: Common) -> Rule | None:
    if code == _SAME_VALUE:
        return None
    if code == _RESTORE_EXTENDED:
        return common.first_row.rules.get(register)
    if code == _UNDEFINED:
        return Rule(Kind.UNDEFINED)
    if code == _REGISTER:
        return Rule(Kind.IN_REGISTER, program.varying())
    if code in _EXPRESSION_KINDS:
        return Rule(_EXPRESSION_KINDS[code], expression=program.block())
    return Rule(_OFFSET_KINDS[code], program.varying(code in _SIGNED_OFFSETS) * common.data_unit)


def _set(row: Row, register: int, rule: Rule | None) -> None:
    if rule is None:
        row.rules.pop(register, None)
    else:
        row.rules[register] = rule
