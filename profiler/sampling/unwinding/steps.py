"""One step from a frame to its caller, compiled from a row of an unwind table."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from elftools.dwarf.dwarf_expr import DWARFExprParser

from profile_codelet.profiler.sampling.architecture import Architecture
from profile_codelet.profiler.sampling.unwinding.tables import STRUCTS, Rules

Load = Callable[[int], int]
"""Reads the word at an address; raises IndexError outside the copied stack."""

_PARSER: Any = DWARFExprParser(STRUCTS)
_BINARY_OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "and": operator.and_,
    "ge": operator.ge,
    "minus": operator.sub,
    "mul": operator.mul,
    "plus": operator.add,
    "shl": operator.lshift,
}


class Step:
    """The usual frame has `saved`: its caller's stack pointer is `register` plus `offset`.

    Only the registers that compilers base frames on are restored. Frames that realign the stack,
    PLT stubs and signal frames need expressions; they have None and go through `apply`.
    """

    __slots__ = ("_rules", "is_outermost", "is_signal_frame", "offset", "register", "saved")

    def __init__(self, rules: Rules, architecture: Architecture) -> None:
        row, self.is_signal_frame = rules
        cfa, return_rule = row["cfa"], row.get(architecture.return_address)
        self.is_outermost = return_rule is not None and return_rule.type == "UNDEFINED"
        self.register: int = cfa.reg
        self.offset: int = cfa.offset
        needed = {
            n: row[n] for n in (*architecture.frame_bases, architecture.return_address) if n in row
        }
        self.saved: tuple[tuple[int, int], ...] | None = None
        self._rules: dict[int | str, tuple[str, Any]] = {}
        if cfa.expr is None and all(rule.type == "OFFSET" for rule in needed.values()):
            self.saved = tuple((number, rule.arg) for number, rule in needed.items())
            return
        for number, rule in row.items():
            if isinstance(number, int) and number < len(architecture.perf_registers):
                is_expression = rule.type.endswith("EXPRESSION")
                self._rules[number] = (
                    rule.type,
                    _PARSER.parse_expr(rule.arg) if is_expression else rule.arg,
                )
        if cfa.expr is not None:
            self._rules["cfa"] = "CFA", _PARSER.parse_expr(cfa.expr)

    def apply(self, registers: list[int], load: Load) -> int:
        """Restores the caller's registers in place, and returns its stack pointer."""
        old = tuple(registers)
        if "cfa" in self._rules:
            cfa = _evaluate(self._rules["cfa"][1], [], old, load)
        else:
            cfa = old[self.register] + self.offset
        for number, (kind, argument) in self._rules.items():
            if isinstance(number, str) or kind in ("UNDEFINED", "SAME_VALUE"):
                continue
            if kind == "REGISTER":
                registers[number] = old[argument]
                continue
            is_expression = kind.endswith("EXPRESSION")
            value = _evaluate(argument, [cfa], old, load) if is_expression else cfa + argument
            try:
                registers[number] = value if kind.startswith("VAL_") else load(value)
            except IndexError:
                continue  # Popped already, in an epilogue: the register has its value back.
        return cfa


def _evaluate(program: list[Any], stack: list[int], registers: Sequence[int], load: Load) -> int:
    """Knows the operations that compilers and libc use; any other raises KeyError."""
    for operation in program:
        name = operation.op_name.removeprefix("DW_OP_")
        if name.startswith("breg") and name[4:].isdigit():
            stack.append(registers[int(name[4:])] + operation.args[0])
        elif name.startswith("lit"):
            stack.append(int(name[3:]))
        elif name.startswith("const"):
            stack.append(operation.args[0])
        elif name == "deref":
            stack.append(load(stack.pop()))
        elif name == "plus_uconst":
            stack.append(stack.pop() + operation.args[0])
        elif name == "drop":
            stack.pop()
        else:
            right = stack.pop()
            stack.append(int(_BINARY_OPERATIONS[name](stack.pop(), right)))
    return stack[-1]
