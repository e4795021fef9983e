"""Finds the separator, the header and the data rows of a table, alone in a file or within a log.

In a table every row below the header is data, so that a bad cell is reported. In a log the data
are the rows that have numbers in the same columns, and the lines between them are passed over.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, takewhile

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.storage.numerals import UNIT_PATTERN, is_number, split_unit

# In order of preference, for text that splits equally well by several.
_SEPARATORS = "\t;|, :"
_SAMPLED_TABLE_ROWS = 200
_SAMPLED_LOG_LINES = 2000
_LONGEST_LOG_LINE = 1000
_MOST_HEADING_ROWS = 40
_SEPARATOR_LINE = re.compile(r'\A"?sep=([^"\n])"?[,;\t]*$', re.I | re.M)
_RULE = re.compile(r":?[-=][-=+]*:?")
_SPACE_BEFORE_UNIT = re.compile(rf"(?<=\d) +(?={UNIT_PATTERN}(?!\w))| +(?=[(\[])", re.I)
# What a wrong separator leaves in a cell: "4 43" of "4 43,5", or "4," of "4, 43.5".
_MISCUT_NUMBER = re.compile(r"[\d.,]+( [\d.,]+)+|\d+,")
# Exports, ours among them, put an apostrophe before text that a spreadsheet would run.
_FORMULA_GUARD = re.compile(r"\A'(?=[=+@-])")
_END = "\0"

HeaderTest = Callable[[Sequence[str]], bool]


@dataclass(frozen=True)
class TextRow:
    line: int  # Counts from 1, as in an editor.
    cells: tuple[str, ...]  # Without spaces around them.
    units: tuple[str, ...]  # In a log: the unit that followed each cell's number, or "".
    is_comment: bool = False

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def extent(self) -> int:
        """The number of cells up to the last one that is not empty."""
        return max((index + 1 for index, cell in enumerate(self.cells) if cell), default=0)

    @cached_property
    def numeric_columns(self) -> tuple[int, ...]:
        return tuple(column for column, cell in enumerate(self.cells) if is_number(cell))

    @property
    def is_mostly_numbers(self) -> bool:
        """False for a sentence that happens to hold some. A single number must stand alone."""
        numbers = len(self.numeric_columns)
        return len(self.filled) <= 2 * numbers if numbers > 1 else len(self.filled) == numbers == 1


@dataclass(frozen=True)
class TableLayout:
    separator: str
    header: TextRow | None
    body: Sequence[TextRow]
    rows: Sequence[TextRow]  # All of them, the header and the body included.


def find_layout(text: str, source: str, is_header: HeaderTest, in_log: bool) -> TableLayout:
    """`is_header` is given a row's cells; in a log, only those that stand above numbers."""

    def fitness(separator: str) -> tuple[int, ...]:
        header, body = _arrange(_sample(lines, separator, in_log), is_header, in_log)
        # A log's header proves nothing, since it may be that of a summary beside the data.
        header = None if in_log else header
        fits = header is not None and header.extent >= _usual_extent(body) > 1
        return (
            header is not None and is_header(header.cells),
            fits,
            fits and separator not in " :",  # These also split cells of text.
            any(len(row.numeric_columns) > 1 for row in body),
            sum(bool(row.numeric_columns) for row in body),
            fits or not any(_MISCUT_NUMBER.fullmatch(cell) for row in body for cell in row.cells),
        )

    stated = _SEPARATOR_LINE.match(text)
    lines = text[stated.end() if stated else 0 :].split("\n")
    separator = stated[1] if stated else max(_SEPARATORS, key=fitness)
    try:
        rows = list(_split(lines, separator, in_log))
    except csv.Error as error:
        raise UserError(f"{source}, {error}") from error
    return TableLayout(separator, *_arrange(rows, is_header, in_log), rows)


