"""What a unit's recorded compiler and options say about its remarks."""

import re

from profile_codelet.profiler.remarks.decisions import Compiler

_RECORD_FLAG = "-fsave-optimization-record"
_FIRST_GCC_WITH_RECORDS = 9
_GCC = re.compile(r"GNU (?:C|Fortran|GIMPLE|Objective-C)\S* (\d+)\.")
_OUTPUT = re.compile(r" -f(?:opt-info[\w-]*|optimization-record-file)=(.+?)(?= -|$)")


def remarks_flag(producer: str | None) -> str | None:
    """The flag that makes this compiler write remarks where they are found, if it has one."""
    gcc = _GCC.match(producer or "")
    if gcc and int(gcc[1]) < _FIRST_GCC_WITH_RECORDS:
        return None
    return _RECORD_FLAG if compiler_of(producer) else None


def compiler_of(producer: str | None) -> Compiler | None:
    if _GCC.match(producer or ""):
        return "gcc"
    # rustc calls itself `clang LLVM (rustc version …)`.
    return "clang" if "clang version" in (producer or "") else None


def may_have_written_record(producer: str) -> bool:
    return not _has_options(producer) or "optimization-record" in producer


def may_have_written_log(producer: str) -> bool:
    return not _has_options(producer) or " -fopt-info" in producer or " -Rpass" in producer


def named_outputs(producer: str) -> list[str]:
    """Options are joined by spaces, so a name may or may not go on after one."""
    names = (name for found in _OUTPUT.findall(producer) for name in (found, found.split()[0]))
    return list(dict.fromkeys(names))


def _has_options(producer: str) -> bool:
    """gcc records them by default, and clang with -grecord-command-line."""
    return " -g" in producer
