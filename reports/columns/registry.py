"""The figures of a row, in the order of the exports. A new one goes at the end."""

from functools import partial

from profile_codelet.profiler.model.profile import Row
from profile_codelet.reports.blocks import Cell
from profile_codelet.reports.columns.figure import (
    MAIN_TABLE,
    NEVER_DROPPED,
    InMarkdown,
    InTerminal,
    RowFigure,
    RowInRun,
)
from profile_codelet.reports.columns.verdict import VERDICT_FIGURES
from profile_codelet.reports.columns.work import WORK_FIGURES
from profile_codelet.reports.text import bar_text, categories_text, change_text, format_seconds
from profile_codelet.reports.view import Outline, share_with_calls_pct

MODULE_DROP_RANK = 6


def row_fields(row: Row) -> dict[str, Cell]:
    """What the exports say of a row, whatever the run."""
    source = row.source
    return {
        "id": row.id,
        "parent": row.parent,
        "kind": row.kind,
        "name": row.name,
        "function": row.function,
        "module": row.module,
        "file": source.file if source else None,
        "line": source.line if source else None,
        "line_first": source.first if source else None,
        "line_last": source.last if source else None,
        "depth": row.depth,
        "compilation_options": row.compilation_options,
        "full_name": row.full_name,
        "inlined_from": source.inlined_from if source else None,
        "loop_id": row.loop_id,
        "address": row.address,
        "irreducible": row.irreducible if row.kind == "loop" else None,
        "part": row.part,
        "part_of": row.part_of,
    }


def _always(_: Outline) -> bool:
    return True


def _interval_end_pct(end: int, at: RowInRun) -> float | None:
    return at.figures.interval_pct[end] if at.figures and at.figures.interval_pct else None


def _half_interval_pct(at: RowInRun) -> float | None:
    interval = at.figures.interval_pct if at.figures else None
    return (interval[1] - interval[0]) / 2 if interval else None


def _inclusive_s(at: RowInRun) -> float | None:
    """Per repetition, for a codelet."""
    seconds_per_pct = at.run.cpu_s / 100 / sum(at.run.trace.rounds_by_repeat)
    return at.figures.inclusive_pct * seconds_per_pct if at.figures else None


def _categories(at: RowInRun) -> object:
    """A callee's line has them too."""
    figures = at.row.runs[at.run_index]
    return figures.categories if figures else None


def _collection(name: str, empty: object = ()) -> RowFigure:
    """For JSON alone. It is empty, not null, where the run lacks the row."""
    return _exported(
        name, read=lambda at: getattr(at.figures, name) if at.figures else empty, csv=False
    )


_exported = partial(RowFigure, terminal=None, terminal_compared=None, markdown=None, html=None)
_in_terminal = partial(RowFigure, shown=_always, markdown=None, html=None, json=False, csv=False)
# Always shown, except that the terminal has no room for it in a comparison.
_standard = partial(RowFigure, shown=_always, terminal_compared=None)
_of_change = partial(_exported, against_first_run=True, json=False)

