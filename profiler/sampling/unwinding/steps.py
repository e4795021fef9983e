"""One step from a frame to its caller, compiled from a row of an unwind table."""

import operator
import struct
from collections.abc import Callable, MutableSequence, Sequence

from profile_codelet.profiler.sampling.architecture import Architecture
from profile_codelet.profiler.sampling.unwinding.operands import Operands
from profile_codelet.profiler.sampling.unwinding.rules import Kind, Row, Rule

Load = Callable[[int], int]
"""Reads the word at an address; raises IndexError outside the copied stack."""

_WORD_MASK = (1 << 64) - 1
_PLACE = struct.Struct("=qq")  # climb.c's Place
_DEREFERENCE, _DROP, _ADD_CONSTANT = 0x06, 0x13, 0x23
_FIXED_CONSTANTS, _VARYING_CONSTANTS = range(0x08, 0x10), (0x10, 0x11)
_LITERALS, _REGISTERS_PLUS = range(0x30, 0x50), range(0x70, 0x90)
_BINARY_OPERATIONS: dict[int, Callable[[int, int], int]] = {
    0x1A: operator.and_,
    0x1C: operator.sub,
    0x1E: operator.mul,
    0x22: operator.add,
    0x24: lambda value, bits: value << min(bits, 64),
    0x2A: operator.ge,
}


class Step:
    """`plain` is the step in the form that `_climb` takes, for the usual frame.

    That restores only the registers that compilers base frames on. Frames that realign the stack,
    PLT stubs and signal frames need expressions, and have None.
    """

    __slots__ = ("_row", "_rules", "is_outermost", "is_signal_frame", "plain")

    def __init__(self, row: Row, architecture: Architecture) -> None:
        self._row, self.is_signal_frame = row, row.is_signal_frame
        self.is_outermost = row.rules.get(architecture.return_address) == Rule(Kind.UNDEFINED)
        needed = (*architecture.frame_bases, architecture.return_address)
        self._rules = [(number, row.rules[number]) for number in needed if number in row.rules]
        self.plain: bytes | None = None
        if row.expression or any(rule.kind is not Kind.AT_OFFSET for _, rule in self._rules):
            count = len(architecture.perf_registers)
            self._rules = [(number, rule) for number, rule in row.rules.items() if number < count]
        elif not row.is_signal_frame:
            places = [(row.register, row.offset), *((n, rule.number) for n, rule in self._rules)]
            self.plain = b"".join(_PLACE.pack(*place) for place in places)

    def apply(self, registers: MutableSequence[int], load: Load, sp: int) -> int:
        """Restores the caller's registers in place, and returns its stack pointer."""
        row, old = self._row, tuple(registers)
        if row.expression:
            cfa = _evaluate(row.expression, [], old, load)
        else:
            cfa = old[row.register] + row.offset
        for number, (kind, operand, expression) in self._rules:
            if kind is Kind.UNDEFINED:
                continue
            value = _evaluate(expression, [cfa], old, load) if expression else cfa + operand
            if kind is Kind.IN_REGISTER:
                registers[number] = old[operand]
            elif kind in (Kind.IS_OFFSET, Kind.IS_EXPRESSION):
                registers[number] = value & _WORD_MASK
            # Below the stack pointer lies what an epilogue has popped already.
            elif value >= sp:
                registers[number] = load(value)
        return cfa


def _evaluate(expression: bytes, stack: list[int], registers: Sequence[int], load: Load) -> int:
    """Knows the operations that compilers and libc use; any other raises KeyError."""
    program = Operands(expression)
    while program:
        code = program.byte()
        if code in _REGISTERS_PLUS:
            stack.append(registers[code - _REGISTERS_PLUS.start] + program.varying(signed=True))
        elif code in _LITERALS:
            stack.append(code - _LITERALS.start)
        elif code in _FIXED_CONSTANTS:
            stack.append(program.fixed(1 << (code - _FIXED_CONSTANTS.start) // 2, bool(code & 1)))
        elif code in _VARYING_CONSTANTS:
            stack.append(program.varying(bool(code & 1)))
        elif code == _DEREFERENCE:
            stack.append(load(stack.pop()))
        elif code == _ADD_CONSTANT:
            stack.append(stack.pop() + program.varying())
        elif code == _DROP:
            stack.pop()
        else:
            right = stack.pop() & _WORD_MASK
            stack.append(_BINARY_OPERATIONS[code](stack.pop(), right) & _WORD_MASK)
    return stack[-1]
