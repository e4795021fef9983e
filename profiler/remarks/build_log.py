"""Reads gcc's -fopt-info and clang's -Rpass lines, among whatever else a build printed."""

import re

from profile_codelet.profiler.remarks import clang_messages, gcc_attempts
from profile_codelet.profiler.remarks.decisions import Location, RemarksFile

_LINE = re.compile(r":(\d{1,9})(?::\d+)?: (optimized|missed|note|remark): +(.*)")
_CLANG_FLAG = re.compile(r" \[-Rpass(-missed|-analysis)?(=loop-vectorize)?\]\s*$")
_GCC_KINDS: dict[str, gcc_attempts.Kind] = {
    "optimized": "success",
    "missed": "failure",
    "note": "note",
}
_CLANG_KINDS = {None: "Passed", "-missed": "Missed", "-analysis": "Analysis"}
# What CI systems, docker and mail put before each line: times, steps and quotation marks.
_LINE_PREFIX = re.compile(r"^(\s*(\[[^\]]*\]|[\d:.TZ-]{8,}(?=\s)|#\d+ [\d.]+(?=\s)|\d*>))*\s*")


def read_build_log(text: str) -> RemarksFile:
    of_gcc: list[gcc_attempts.Message] = []
    of_clang: list[clang_messages.Message] = []
    for line in text.replace("\N{NO-BREAK SPACE}", " ").split("\n"):
        if not (found := _LINE.search(line)):
            continue
        number, kind, words = found.groups()
        location = Location(_LINE_PREFIX.sub("", line[: found.start()]), int(number))
        if kind != "remark":
            of_gcc.append(gcc_attempts.Message(_GCC_KINDS[kind], words.strip(), location))
        elif flag := _CLANG_FLAG.search(words):
            words = words[: flag.start()]
            if flag[2] or words.startswith("loop not vectorized"):
                of_clang.append(clang_messages.Message(_CLANG_KINDS[flag[1]], words, location))
        elif words.startswith("loop not vectorized: "):
            # From clang 15 on, a reason can go on in a second line, which then has the flag.
            of_clang.append(clang_messages.Message("Analysis", words, location))
    return RemarksFile(
        (*gcc_attempts.gcc_decisions(of_gcc), *clang_messages.clang_decisions(of_clang))
    )
