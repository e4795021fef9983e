"""`/tmp/perf-PID.map`: a line for each function, with its start and size in hexadecimal."""

import codecs
import re

from profile_codelet.profiler.runtimes.jit.entries import Entries, Entry, name_of

_LINE = re.compile(rb"\s*(?:0x)?([\da-f]{1,16})\s+(?:0x)?([\da-f]{1,16})\s+(\S.*)", re.IGNORECASE)
_LONGEST_LINE_BYTES = 1 << 20
_MOST_BAD_LINES = 100_000


class PerfMap:
    """A line counts once it has its end, or once nothing more will be written."""

    def __init__(self) -> None:
        self.entries = Entries()
        self._unfinished = b""
        self._bad_lines = 0

    def take(self, data: bytes, now_ns: int) -> int:
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if len(data) - end > _LONGEST_LINE_BYTES:
            end = len(data)
        self._unfinished = data[end:]
        for line in data[:end].removeprefix(codecs.BOM_UTF8).splitlines():
            if self.entries.is_full or self._bad_lines > _MOST_BAD_LINES:
                break
            self._add(line, now_ns)
        return end

    def finish(self, now_ns: int) -> None:
        self._add(self._unfinished, now_ns)
        self._unfinished = b""

    def _add(self, line: bytes, now_ns: int) -> None:
        if found := _LINE.match(line):
            start = int(found[1], 16)
            self.entries.add(Entry(start, start + int(found[2], 16), name_of(found[3]), now_ns))
        elif line.strip():
            self._bad_lines += 1
            self.entries.damage = "has lines that do not read START SIZE NAME"
