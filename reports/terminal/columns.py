"""The columns of the tree, and how much each is worth when the terminal is narrow."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from profile_codelet.profiler.model.profile import Row, RowRun
from profile_codelet.reports.sections.comparison import change_text, is_scaling
from profile_codelet.reports.text import format_seconds
from profile_codelet.reports.view import Outline, share_with_calls_pct, short_module

BAR_CELLS = 8
EIGHTHS = " ▏▎▍▌▋▊▉"
ALWAYS = 0
MODULE_TITLE = ("", "Module")


class TreeLine(NamedTuple):
    """A row of the tree; with `call_pct`, one that is shown beneath the row that calls it."""

    guide: str
    row: Row
    call_pct: list[float | None] | None = None


@dataclass(frozen=True)
class TreeColumn:
    """The title has two lines. The column with the highest `rank` is the first to be dropped."""

    title: tuple[str, str]
    rank: int
    text: Callable[[TreeLine], str]
    numeric: bool = True
    style: str = ""


def tree_columns(outline: Outline) -> list[TreeColumn]:
    runs = range(len(outline.profile.runs))
    if len(runs) == 1:
        return _single_run_columns(outline)
    return [column for run in runs for column in _compared_columns(outline, run)]


def _single_run_columns(outline: Outline) -> list[TreeColumn]:
    threaded = outline.is_threaded
    columns = [
        TreeColumn(MODULE_TITLE, 6, _module, numeric=False, style="dim"),
        TreeColumn(("", ""), ALWAYS, lambda line: _bar(_bar_pct(line)), False, "cyan"),
        _figure(("Incl.", "%"), 0, ALWAYS, lambda it: it.inclusive_pct),
        _figure(("Cover.", "%"), 0, ALWAYS, lambda it: it.coverage_pct),
        _figure(("±", "95%"), 0, 8, _half_interval, "{:.1f}", "dim"),
    ]
    if outline.has_calls:
        columns.append(TreeColumn(("+Calls", "%"), ALWAYS, lambda line: _with_calls(line, 0)))
    if threaded:
        columns.append(_figure(("Elaps.", "%"), 0, ALWAYS, lambda it: it.elapsed_pct, "{:.1f}"))
    columns += [
        _figure(("Max", "s"), 0, 2, lambda it: it.max_time_s),
        _figure(("Wall", "s"), 0, 7, lambda it: it.wall_time_s),
        _figure(("", "Thr"), 0, 1 if threaded else 4, lambda it: it.threads, "{}"),
        _figure(("", "Dev."), 0, 3 if threaded else 5, lambda it: it.deviation_pct),
    ]
    if threaded:
        columns.append(_figure(("", "Imb."), 0, 4, lambda it: it.imbalance))
    return [*columns, TreeColumn(("", "Category"), 9, _category, numeric=False)]


def _compared_columns(outline: Outline, index: int) -> list[TreeColumn]:
    run = outline.profile.runs[index]
    seconds_per_pct = run.cpu_s / 100 / sum(run.trace.rounds_by_repeat)

    def time(line: TreeLine) -> str:
        figures = None if line.call_pct else line.row.runs[index]
        return format_seconds(figures.inclusive_pct * seconds_per_pct) if figures else ""

    def change(line: TreeLine) -> str:
        changes = () if line.call_pct else line.row.changes
        return change_text(changes[index]) if changes else ""

    scaling = is_scaling(outline.profile)
    columns = [
        _figure((run.name, "Cov. %"), index, 2 if scaling else 1, lambda it: it.coverage_pct),
        _figure(("±", "95%"), index, 4, _half_interval, "{:.1f}", "dim"),
        TreeColumn((run.name, "Incl."), 3 if scaling else ALWAYS, time),
    ]
    if outline.has_calls:
        columns.append(TreeColumn((run.name, "+Calls"), 1, lambda line: _with_calls(line, index)))
    if outline.is_threaded:
        columns.append(
            _figure((run.name, "Elap. %"), index, 5, lambda it: it.elapsed_pct, "{:.1f}")
        )
    if scaling:
        efficiency = _figure(
            (run.name, "Eff. %"), index, ALWAYS, lambda it: it.efficiency_pct, "{:.0f}"
        )
        return [*columns, efficiency]
    return [*columns, TreeColumn((run.name, "Change"), ALWAYS, change)] if index else columns


def _figure(
    title: tuple[str, str],
    run: int,
    rank: int,
    pick: Callable[[RowRun], float | None],
    pattern: str = "{:.2f}",
    style: str = "",
) -> TreeColumn:
    def text(line: TreeLine) -> str:
        figures = None if line.call_pct else line.row.runs[run]
        value = pick(figures) if figures else None
        return "" if value is None else pattern.format(value)

    return TreeColumn(title, rank, text, style=style)


def _half_interval(figures: RowRun) -> float | None:
    return (figures.interval_pct[1] - figures.interval_pct[0]) / 2 if figures.interval_pct else None


def _with_calls(line: TreeLine, run: int) -> str:
    figures = line.row.runs[run]
    share = line.call_pct[run] if line.call_pct else figures.with_calls_pct if figures else None
    return "" if share is None else f"{share:.2f}"


def _module(line: TreeLine) -> str:
    return short_module(line.row) if line.row.kind == "function" else ""


def _category(line: TreeLine) -> str:
    figures = line.row.runs[0]
    return " ".join(figures.categories or ()) if figures else ""


def _bar_pct(line: TreeLine) -> float:
    if line.call_pct:
        return line.call_pct[0] or 0.0
    figures = line.row.runs[0]
    return share_with_calls_pct(figures) if figures else 0.0


def _bar(share_pct: float) -> str:
    whole, eighths = divmod(round(min(share_pct, 100) / 100 * BAR_CELLS * 8), 8)
    return ("█" * whole + EIGHTHS[eighths].strip()).ljust(BAR_CELLS)
