"""Finds the separator, the header and the data rows in the text of a table."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.storage.numerals import is_number

# In order of preference, for text that splits equally well by several.
_SEPARATORS = ("\t", ";", ",", "|", " ")
_SAMPLED_ROWS = 200
_SEPARATOR_LINE = re.compile(r'\A"?sep=(.)"?[,;\t]*$', re.I | re.M)
_RULE = re.compile(r":?[-=]{2,}[-=+]*:?")
# Exports, ours among them, put an apostrophe before text that a spreadsheet would run.
_FORMULA_GUARD = re.compile(r"\A'(?=[=+@-])")
_END = "\0"

HeaderTest = Callable[[Sequence[str]], bool]


@dataclass(frozen=True)
class Row:
    """`line` counts from 1, as in an editor. Cells have no spaces around them."""

    line: int
    cells: tuple[str, ...]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def extent(self) -> int:
        """The number of cells up to the last one that is not empty."""
        return max((index + 1 for index, cell in enumerate(self.cells) if cell), default=0)


@dataclass(frozen=True)
class Layout:
    separator: str
    header: Row | None
    body: Sequence[Row]


def find_layout(text: str, source: str, is_header: HeaderTest) -> Layout:
    """A row that passes `is_header` is the header; failing that, the row most like one."""
    if stated := _SEPARATOR_LINE.match(text):
        separator, text = stated[1], text[stated.end() :]
    else:
        separator = max(_SEPARATORS, key=lambda each: _fitness(text, each, is_header))
    try:
        rows = list(_split(text, separator))
    except csv.Error as error:
        raise UserError(f"{source}, {error}") from error
    return _arrange(rows, separator, is_header)


def _split(text: str, separator: str) -> Iterator[Row]:
    if separator == " ":
        text = text.replace("\t", " ")
    # An open quote swallows the rest of the file, and with it this last line.
    lines = io.StringIO(f"{text}\n{_END}")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if cells == [_END]:
                return
            if cells and cells[-1].endswith(_END):
                break
            row = Row(line, tuple(_FORMULA_GUARD.sub("", cell.strip()) for cell in cells))
            if row.cells[:1] == ("#",) and separator == " ":
                row = Row(line, row.cells[1:])
            if not _is_decoration(row):
                yield row
            line = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"line {line}: a cell is too long; look for an open quote") from error
    raise csv.Error(f"line {line}: a quote is opened and never closed; close or remove it")


def _is_decoration(row: Row) -> bool:
    filled = row.filled
    is_comment = len(filled) == 1 and row.cells[0].startswith("#")
    return is_comment or all(_RULE.fullmatch(cell) for cell in filled)


def _arrange(rows: Sequence[Row], separator: str, is_header: HeaderTest) -> Layout:
    sample = rows[:_SAMPLED_ROWS]
    header = next((row for row in sample if is_header(row.cells)), None) or _likely_header(sample)
    if header:
        body = [row for row in rows if row.line > header.line and row.cells != header.cells]
        return Layout(separator, header, body)
    width = _usual_extent(sample)
    first = next((index for index, row in enumerate(rows) if row.extent == width), 0)
    return Layout(separator, None, rows[first:])


def _likely_header(rows: Sequence[Row]) -> Row | None:
    """The fullest row of words above the data. Titles and rows of group names are sparser."""
    width = _usual_extent(rows)
    candidates = []
    for row in rows:
        if any(map(is_number, row.cells)):
            if row.extent >= width:
                break
        elif row.extent >= width or len(row.filled) >= 2:
            candidates.append(row)
    return max(
        candidates,
        key=lambda row: (row.extent == width, len(set(row.filled))),
        default=None,
    )


def _usual_extent(rows: Sequence[Row]) -> int:
    counts = Counter(row.extent for row in rows)
    return max(counts, key=lambda extent: (counts[extent] * extent, extent), default=0)


def _fitness(text: str, separator: str, is_header: HeaderTest) -> tuple[bool, bool, int, int]:
    """Greater for a separator that gives the expected header, even rows and more numbers."""
    rows: list[Row] = []
    try:
        for row in islice(_split(text, separator), _SAMPLED_ROWS):
            rows.append(row)
    except csv.Error:
        pass  # The rows before the fault still tell; reading the whole file will report it.
    layout = _arrange(rows, separator, is_header)
    width = _usual_extent(layout.body or rows)
    numbers = sum(is_number(cell) for row in layout.body for cell in row.cells)
    if layout.header is None:
        return False, width > 1 and numbers > 0, 0, numbers
    fits = layout.header.extent >= width > 1
    # Spaces also split a tabbed header, and then find numbers inside cells of text.
    rank = 0 if not fits else 1 if separator == " " else 2
    return is_header(layout.header.cells), width > 1 and (numbers > 0 or fits), rank, numbers
