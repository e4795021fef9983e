"""Decodes `co_linetable`, whose format has stayed the same since 3.11."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

_ONE_LINE_FORMS = range(10, 13)
_NO_COLUMNS, _LONG_FORM = 13, 14
_LONGEST_NUMBER_BYTES = 6


class LineTable(NamedTuple):
    """`lines[i]` holds for the instructions before `ends[i]`."""

    ends: list[int]
    lines: list[int]

    @classmethod
    def decode(cls, table: bytes, first_line: int) -> "LineTable":
        """Instructions without a line, such as a loop's jump back, count with those before."""
        ends, lines = [0], [first_line]
        for count, step in _entries(table):
            if step:
                ends.append(ends[-1])
                lines.append(lines[-1] + step)
            ends[-1] += count
        return cls(ends, lines)

    def line_at(self, instruction: int) -> int:
        """A module's first instruction stands at line 0."""
        return max(1, self.lines[min(bisect_right(self.ends, instruction), len(self.lines) - 1)])


def _entries(table: bytes) -> Iterator[tuple[int, int]]:
    """The number of instructions and the change of line. Only an entry's first byte has bit 7."""
    for index, byte in enumerate(table):
        if byte & 0x80:
            form, step = byte >> 3 & 15, 0
            if form in _ONE_LINE_FORMS:
                step = form - _ONE_LINE_FORMS.start
            elif form in (_NO_COLUMNS, _LONG_FORM):
                step = _signed_number(table[index + 1 : index + 1 + _LONGEST_NUMBER_BYTES])
            yield (byte & 7) + 1, step


def _signed_number(data: bytes) -> int:
    value = 0
    for index, byte in enumerate(data):
        value |= (byte & 63) << 6 * index
        if not byte & 64:
            break
    return -(value >> 1) if value & 1 else value >> 1
