"""Tells whether a file of remarks comes from the build that ran."""

import os
from collections.abc import Iterable

from profile_codelet.profiler.remarks.decisions import RemarksFile
from profile_codelet.profiler.remarks.flags import may_have_written_log, may_have_written_record
from profile_codelet.profiler.remarks.search import Unit, object_beside

_CLOCK_SLACK_S = 2.0
_ASSEMBLING_S = 30.0
# A log goes on while other targets are built, and one that only the compiler writes ends before
# the link.
_LOG_AFTER_S, _LOG_BEFORE_S = 3600.0, 600.0
# Some of LLVM's instructions become several on the way out.
_COUNT_SLACK, _COUNT_SLACK_SHARE = 3, 0.05


def why_stale(
    path: str, remarks: RemarksFile, unit: Unit, built_unix_s: float, sources: Iterable[str]
) -> str | None:
    """In words that follow `because`; None if nothing speaks against the file."""
    written_unix_s = _modified_unix_s(path)
    binary = os.path.basename(unit.binary)
    is_log = remarks.symbols is None
    if not (may_have_written_log if is_log else may_have_written_record)(unit.producer):
        return f"{binary} was compiled without the flag that writes them"
    if remarks.compiler_version and f" {remarks.compiler_version}" not in unit.producer:
        return f"{binary} comes from another compiler"
    if written_unix_s > built_unix_s + (_LOG_AFTER_S if is_log else _CLOCK_SLACK_S):
        return f"they are newer than {binary}"
    if is_log and written_unix_s < built_unix_s - _LOG_BEFORE_S:
        return f"{binary} was built again since"
    compiled = None if is_log else object_beside(path)
    if compiled and _modified_unix_s(compiled) > written_unix_s + _ASSEMBLING_S:
        return f"{os.path.basename(compiled)} was compiled again since"
    edited = (it for it in sources if _modified_unix_s(it) > written_unix_s)
    return next((f"{os.path.basename(it)} was edited since" for it in edited), None)


def is_same_size(recorded_instructions: int, instructions: int) -> bool:
    """clang records no options by default, but its record has each function's length."""
    slack = _COUNT_SLACK + _COUNT_SLACK_SHARE * instructions
    return abs(recorded_instructions - instructions) <= slack


def _modified_unix_s(path: str) -> float:
    try:
        return os.path.getmtime(path)
    except OSError:
        return 0.0
