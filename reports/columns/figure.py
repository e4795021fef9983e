"""What an entry of the registry can say about a figure."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from profile_codelet.profiler.model.comparison import Change
from profile_codelet.profiler.model.profile import Profile, Row, RowRun, Run
from profile_codelet.profiler.model.work import Work
from profile_codelet.reports.view import Outline

FigureKind = Literal["number", "count", "bar", "text", "change"]
"""A `bar` is a percentage, which the HTML page also draws."""
Formatter = str | Callable[[Any], str]
"""A format specification such as `.1f`, or a function from the value to its text."""

FORMAT_BY_KIND: dict[FigureKind, str] = {"number": ".2f", "bar": ".2f", "count": ".0f"}
NEVER_DROPPED = 0
MAIN_TABLE = ""
LEAST_UNCOUNTED_PCT = 0.5  # Less is lost in the rounding of a rate.


class RowInRun(NamedTuple):
    """What a figure is read from."""

    profile: Profile
    row: Row
    run_index: int
    figures: RowRun | None  # None where the run lacks the row, and on a callee's line.
    change: Change | None
    call_pct: float | None = None  # On a callee's line: the time that this caller causes.

    @property
    def run(self) -> Run:
        return self.profile.runs[self.run_index]

    @property
    def work(self) -> Work | None:
        return self.figures.work if self.figures else None

    @property
    def is_partial(self) -> bool:
        """Whether its FLOPs or bytes are known but for some of the code inside it."""
        work = self.work
        if not work or (work.flops is None and work.bytes is None):
            return False
        return work.uncounted_pct >= LEAST_UNCOUNTED_PCT


def row_in_runs(
    profile: Profile, row: Row, call_pct: list[float | None] | None = None
) -> list[RowInRun]:
    """With `call_pct`, for the line of a callee beneath its caller."""
    runs = range(len(profile.runs))
    if call_pct:
        return [RowInRun(profile, row, i, None, None, call_pct[i]) for i in runs]
    changes = row.changes or (None,) * len(row.runs)
    return [RowInRun(profile, row, i, row.runs[i], changes[i]) for i in runs]


class InTerminal(NamedTuple):
    # In place of the figure's title; a pair gives both lines of the header.
    title: str | tuple[str, str] | None = None
    # A narrow terminal drops the highest ranks first, and before them the columns without one.
    drop_rank: int | Callable[[Outline], int] | None = None
    text: Formatter | None = None
    style: str = ""


class InMarkdown(NamedTuple):
    # Figures that name the same table share it, beneath the tree.
    table: str = "More figures"
    title: str | None = None
    text: Formatter | None = None
    lists_callees: bool = False


class InWorkTable(NamedTuple):
    """A column of the table of the hot loops' work, which stands beneath the tree."""

    # The terminal's two lines of header; by default, the figure's title.
    title: tuple[str, str] | None = None
    drop_rank: int = NEVER_DROPPED  # As in the tree.
    # Every loop with work should have it, so the lack of it shows as `?` and not as a blank.
    is_expected: bool = False
    style: str = ""
    abbreviations: Mapping[str, str] = MappingProxyType({})  # Of cells, in the terminal.


class RowFigure(NamedTuple):
    """By default a figure shows in every format. None or False leaves it out of one."""

    # The field of RowRun and of the exports. `work.trips` is a field of the object `work`.
    name: str
    title: str = ""
    unit: str = ""
    meaning: str = ""
    kind: FigureKind = "number"
    text: Formatter | None = None
    # The value is a mapping. JSON keeps it whole; the other formats have a column for each key.
    keyed: bool = False
    # For a value that is not simply the field. None is unknown.
    read: Callable[[RowInRun], Any] | None = None
    # Whether people see it; by default, if any row has a value. The exports always have it.
    shown: Callable[[Outline], bool] | None = None
    # It compares a run with run_0, which has no column for it.
    against_first_run: bool = False
    # From left to right in the terminal and in HTML. Ties keep the registry's order.
    position: int = 50
    terminal: InTerminal | None = InTerminal()
    terminal_compared: InTerminal | None = InTerminal()
    markdown: InMarkdown | None = InMarkdown()
    # In a comparison: a column for `each` run, `none`, or `one` that all runs share.
    html: Literal["each", "none", "one"] | None = "each"
    work_table: InWorkTable | None = None
    # It leaves out inner loops that could not be counted, and then reads `≥`.
    sums_inner_loops: bool = False
    json: bool = True
    # A function makes one cell of a value that has parts.
    csv: bool | Callable[[Any], str] = True

    @property
    def path(self) -> list[str]:
        return self.name.split(".")

    def value(self, at: RowInRun) -> Any:
        if self.read:
            return self.read(at)
        value: Any = at.figures
        for field in self.path:
            if value is None:
                break
            value = getattr(value, field)
        return value

    def show(self, value: Any, formatter: Formatter | None = None) -> str:
        if value is None:
            return ""
        formatter = formatter or self.text or FORMAT_BY_KIND.get(self.kind, "")
        return format(value, formatter) if isinstance(formatter, str) else formatter(value)

    def shown_at(self, at: RowInRun) -> str:
        text = self.show(self.value(at))
        return f"≥{text}" if text and self.sums_inner_loops and at.is_partial else text

    def has_column_in(self, run: int) -> bool:
        return run > 0 or not self.against_first_run
