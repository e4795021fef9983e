"""A result laid out once, for the terminal, Markdown, JSON, CSV and HTML to render.

All strings are plain text: each renderer does its own escaping.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

Cell = str | int | float | bool | None


@dataclass(frozen=True)
class Paragraph:
    text: str
    tone: Literal["plain", "quiet", "good", "warning"] = "plain"


@dataclass(frozen=True)
class Verbatim:
    """Lines that are neither wrapped nor restyled."""

    text: str


@dataclass(frozen=True)
class Facts:
    """Labelled values, one per line."""

    items: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Column:
    """`number_format` is a format specification for people's eyes; CSV is never rounded."""

    name: str
    number_format: str = ""

    def show(self, cell: Cell) -> str:
        if cell is None:
            return ""
        if isinstance(cell, bool):
            return "yes" if cell else "no"
        return cell if isinstance(cell, str) else format(cell, self.number_format)


@dataclass(frozen=True)
class Table:
    """A None cell is unknown, and stays empty."""

    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    title: str = ""

    def is_numeric(self, column: int) -> bool:
        return any(type(row[column]) in (int, float) for row in self.rows)


@dataclass(frozen=True)
class PlotAxis:
    """With `ticks`, only those positions are marked, with those labels."""

    label: str
    logarithmic: bool = False
    ticks: Sequence[tuple[float, str]] = ()


@dataclass(frozen=True)
class Series:
    label: str
    style: Literal["line", "points", "bars"]
    points: Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Plot:
    """Drawn in the terminal and in HTML; Markdown leaves it out."""

    title: str
    x: PlotAxis
    y: PlotAxis
    series: Sequence[Series]


Block = Paragraph | Verbatim | Facts | Table | Plot


@dataclass(frozen=True)
class Document:
    """`blocks` are for people, `data` is the JSON export and `records` the CSV export."""

    title: str
    blocks: Sequence[Block]
    data: Mapping[str, object]
    records: Table
