"""The registry's figures of what is said of a loop: our verdict, and the compiler's remarks."""

from functools import partial

from profile_codelet.profiler.model.diagnosis import LoopVerdict
from profile_codelet.profiler.model.remarks import Remark
from profile_codelet.reports.columns.figure import RowFigure, RowInRun


def verdict_of(at: RowInRun) -> LoopVerdict | None:
    """A row may stand for several copies of a loop, of which the first to be judged speaks."""
    if at.row.kind != "loop" or not (figures := at.figures):
        return None
    if not (figures.inclusive_pct or figures.with_calls_pct or figures.page_faults):
        return None  # Most loops never ran, and need no search.
    code = figures.code
    return next((it for it in at.run.diagnosis.verdicts if (it.function, it.loop) in code), None)


def remarks_of(at: RowInRun) -> list[Remark] | None:
    """None where the compiler's were not found."""
    if at.row.kind != "loop" or not at.figures:
        return None
    functions = at.run.trace.code.functions
    found = [(key.loop, functions[key.function].remarks) for key in at.figures.code]
    if all(remarks is None for _, remarks in found):
        return None
    return [it for loop, remarks in found for it in remarks or () if it.loop == loop]


def _field(name: str, at: RowInRun) -> object:
    return getattr(verdict_of(at), name, None)


def _verdict_data(at: RowInRun) -> dict[str, object] | None:
    verdict = verdict_of(at)
    names = ("kind", "label", "text", "finding")
    return {name: getattr(verdict, name) for name in names} if verdict else None


_exported = partial(RowFigure, terminal=None, terminal_compared=None, markdown=None, html=None)

VERDICT_FIGURES: tuple[RowFigure, ...] = (
    _exported("verdict", read=_verdict_data, csv=False),
    *(
        _exported(f"verdict.{name}", read=partial(_field, name), json=False)
        for name in ("kind", "label", "text")
    ),
    _exported("remarks", read=remarks_of, csv=False),
)
