"""What is said of one row: its verdict, the compiler's remarks, and why it has no analysis."""

from pathlib import PurePosixPath

from profile_codelet.profiler.model.diagnosis import LoopAnalysis
from profile_codelet.profiler.model.nest import nest_of
from profile_codelet.profiler.model.remarks import Remark
from profile_codelet.reports.blocks import Facts
from profile_codelet.reports.columns.figure import RowInRun
from profile_codelet.reports.columns.verdict import remarks_of, verdict_of
from profile_codelet.reports.view import own_pct, row_place

MOST_INNER_LOOPS = 5


def verdict_facts(at: RowInRun) -> Facts | None:
    """The row's own verdict, and in short those of the hottest loops inside it."""
    items = []
    if verdict := verdict_of(at):
        items.append(("Verdict", verdict.text))
    inside = [
        (f"Loop {it.row.loop_id}", f"{row_place(it.row)}, {own_pct(it.row):.1f}%: {inner.label}")
        for it in _inner_loops(at)
        if (inner := verdict_of(it))
    ]
    items += inside[:MOST_INNER_LOOPS]
    return Facts(items) if items else None


def remark_facts(at: RowInRun) -> Facts | None:
    texts = dict.fromkeys(map(_remark_text, remarks_of(at) or ()))
    return Facts([("Compiler", text) for text in texts]) if texts else None


def analysis_of(at: RowInRun) -> LoopAnalysis | None:
    code = at.figures.code if at.figures else ()
    return next((it for it in at.run.diagnosis.loops if (it.function, it.loop) in code), None)


def why_no_analysis(at: RowInRun, has_instructions: bool, was_tried: bool) -> str | None:
    """For a loop without one. `annotate` tries any loop; a recording, only the hottest."""
    if at.row.kind != "loop" or not at.figures:
        return None
    inner = _inner_loops(at)
    if inner and not at.figures.samples:
        hottest = inner[0].row.loop_id
        reason = f"all its time is in the loops inside it. Try `annotate --loop {hottest}`"
    elif not has_instructions:
        reason = "the profile keeps no instructions of a loop with so few samples"
    elif was_tried:
        reason = "the loop is too long for the model"
    else:
        reason = f"it is kept for the hottest loops only. Try `annotate --loop {at.row.loop_id}`"
    return f"No instruction mix or estimated cycles: {reason}."


def _inner_loops(at: RowInRun) -> list[RowInRun]:
    """By their own time."""
    rows = sorted(nest_of(at.profile, at.row)[1:], key=own_pct, reverse=True)
    return [at._replace(row=row, figures=row.runs[at.run_index], change=None) for row in rows]


def _remark_text(remark: Remark) -> str:
    place = (
        f" ({PurePosixPath(remark.file).name}:{remark.line})" if remark.file and remark.line else ""
    )
    return f"{'vectorised' if remark.is_vectorised else 'not vectorised'}: “{remark.text}”{place}"
