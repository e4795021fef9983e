"""A result laid out once, for the terminal, Markdown, JSON, CSV and HTML to render.

All strings are plain text: each renderer does its own escaping. The types are named tuples,
since a dataclass takes several times as long to define and every command loads these.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from profile_codelet.profiler.model.text import printable

Cell = str | int | float | bool | None


class Paragraph(NamedTuple):
    text: str
    tone: Literal["plain", "quiet", "good", "warning"] = "plain"


class Verbatim(NamedTuple):
    """Lines that are neither wrapped nor restyled."""

    text: str

    @property
    def lines(self) -> list[str]:
        return [printable(line.expandtabs()) for line in self.text.split("\n")]


class Facts(NamedTuple):
    """Labelled values, one per line."""

    items: Sequence[tuple[str, str]]


class Column(NamedTuple):
    """`number_format` is a format specification for people's eyes; CSV is never rounded."""

    name: str
    number_format: str


class Table(NamedTuple):
    """A column without a format is just its name. A None cell is unknown, and stays empty."""

    columns: Sequence[str | Column]
    rows: Sequence[Sequence[Cell]]
    title: str = ""

    @classmethod
    def of(cls, records: Sequence[Mapping[str, Cell]]) -> "Table":
        """From one or more records with the same keys."""
        return cls(list(records[0]), [list(record.values()) for record in records])

    @property
    def names(self) -> list[str]:
        return [it if isinstance(it, str) else it.name for it in self.columns]

    @property
    def texts(self) -> list[list[str]]:
        """The rows as people see them."""
        formats = ["" if isinstance(it, str) else it.number_format for it in self.columns]
        return [[_text(*it) for it in zip(row, formats, strict=True)] for row in self.rows]

    def is_numeric(self, column: int) -> bool:
        return any(type(row[column]) in (int, float) for row in self.rows)


def _text(cell: Cell, number_format: str) -> str:
    if cell is None:
        return ""
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    return cell if isinstance(cell, str) else format(cell, number_format)


class PlotAxis(NamedTuple):
    """With `ticks`, only those positions are marked, with those labels."""

    label: str
    logarithmic: bool = False
    ticks: Sequence[tuple[float, str]] = ()


class Series(NamedTuple):
    label: str
    style: Literal["line", "points", "bars"]
    points: Sequence[tuple[float, float]]


class Plot(NamedTuple):
    """Drawn in the terminal and in HTML; Markdown leaves it out."""

    title: str
    x: PlotAxis
    y: PlotAxis
    series: Sequence[Series]


Block = Paragraph | Verbatim | Facts | Table | Plot


class Document(NamedTuple):
    """`blocks` are for people, `data` is the JSON export and `records` the CSV export."""

    title: str
    blocks: Sequence[Block]
    data: Mapping[str, object]
    records: Table
