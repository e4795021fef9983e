"""Turns the records of one watched process into stacks."""

import re
import struct
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

from profile_codelet.profiler.model.python import NO_PYTHON, PythonPlace
from profile_codelet.profiler.runtimes.cpython.line_table import LineTable
from profile_codelet.profiler.runtimes.cpython.ownership import Ownership
from profile_codelet.profiler.runtimes.cpython.stack_tree import StackTree

# As in watcher.h.
IS_RUNNING, IS_RESTLESS, IS_AT_SAMPLE = 1, 2, 4
_CODE_RECORD = 1
_SNAPSHOT = struct.Struct("=IIqIIII")
_CODE = struct.Struct("=IIIiIIIII")
_STEP = struct.Struct("=II")

_LAST_CHARACTER = 0x10FFFF
_NOT_IN_PATHS = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")
_SHIM_FILE = "__init__"  # From 3.13 a frame of this name checks what a constructor returns.


class Snapshot(NamedTuple):
    """A thread's stack at one moment. `span_ns` is as in watcher.h."""

    time_ns: int
    stack: int
    flags: int
    span_ns: int


class _Code:
    def __init__(self, first: PythonPlace, table: bytes) -> None:
        self.first, self._table = first, table
        self.places: dict[int, int] = {}  # By instruction.

    @cached_property
    def lines(self) -> LineTable:
        return LineTable.decode(self._table, self.first.line)


class SnapshotDecoder:
    def __init__(self, tree: StackTree, ownership: Ownership) -> None:
        self._tree, self._ownership = tree, ownership
        self._codes: dict[int, _Code] = {}
        self._replaced: list[int] = []
        self._stacks: dict[int, list[int]] = {}  # By thread: the stack at each depth, from 0.

    def decode(self, records: bytes) -> Iterator[tuple[int, Snapshot]]:
        """Each snapshot with its thread's id."""
        at = 0
        while at < len(records):
            if records[at] == _CODE_RECORD:
                at = self._add_code(records, at)
                continue
            _, tid, time_ns, span_ns, flags, kept, new = _SNAPSHOT.unpack_from(records, at)
            start, at = at + _SNAPSHOT.size, at + _SNAPSHOT.size + new * _STEP.size
            stacks = self._stacks.setdefault(tid, [NO_PYTHON])
            del stacks[kept + 1 :]
            for code, position in _STEP.iter_unpack(records[start:at]):
                stacks.append(self._pushed(stacks[-1], self._codes[code], position))
            yield tid, Snapshot(time_ns, stacks[-1], flags, span_ns)
        while self._replaced:
            self._codes.pop(self._replaced.pop(), None)

    def _pushed(self, stack: int, code: _Code, position: int) -> int:
        instruction, first = position >> 1, code.first
        if (place := code.places.get(instruction)) is None:
            if first.file == _SHIM_FILE:
                return stack
            has_lines = first.role == "own" or self._tree.keeps_whole_stacks
            line = code.lines.line_at(instruction) if has_lines else first.line
            place = self._tree.place(PythonPlace(first.file, line, first.function, first.role))
            code.places[instruction] = place
        return self._tree.push(stack, place, bool(position & 1))

    def _add_code(self, records: bytes, at: int) -> int:
        _, number, replaced, first_line, file_width, name_width, *sizes = _CODE.unpack_from(
            records, at
        )
        ends = list(accumulate(sizes, initial=at + _CODE.size))
        file, name, table = (records[start:end] for start, end in pairwise(ends))
        path, function = _path(_text(file, file_width)), _text(name, name_width)
        role = self._ownership.role(path, function)
        path = path if path == _SHIM_FILE else self._ownership.path(path)
        self._codes[number] = _Code(PythonPlace(path, first_line, function, role), table)
        self._replaced.append(replaced)
        return ends[-1]


def _path(name: str) -> str:
    """A program may give its code any name, also one that no system call takes."""
    return _NOT_IN_PATHS.sub("\N{REPLACEMENT CHARACTER}", name)


def _text(data: bytes, width: int) -> str:
    """Python stores code points, which may be the surrogates that stand for a path's odd bytes."""
    if width == 1:
        return data.decode("latin-1")
    points = memoryview(data).cast("H" if width == 2 else "I")
    return "".join(chr(min(point, _LAST_CHARACTER)) for point in points)
