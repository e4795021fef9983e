"""What the page needs at once: the tree's columns and rows, and each run's graphs."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from profile_codelet.profiler.model.profile import Row, RowRun, Run
from profile_codelet.reports.sections.comparison import change_text, is_scaling
from profile_codelet.reports.stacks.paths import UNFOLLOWED_NAME
from profile_codelet.reports.text import printable
from profile_codelet.reports.view import Outline, row_label, row_title

Value = float | str | tuple[float, str] | None
"""A pair is a value to sort by, and the text to show."""


class PageColumn(NamedTuple):
    """`kind` is `text`, `bar`, `count`, `number` or `change`."""

    title: str
    kind: str
    meaning: str
    value: Callable[[Row], Value]


def table_data(outline: Outline) -> dict[str, object]:
    profile = outline.profile
    columns = list(_columns(outline))
    open_rows = {row.parent for row in outline.shown}
    hot_loops = outline.hot_loops(8)
    return {
        "columns": [(column.title, column.kind, column.meaning) for column in columns],
        "rows": [
            (
                row.parent,
                printable(row_label(row, False)),
                row.id in open_rows,
                [it.value(row) for it in columns],
            )
            for row in profile.rows
        ],
        "hotPath": sorted(outline.hot_path),
        "unfollowedName": UNFOLLOWED_NAME,
        "runs": [
            {
                **_run_data(run),
                "timelines": [
                    (row.id, printable(row_title(row)), rounded(figures.timeline_s))
                    for row in hot_loops
                    if (figures := row.runs[index])
                ],
            }
            for index, run in enumerate(profile.runs)
        ],
    }


def rounded(seconds: tuple[float, ...]) -> list[float]:
    return [round(value, 5) for value in seconds]


def _run_data(run: Run) -> dict[str, object]:
    recording = run.trace.recording
    return {
        "name": printable(f"{run.name} ({run.file})" if run.file else run.name),
        "startS": recording.delay_s,
        "wallS": recording.wall_s,
        "stacks": [(node.row, node.parent, round(node.own_s, 6)) for node in run.stacks],
    }


def _columns(outline: Outline) -> Iterator[PageColumn]:
    yield PageColumn("Module", "text", "The file of code", _of_functions(lambda row: row.module))
    for index in range(len(outline.profile.runs)):
        yield from _run_columns(outline, index)
    if outline.profile.runs:
        yield PageColumn("Category", "text", "The kind of code", _category)


def _run_columns(outline: Outline, index: int) -> Iterator[PageColumn]:
    several = len(outline.profile.runs) > 1
    suffix = f" {outline.profile.runs[index].name}" * several

    def column(
        title: str, kind: str, meaning: str, pick: Callable[[RowRun], float | None]
    ) -> PageColumn:
        def value(row: Row) -> Value:
            figures = row.runs[index]
            number = pick(figures) if figures else None
            return None if number is None else round(number, 4)

        return PageColumn(title + suffix, kind, meaning, value)

    yield column("Inclusive %", "bar", "CPU time with inner loops", lambda it: it.inclusive_pct)
    yield column(
        "Coverage %",
        "number",
        "A loop's own CPU time; a function's with its loops",
        lambda it: it.coverage_pct,
    )
    if outline.has_calls:
        yield column("With calls %", "bar", "With all that it calls", lambda it: it.with_calls_pct)
    if outline.is_threaded:
        yield column("Elapsed %", "number", "Share of the wall clock", lambda it: it.elapsed_pct)
    yield column("Max s", "number", "The most that one thread spent", lambda it: it.max_time_s)
    if not several:
        yield column("Wall s", "number", "Coverage × wall time", lambda it: it.wall_time_s)
        yield column("Threads", "count", "Threads with a sample", lambda it: it.threads)
        yield column(
            "Deviation", "number", "Of its share between threads", lambda it: it.deviation_pct
        )
    if outline.is_threaded:
        yield column(
            "Imbalance", "number", "The slowest thread over the mean", lambda it: it.imbalance
        )
    if is_scaling(outline.profile):
        yield column("Efficiency %", "number", "Speed-up per thread", lambda it: it.efficiency_pct)
    elif index:
        meaning = "Inclusive CPU time against run_0; ~ is within the noise"
        yield PageColumn(f"Change{suffix}", "change", meaning, lambda row: _change(row, index))


def _change(row: Row, index: int) -> Value:
    change = row.changes[index] if row.changes else None
    return (change.after_s - change.before_s, change_text(change)) if change else None


def _category(row: Row) -> Value:
    return next((" ".join(it.categories) for it in row.runs if it and it.categories), None)


def _of_functions(text: Callable[[Row], str]) -> Callable[[Row], Value]:
    return lambda row: printable(text(row)) if row.kind == "function" else None
