"""`jit-PID.dump`, as tools/perf/Documentation/jitdump-specification.txt in Linux describes it."""

import os
import re
import struct
import time
from collections.abc import Iterator
from dataclasses import replace

from profile_codelet.profiler.objfile.elf_writer import CodeLine
from profile_codelet.profiler.objfile.errors import DAMAGE
from profile_codelet.profiler.runtimes.jit.entries import (
    LARGEST_FUNCTION_BYTES,
    LONGEST_NAME,
    Entries,
    Entry,
    name_of,
)

_MAGIC = 0x4A695444
_HEADER = struct.Struct("<I4xI8xI8xQ")  # Magic, size, pid, flags.
_RECORD = struct.Struct("<IIQ")  # Kind, size, time.
_LOAD, _MOVE, _LINES = range(3)
_LOAD_FIELDS = struct.Struct("<16xQQQ")  # Address, size, number.
_MOVE_FIELDS = struct.Struct("<24xQ8xQ")  # New address, number.
_LINE_FIELDS = struct.Struct("<Qi4x")
_HAS_OWN_CLOCK = 1
_SAME_FILE = b"\xff"
_SCRIPT_IN_NAME = re.compile(rb"\w+:\S* (.+):\d+:\d+")
_FREED_BYTES = 16
_LARGEST_RECORD_BYTES = 2 * LARGEST_FUNCTION_BYTES


class Jitdump:
    """`pid` is the writer's as it knows itself. Lines' offsets are as it gives them.

    A record's time before `started_ns`, or in the future, is on another clock than ours.
    """

    def __init__(self, pid: int, started_ns: float = 0) -> None:
        self.entries = Entries()
        self._pid, self._started_ns = pid, started_ns
        self._flags: int | None = None
        self._is_lost = False
        self._lines = b""  # The record for the next function.
        self._by_number: dict[int, Entry] = {}

    def take(self, data: bytes, now_ns: int) -> int:
        position = self._take_header(data) if self._flags is None else 0
        while self._flags is not None and position + _RECORD.size <= len(data):
            kind, size, time_ns = _RECORD.unpack_from(data, position)
            if not _RECORD.size <= size <= _LARGEST_RECORD_BYTES:
                self._give_up("is damaged")
            if self._is_lost or self.entries.is_full or position + size > len(data):
                break
            body = data[position + _RECORD.size : position + size]
            is_timed = self._started_ns <= time_ns <= time.monotonic_ns()
            is_timed &= not self._flags & _HAS_OWN_CLOCK
            try:
                self._take_record(kind, body, time_ns if is_timed else now_ns, is_timed)
            except DAMAGE:
                self.entries.damage = "is damaged"
            position += size
        return len(data) if self._is_lost else position

    def _take_header(self, data: bytes) -> int:
        if len(data) < _HEADER.size or self._is_lost:
            return 0
        magic, size, pid, flags = _HEADER.unpack_from(data)
        if magic != _MAGIC or not _HEADER.size <= size <= len(data):
            self._give_up("is no jitdump file")
        elif pid != self._pid:
            self._give_up(f"is that of process {pid}")
        else:
            self._flags = flags
        return int(size)

    def _give_up(self, damage: str) -> None:
        self.entries.damage, self._is_lost = damage, True

    def _take_record(self, kind: int, body: bytes, known_ns: int, is_timed: bool) -> None:
        if kind == _LINES:
            self._lines = body
        elif kind == _LOAD:
            start, size, number = _LOAD_FIELDS.unpack_from(body)
            name_end = body.index(b"\0", _LOAD_FIELDS.size)
            code = body[name_end + 1 : name_end + 1 + size]
            if len(code) < size:
                raise ValueError("a record ends too early")
            name = body[_LOAD_FIELDS.size : name_end]
            lines = self._take_lines(start, name)
            entry = Entry(start, start + size, name_of(name), known_ns, code, lines, None, is_timed)
            self._add(number, entry)
        elif kind == _MOVE:
            start, number = _MOVE_FIELDS.unpack_from(body)
            old = self._by_number[number]
            end = start + old.end - old.start
            moved = replace(old, start=start, end=end, known_ns=known_ns, is_timed=is_timed)
            self._add(number, moved)

    def _take_lines(self, start: int, function_name: bytes) -> list[CodeLine]:
        body, self._lines = self._lines, b""
        try:
            script = _SCRIPT_IN_NAME.fullmatch(function_name[:LONGEST_NAME])
            return list(_read_lines(body, start, script[1] if script else b"")) if body else []
        except DAMAGE:
            self.entries.damage = "is damaged"
            return []

    def _add(self, number: int, entry: Entry) -> None:
        self._by_number[number] = entry
        self.entries.add(entry)


def is_file_name(text: str) -> bool:
    """And no rubbish from a runtime's freed memory."""
    return text.isprintable() or os.path.exists(text)


def _read_lines(body: bytes, start: int, script: bytes) -> Iterator[CodeLine]:
    """V8 may write the name of its `script` from freed memory, with rubbish at its start."""
    described, count = struct.unpack_from("<QQ", body)
    position, stored, file = 16, b"", ""
    is_all_script = 0 <= len(body) - position - count * (_LINE_FIELDS.size + len(script) + 1) < 8
    for _ in range(count if described == start else 0):
        address, line = _LINE_FIELDS.unpack_from(body, position)
        position += _LINE_FIELDS.size
        name = body[position : position + len(script)]
        if script and is_all_script and name[_FREED_BYTES:] == script[_FREED_BYTES:]:
            name = script
        else:
            name = body[position : body.index(b"\0", position)]
        if name not in (stored, _SAME_FILE):
            stored, file = name, os.fsdecode(name[:LONGEST_NAME]).removeprefix("file://")
        if is_file_name(file):
            yield CodeLine(address - start, file, max(0, line))
        position += len(name) + 1
