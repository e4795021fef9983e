"""Picks the rows of measurements out of a log, and leaves its chatter and page clutter behind."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from profile_codelet.profiler.machine.logs.units import UNIT_PATTERN, role_of
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.storage.numerals import is_number
from profile_codelet.profiler.storage.table import Row, TextTable
from profile_codelet.profiler.storage.table_layout import Layout

# In order of preference: a decimal comma makes "4;43,5" split at the comma too.
_SEPARATORS = ("\t", ";", "|", ",", " ", ":")
_SAMPLED_LINES = 2000
_LONGEST_LINE = 1000
_QUANTITY = re.compile(rf"(.*\d)\s*({UNIT_PATTERN})", re.I)
_SPACED_UNIT = re.compile(rf"(?<=\d) +(?={UNIT_PATTERN}(?!\w))| +(?=[(\[])", re.I)


@dataclass(frozen=True)
class Measurements:
    """`units` holds what followed a number in its cell, by line and column."""

    table: TextTable
    units: dict[tuple[int, int], str]
    title: str
    """The words above the rows where they don't line up with the columns, else empty."""


def find_measurements(lines: Sequence[str], source: str) -> Measurements:
    numbered = [(n, line) for n, line in enumerate(lines, 1) if 0 < len(line) <= _LONGEST_LINE]
    sample = [line for _, line in numbered[:: len(numbered) // _SAMPLED_LINES | 1]]
    separator = max(_SEPARATORS, key=lambda each: _fitness(sample, each))
    if not _fitness(sample, separator)[0]:
        # One column of numbers, or none.
        separator = max(",\t;", key=lambda each: _usual_pattern(_split(sample, each))[1])
    rows = [Row(number, _cells(line, separator)) for number, line in numbered]
    pattern, _ = _usual_pattern([row.cells for row in rows])
    body = [row for row in rows if pattern and _pattern(row.cells) == pattern]
    if not body:
        raise UserError(
            f"{source} has no rows of measurements; give a working set and a latency on each "
            "line for a sweep, or an access number and a latency for a trace"
        )
    header, title = _heading(rows, body[0], pattern)
    units = {}
    for index, row in enumerate(body):
        cells = list(row.cells)
        for column in pattern:
            if quantity := _QUANTITY.fullmatch(cells[column]):
                cells[column], units[row.line, column] = quantity.groups()
        body[index] = Row(row.line, tuple(cells[: header.extent if header else None]))
    table = TextTable(source, Layout(separator, header, body))
    _note_damaged_rows(table, rows, pattern)
    return Measurements(table, units, title)


def _split(lines: Sequence[str], separator: str) -> list[tuple[str, ...]]:
    return [_cells(line, separator) for line in lines]


def _cells(line: str, separator: str) -> tuple[str, ...]:
    line = line.strip(" ").removeprefix("#")
    if separator == " ":
        cells = [cell.strip('":') for cell in _SPACED_UNIT.sub("", line).split()]
    elif '"' in line:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(separator)
    return tuple(cell.strip() for cell in cells)


def _is_quantity(cell: str) -> bool:
    if not cell or cell[0].isalpha():
        return False
    quantity = _QUANTITY.fullmatch(cell)
    return is_number(quantity[1] if quantity else cell)


def _pattern(cells: Sequence[str]) -> tuple[int, ...]:
    """The columns that hold numbers; none for a sentence that happens to have some."""
    numeric = tuple(column for column, cell in enumerate(cells) if _is_quantity(cell))
    return numeric if sum(map(bool, cells)) < 2 * len(numeric) + (len(numeric) > 1) else ()


def _usual_pattern(rows: Sequence[Sequence[str]]) -> tuple[tuple[int, ...], int]:
    """With its count. A web page's line numbers may outnumber the data, but stand alone."""
    counts = Counter(filter(None, map(_pattern, rows)))
    wide = [each for each in counts if len(each) > 1 and counts[each] > 2]
    pattern = max(wide or counts, key=counts.__getitem__, default=())
    return pattern, counts[pattern]


def _fitness(lines: Sequence[str], separator: str) -> tuple[int, bool]:
    rows = _split(lines, separator)
    pattern, count = _usual_pattern(rows)
    if len(pattern) < 2:
        return 0, False
    # "4 43,5" splits in two at the comma as well, if the space is taken to group thousands.
    cells = [row[column] for row in rows if _pattern(row) == pattern for column in pattern]
    return count, not any(re.search(r"\d \d", cell) for cell in cells)


def _heading(rows: Sequence[Row], first: Row, pattern: Sequence[int]) -> tuple[Row | None, str]:
    """The nearest row above the data that names a column, as a header or else as a title."""
    above = [row for row in reversed(rows) if row.line < first.line][:40]
    wordy = [row for row in above if not any(cell[:1].isdigit() for cell in row.cells)]
    for row in wordy:
        named = [role_of(row.cells[column]) for column in pattern if column < row.extent]
        fits = len(named) == len(pattern) and row.extent <= len(first.cells)
        if fits and set(named) - {None, "stride", "other"} and "=" not in "".join(row.cells):
            return row, ""
    titles = (" ".join(row.cells) for row in wordy if "latency" in map(role_of, row.cells))
    return None, next(titles, "")


def _note_damaged_rows(table: TextTable, rows: Sequence[Row], pattern: Sequence[int]) -> None:
    """A row among the data that has a number where the others do is not mere chatter."""
    first, last = table.rows[0].line, table.rows[-1].line
    damaged = [
        str(row.line)
        for row in rows
        if first - 1 <= row.line <= last + 1
        and (own := _pattern(row.cells)) != pattern
        and (len(own) > 1 or len(row.cells) == len(table.columns) > 1)
        and any(_is_quantity(row.cells[column]) for column in pattern if column < len(row.cells))
    ]
    if damaged:
        more = f" and {len(damaged) - 5} more" if len(damaged) > 5 else ""
        table.notes.append(
            f"Left out, as a number is missing or extra: line {', '.join(damaged[:5])}{more}."
        )
