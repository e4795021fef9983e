"""Reads a user's table: CSV and its relatives, from people, spreadsheets and tools' logs."""

import math
import unicodedata
from collections.abc import Sequence
from functools import cached_property

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.storage.numerals import DecimalMark, decimal_mark_of, readings
from profile_codelet.profiler.storage.table_layout import HeaderTest, TextRow, find_layout
from profile_codelet.profiler.storage.text import MEBIBYTE

LIMIT_BYTES = 16 * MEBIBYTE

_NO_VALUE = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"}
_SUMMARY_NAMES = {"total", "totals", "grandtotal", "sum", "mean", "average"}
_QUOTED_CHARACTERS = 40


def name_key(name: str) -> str:
    """Equal for names that differ only in letter case, spaces and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def has_columns(*columns: Sequence[str]) -> HeaderTest:
    """A test for a header with all these columns. Each is given as the names that it may go by."""
    wanted = [set(map(name_key, names)) for names in columns]
    return lambda cells: bool(wanted) and all(keys & set(map(name_key, cells)) for keys in wanted)


class TextTable:
    """Rows of text, each with one cell for each of `columns`. A column may have no name.

    `notes` tell what was assumed or left out, and grow as numbers are read: show them last.
    """

    def __init__(self, text: str, source: str, is_header: HeaderTest, in_log: bool = False) -> None:
        """`source` names the file in messages. Only a log may lack a header or rows."""
        layout = find_layout(text, source, is_header, in_log)
        header, body = layout.header, layout.body
        self.source = source
        self.notes: list[str] = []
        self.has_header = header is not None
        self.all_rows = layout.rows  # As split, with those that are not data.
        self._separator = layout.separator
        self._marks: dict[int, DecimalMark | None] = {}
        if not in_log:
            self._check_shape(header, body)
        width = max((row.extent for row in ([header] if header else body)), default=0)
        self.columns = _padded(header.cells if header else (), width)
        self.rows = [
            TextRow(row.line, _padded(row.cells, width), _padded(row.units, width)) for row in body
        ]
        if len(self.rows) > 2 and self._is_summary(self.rows[-1], self.rows[:-1]):
            line = self.rows.pop().line
            self.notes.append(f"Line {line} sums up the rows above it and was left out.")

    def find(self, *names: str) -> int | None:
        """The column called by the first of `names` that the table has."""
        for name in names:
            found = [index for index, column in enumerate(self.columns) if column == name]
            if not found and (key := name_key(name)):
                found = [i for i, column in enumerate(self.columns) if name_key(column) == key]
            if len(found) > 1:
                raise UserError(
                    f"{self.source}: columns {found[0] + 1} and {found[1] + 1} are both called "
                    f"{name!r}; rename or remove one"
                )
            if found:
                return found[0]
        return None

    def require(self, *names: str) -> int:
        column = self.find(*names)
        if column is None:
            present = ", ".join(_quoted(name) for name in self.columns[:40] if name)
            remedy = f"its columns are {present}" if present else "add a row of column names"
            raise UserError(f"{self.source} has no column {names[0]!r}; {remedy}")
        return column

    def number(self, row: TextRow, column: int) -> float:
        """A finite number. Anything else is a UserError that names line and column."""
        text = row.cells[column]
        found = readings(text)
        if not found:
            problem = f"{_quoted(text)} is not a number" if text else "the cell is empty"
            raise self.error(row, column, f"{problem}; write a plain number or remove the row")
        value = next(iter(found.values()))
        if len(set(found.values())) > 1:
            value = found[self._decimal_mark(row, column)]
        if not math.isfinite(value):
            raise self.error(row, column, f"{_quoted(text)} is too large; use a larger unit")
        return value

    def optional_number(self, row: TextRow, column: int) -> float | None:
        """None for a cell that is empty or says that there is no value, such as n/a."""
        return None if self.is_blank(row, column) else self.number(row, column)

    def is_blank(self, row: TextRow, column: int) -> bool:
        return row.cells[column].casefold() in _NO_VALUE

    def error(self, row: TextRow, column: int, problem: str) -> UserError:
        name = f" ({self.columns[column]})" if self.columns[column] else ""
        return UserError(f"{self.source}, line {row.line}, column {column + 1}{name}: {problem}")

    def _decimal_mark(self, row: TextRow, column: int) -> DecimalMark:
        """For a cell such as 1,234: what its column shows, or the table, or the separator."""
        if column not in self._marks:
            self._marks[column] = (
                decimal_mark_of(each.cells[column] for each in self.rows)
                or self._mark_of_all_cells
                or self._customary_mark(column)
            )
        if mark := self._marks[column]:
            return mark
        text = row.cells[column]
        low, high = sorted(readings(text).values(), key=abs)
        raise self.error(
            row,
            column,
            f"{_quoted(text)} may be {low:g} or {high:g}; save the numbers without thousands "
            "separators, and with other than three decimals",
        )

    @cached_property
    def _mark_of_all_cells(self) -> DecimalMark | None:
        return decimal_mark_of(cell for row in self.rows for cell in row.cells)

    def _customary_mark(self, column: int) -> DecimalMark | None:
        numbers = "".join(row.cells[column] for row in self.rows if readings(row.cells[column]))
        if self._separator != ";":
            return None if "," in numbers else "."
        if "." in numbers:
            return None
        note = "Commas were read as decimal commas, as is usual between semicolons."
        if note not in self.notes:
            self.notes.append(note)
        return ","

    def _check_shape(self, header: TextRow | None, body: Sequence[TextRow]) -> None:
        if not body:
            raise UserError(f"{self.source} has no rows of data; give a table with one row or more")
        if not header:
            raise UserError(f"{self.source} has no row of column names; add one above the numbers")
        for row in body:
            if len(row.cells) > len(header.cells) and row.extent > header.extent:
                raise UserError(
                    f"{self.source}, line {row.line}, column {row.extent}: the row has more cells "
                    f"than the {header.extent} named on line {header.line}; put quotes around "
                    f"any cell that contains {self._separator!r}"
                )

    def _is_summary(self, last: TextRow, above: Sequence[TextRow]) -> bool:
        """A row may be called "sum" and still be data, so its numbers must bear the name out."""
        if not any(name_key(cell) in _SUMMARY_NAMES for cell in last.cells):
            return False
        for column in last.numeric_columns:
            values = [self.number(row, column) for row in above if readings(row.cells[column])]
            stated, total = self.number(last, column), sum(values)
            expected = (total, total / max(len(values), 1))
            if not any(math.isclose(stated, each, rel_tol=1e-3) for each in expected):
                return False
        return bool(last.numeric_columns)


def _padded(cells: tuple[str, ...], width: int) -> tuple[str, ...]:
    return cells[:width] + ("",) * (width - len(cells))


def _quoted(text: str) -> str:
    return repr(text if len(text) <= _QUOTED_CHARACTERS else text[:_QUOTED_CHARACTERS] + "…")
