"""Unwind rules for this machine's code, where no table has any."""

from typing import Protocol

from profile_codelet.profiler.isa.registers import HOST, X86_64
from profile_codelet.profiler.objfile.unwind_rules import Rule, UnwindRow

_LARGEST_FUNCTION_BYTES = 1 << 20


class FunctionRules(Protocol):
    restores_registers: bool

    def row_at(self, offset: int) -> UnwindRow | None: ...


def derive_rules(code: bytes) -> FunctionRules | None:
    """None on aarch64, where nearly all code keeps a frame pointer."""
    if HOST is not X86_64 or len(code) > _LARGEST_FUNCTION_BYTES:
        return None
    from profile_codelet.profiler.isa.x86_frames import DerivedRules

    return DerivedRules(code)


def guessed_rule(rules: FunctionRules | None, offset: int) -> Rule | None:
    if rules and (row := rules.row_at(offset)):
        return Rule(row, is_guessed=True, restores_registers=rules.restores_registers)
    return None
