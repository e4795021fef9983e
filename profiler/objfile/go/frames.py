"""Unwind rules from the frame sizes in Go's table."""

from profile_codelet.profiler.model.code import Architecture
from profile_codelet.profiler.objfile.go.table import GoFunction, GoTable
from profile_codelet.profiler.objfile.unwind_rules import CfaRule, RegisterRule, RuleKind, UnwindRow

_RSP, _RIP, _SP, _LR = 7, 16, 31, 30
# They run their argument on the thread's own stack, where they are the first frame.
_ON_SYSTEM_STACK = ("runtime.systemstack", "runtime.mcall", "runtime.morestack", "runtime.clone")


def go_unwind_row(
    table: GoTable, function: GoFunction, address: int, architecture: Architecture
) -> UnwindRow | None:
    is_x86 = architecture == "x86_64"
    pointer, returns_to = (_RSP, _RIP) if is_x86 else (_SP, _LR)
    if function.is_outermost or function.name in (*_ON_SYSTEM_STACK, "runtime.goexit"):
        rule = RegisterRule(returns_to, RuleKind.UNDEFINED)
        return UnwindRow(CfaRule(pointer), frozenset({rule}))
    sizes = [size for start, size in table.values(function, function.stack) if start <= address]
    if function.switches_stack or not sizes:
        return None
    size = sizes[-1] + 8 * is_x86
    # On aarch64 the link register lies at the bottom of the frame, once there is one.
    saved = {RegisterRule(returns_to, RuleKind.AT_OFFSET, -8 if is_x86 else -size)} if size else ()
    return UnwindRow(CfaRule(pointer, size), frozenset(saved))