def _sample(lines: Sequence[str], separator: str, in_log: bool) -> list[TextRow]:
    if in_log:
        # The data may be anywhere. An odd step meets both of two kinds of line that alternate.
        return list(_split(lines[:: len(lines) // _SAMPLED_LOG_LINES | 1], separator, in_log))
    rows: list[TextRow] = []
    with suppress(csv.Error):  # The rows before a fault still tell; the full reading reports it.
        rows.extend(islice(_split(lines, separator, in_log), _SAMPLED_TABLE_ROWS))
    return rows


def _split(lines: Sequence[str], separator: str, in_log: bool) -> Iterator[TextRow]:
    """Leaves out empty rows and rules."""
    for line, raw in (_log_cells if in_log else _table_cells)(lines, separator):
        cells = [_FORMULA_GUARD.sub("", cell.strip()) for cell in raw]
        if all(_RULE.fullmatch(cell) for cell in cells if cell):
            continue
        is_comment = cells[0].startswith("#") and not any(cells[1:])
        if separator == " " and cells[0] == "#":
            is_comment, cells = True, cells[1:]  # NumPy and gnuplot write headers so.
        if in_log:
            numbers, units = zip(*map(split_unit, cells or [""]), strict=True)
            yield TextRow(line, numbers, units, is_comment)
        else:
            yield TextRow(line, tuple(cells), (), is_comment)


def _table_cells(lines: Sequence[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """A quoted cell may hold line breaks, so an open quote swallows the rest, and `_END`."""
    ended = (f"{each}\n" for each in (*lines, _END))
    if separator == " ":
        ended = (each.replace("\t", " ") for each in ended)
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if reader.line_num > len(lines):
                break
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"line {line}: a cell is too long; look for an open quote") from error
    if line <= len(lines):
        raise csv.Error(f"line {line}: a quote is opened and never closed; close or remove it")


def _log_cells(lines: Sequence[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each line stands alone, since quotes in a log need not be closed."""
    for number, line in enumerate(lines, 1):
        if len(line) > _LONGEST_LOG_LINE:
            continue
        if separator == " ":
            yield number, [cell.strip('":') for cell in _SPACE_BEFORE_UNIT.sub("", line).split()]
        else:
            yield number, next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _arrange(
    rows: Sequence[TextRow], is_header: HeaderTest, in_log: bool
) -> tuple[TextRow | None, list[TextRow]]:
    """The header and the data."""
    body = [row for row in rows if not row.is_comment]
    if not in_log:
        top = rows[:_SAMPLED_TABLE_ROWS]
        header = next((row for row in top if is_header(row.cells)), None) or _likely_header(top)
    elif body := _measurements(body):
        columns, width = body[0].numeric_columns, len(body[0].cells)
        lined_up = (row for row in words_above(rows, body[0]) if columns[-1] < row.extent <= width)
        header = next((row for row in lined_up if is_header([row.cells[c] for c in columns])), None)
    else:
        header = None
    if header:
        body = [row for row in body if row.line > header.line and row.cells != header.cells]
    return header, body


def _measurements(rows: Sequence[TextRow]) -> list[TextRow]:
    counts = Counter(row.numeric_columns for row in rows if row.is_mostly_numbers)
    # A web page's line numbers may outnumber the data, but stand alone.
    wide = [each for each in counts if len(each) > 1 and counts[each] > 2]
    columns = max(wide or counts, key=counts.__getitem__, default=())
    return [row for row in rows if row.numeric_columns == columns and row.is_mostly_numbers]


def words_above(rows: Sequence[TextRow], first: TextRow) -> list[TextRow]:
    """The rows that may be a header or a title of `first`, nearest first."""
    above = [row for row in reversed(rows) if row.line < first.line][:_MOST_HEADING_ROWS]
    return [row for row in above if not any(cell[:1].isdigit() for cell in row.cells)]


def _likely_header(rows: Sequence[TextRow]) -> TextRow | None:
    """The fullest row of words above the data. Titles and rows of group names are sparser."""
    width = _usual_extent([row for row in rows if not row.is_comment])
    above = takewhile(lambda r: r.is_comment or not r.numeric_columns or r.extent < width, rows)
    candidates = [
        row
        for row in above
        if not row.numeric_columns
        and (len(row.filled) > 1 or (row.extent >= width and not row.is_comment))
    ]
    return max(candidates, key=lambda r: (r.extent == width, len(set(r.filled))), default=None)


def _usual_extent(rows: Sequence[TextRow]) -> int:
    counts = Counter(row.extent for row in rows)
    return max(counts, key=lambda extent: (counts[extent] * extent, extent), default=0)