ROW_FIGURES: tuple[RowFigure, ...] = (
    _exported("present", read=lambda at: at.figures is not None, csv=False),
    _exported("samples"),
    RowFigure(
        "coverage_pct",
        "Coverage",
        "%",
        "A loop's own CPU time; a function's with its loops",
        shown=_always,
        position=20,
        terminal=InTerminal("Cover.", NEVER_DROPPED),
        terminal_compared=InTerminal("Cov. %", lambda it: 2 if it.is_scaling else 1),
        markdown=InMarkdown(MAIN_TABLE),
    ),
    _standard(
        "inclusive_pct",
        "Inclusive",
        "%",
        "CPU time with inner loops",
        kind="bar",
        position=10,
        terminal=InTerminal("Incl.", NEVER_DROPPED),
        markdown=None,
    ),
    _standard(
        "max_time_s",
        "Max",
        "s",
        "The most that one thread spent",
        terminal=InTerminal(drop_rank=2),
        markdown=InMarkdown(MAIN_TABLE, "Max Time Over Threads"),
    ),
    _standard(
        "wall_time_s",
        "Wall",
        "s",
        "Coverage × wall time",
        terminal=InTerminal(drop_rank=7),
        markdown=InMarkdown(MAIN_TABLE, "Time w.r.t. Wall Time"),
        html="none",
    ),
    _standard(
        "threads",
        "Threads",
        meaning="Threads with a sample",
        kind="count",
        terminal=InTerminal("Thr", lambda it: 1 if it.is_threaded else 4),
        markdown=InMarkdown(MAIN_TABLE, "Nb Threads"),
        html="none",
    ),
    _standard(
        "deviation_pct",
        "Deviation",
        meaning="Of its share between threads",
        terminal=InTerminal("Dev.", lambda it: 3 if it.is_threaded else 5),
        markdown=InMarkdown(MAIN_TABLE, "Deviation (coverage)"),
        html="none",
    ),
    RowFigure(
        "elapsed_pct",
        "Elapsed",
        "%",
        "Share of the wall clock",
        shown=lambda it: it.is_threaded,
        position=40,
        terminal=InTerminal("Elaps.", NEVER_DROPPED, ".1f"),
        terminal_compared=InTerminal("Elap. %", 5, ".1f"),
        markdown=InMarkdown("Elapsed time"),
    ),
    RowFigure(
        "imbalance",
        "Imbalance",
        meaning="The slowest thread over the mean",
        shown=lambda it: it.is_threaded,
        terminal=InTerminal("Imb.", 4),
        terminal_compared=None,
        markdown=InMarkdown("Elapsed time"),
    ),
    RowFigure(
        "with_calls_pct",
        "With calls",
        "%",
        "With all that it calls",
        kind="bar",
        read=lambda at: at.figures.with_calls_pct if at.figures else at.call_pct,
        shown=lambda it: it.has_calls,
        position=30,
        terminal=InTerminal("+Calls", NEVER_DROPPED),
        terminal_compared=InTerminal("+Calls", 1),
        markdown=InMarkdown("With calls", lists_callees=True),
    ),
    RowFigure(
        "efficiency_pct",
        "Efficiency",
        "%",
        "Speed-up per thread",
        shown=lambda it: it.is_scaling,
        position=60,
        terminal=None,
        terminal_compared=InTerminal("Eff. %", NEVER_DROPPED, ".0f"),
        markdown=None,
    ),
    _exported("coverage_low_pct", read=partial(_interval_end_pct, 0)),
    _exported("coverage_high_pct", read=partial(_interval_end_pct, 1)),
    _standard(
        "categories",
        "Category",
        meaning="The kind of code",
        kind="text",
        text=" ".join,
        read=_categories,
        position=70,
        terminal=InTerminal(drop_rank=9),
        markdown=InMarkdown(MAIN_TABLE, "Categories", categories_text),
        html="one",
        csv=categories_text,
    ),
    _collection("thread_s", empty={}),
    _collection("timeline_s"),
    _collection("callers"),
    _collection("calling_loops"),
    _collection("callees"),
    RowFigure(
        "change",
        "Change",
        meaning="Inclusive CPU time against run_0; ~ is within the noise",
        kind="change",
        text=change_text,
        read=lambda at: at.change,
        shown=lambda it: not it.is_scaling,
        against_first_run=True,
        position=60,
        terminal_compared=InTerminal(drop_rank=NEVER_DROPPED),
        markdown=None,
        csv=False,
    ),
    _of_change("verdict", read=lambda at: at.change and at.change.verdict),
    _of_change("change_pct", read=lambda at: at.change and at.change.change_pct),
    _in_terminal(
        "bar",
        kind="text",
        text=bar_text,
        read=lambda at: share_with_calls_pct(at.figures) if at.figures else at.call_pct,
        position=0,
        terminal=InTerminal(drop_rank=NEVER_DROPPED, style="cyan"),
        terminal_compared=None,
    ),
    _in_terminal(
        "half_interval_pct",
        text=".1f",
        read=_half_interval_pct,
        position=20,
        terminal=InTerminal(("±", "95%"), 8, style="dim"),
        terminal_compared=InTerminal(("±", "95%"), 4, style="dim"),
    ),
    _in_terminal(
        "inclusive_s",
        "Incl.",
        text=format_seconds,
        read=_inclusive_s,
        position=20,
        terminal=None,
        terminal_compared=InTerminal(drop_rank=lambda it: 3 if it.is_scaling else NEVER_DROPPED),
    ),
    *WORK_FIGURES,
    *VERDICT_FIGURES,
)
