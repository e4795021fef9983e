"""The registry's figures of what a row did: its work, its bound, its page faults and events."""

from collections.abc import Sequence
from functools import partial

from profile_codelet.profiler.model.ceilings import CeilingShare
from profile_codelet.profiler.model.nest import main_arithmetic
from profile_codelet.profiler.model.work import ArrayAccess
from profile_codelet.reports.columns.figure import InMarkdown, InWorkTable, RowFigure, RowInRun
from profile_codelet.reports.text import format_bytes, format_count, format_rate

SHORT_BOUNDS = {"memory latency": "latency", "page faults": "faults"}


def flops_per_byte(at: RowInRun) -> float | None:
    work = at.work
    if not work or work.flops is None or work.bytes is None:
        return None
    return work.flops / work.bytes if work.bytes > 0 else None


def ceiling_of(at: RowInRun) -> CeilingShare | None:
    return at.figures.ceiling if at.figures else None


def bound_text(bound: str) -> str:
    return bound.replace("_", " ")


def ceiling_text(ceiling: CeilingShare) -> str:
    share = f"{ceiling.share_pct:.0f}" if ceiling.share_pct >= 0.95 else f"{ceiling.share_pct:.1f}"
    return f"{share}% {ceiling.name.removesuffix(' peak')}"


def _arithmetic(field: str, at: RowInRun) -> int | None:
    arithmetic = main_arithmetic(at.profile, at.row, at.run_index) if at.work else None
    return getattr(arithmetic, field) if arithmetic else None


def _arrays(at: RowInRun) -> Sequence[ArrayAccess] | None:
    return at.work.body.arrays if at.work and at.work.body else None


def _strides_text(arrays: Sequence[ArrayAccess]) -> str:
    """The brackets keep a spreadsheet from reading a lone stride as a number."""
    strides = (it.pattern if it.stride_bytes is None else str(it.stride_bytes) for it in arrays)
    return f"[{' '.join(strides)}]"


def _compared_iterations(at: RowInRun) -> float | None:
    """Runs with different numbers of repetitions can only be compared per repetition."""
    if not at.work or at.work.iterations is None:
        return None
    rounds = sum(at.run.trace.rounds_by_repeat) if len(at.profile.runs) > 1 else 1
    return at.work.iterations / rounds


def _of_work_change(name: str, field: str) -> RowFigure:
    """JSON has it inside `change`."""

    def read(at: RowInRun) -> object:
        return getattr(at.change.work, field) if at.change and at.change.work else None

    return _beneath_tree(name, read=read, against_first_run=True, json=False)


_beneath_tree = partial(RowFigure, terminal=None, terminal_compared=None, markdown=None, html=None)
_for_people = partial(_beneath_tree, json=False, csv=False)
_rate = partial(
    _beneath_tree,
    shown=lambda it: it.has_work,
    text=format_rate,
    sums_inner_loops=True,
    position=45,
)

WORK_FIGURES: tuple[RowFigure, ...] = (
    _beneath_tree(
        "work.trips", "Trips", text=format_count, work_table=InWorkTable(is_expected=True)
    ),
    _beneath_tree("work.iterations"),
    _for_people(
        "compared_iterations",
        "Iterations",
        text=format_count,
        read=_compared_iterations,
        work_table=InWorkTable(("Itera-", "tions"), drop_rank=4, is_expected=True),
    ),
    _beneath_tree(
        "work.error_pct",
        "± 95%",
        text=lambda pct: f"±{max(pct, 1):.0f}%",
        work_table=InWorkTable(("", "95%"), drop_rank=4, style="dim"),
    ),
    _beneath_tree(
        "work.cycles_per_iteration",
        "Cycles per iteration",
        text=format_rate,
        work_table=InWorkTable(("Cycles", "/iter."), drop_rank=5, is_expected=True),
    ),
    _beneath_tree("work.flops"),
    _beneath_tree("work.bytes"),
    _rate(
        "work.gflops",
        "GFLOP/s",
        meaning="Per thread, with inner loops; ≥ leaves some of them out",
        html="none",
        work_table=InWorkTable(("GFLOP", "/s"), is_expected=True),
    ),
    _rate(
        "work.gb_per_s",
        "GB/s",
        meaning="Loaded and stored per thread, with inner loops; ≥ leaves some of them out",
        html="none",
        work_table=InWorkTable(is_expected=True),
    ),
    _beneath_tree(
        "work.flops_per_byte",
        "FLOPs per byte",
        text=format_rate,
        read=flops_per_byte,
        work_table=InWorkTable(("FLOP", "/byte"), drop_rank=8),
    ),
    _for_people(
        "ceiling",
        "Share of its ceiling",
        text=ceiling_text,
        read=ceiling_of,
        kind="text",
        sums_inner_loops=True,
        work_table=InWorkTable(("Share of", "ceiling"), drop_rank=3),
    ),
    _beneath_tree("work.ceiling", read=lambda at: (it := ceiling_of(at)) and it.name),
    _beneath_tree("work.ceiling_pct", read=lambda at: (it := ceiling_of(at)) and it.share_pct),
    _beneath_tree(
        "work.footprint_bytes",
        "Footprint",
        text=format_bytes,
        work_table=InWorkTable(("Foot-", "print"), drop_rank=6),
    ),
    _beneath_tree("work.unknown"),
    _beneath_tree("work.uncounted_pct"),
    _beneath_tree("work.flops_error_pct"),
    _beneath_tree("work.element_bits", read=partial(_arithmetic, "element_bits")),
    _beneath_tree("work.vector_bits", read=partial(_arithmetic, "vector_bits")),
    _beneath_tree("work.arrays", read=_arrays, csv=False),
    _beneath_tree("work.strides_bytes", read=_arrays, json=False, csv=_strides_text),
    _beneath_tree(
        "bound",
        "Bound",
        meaning="What holds the loop back",
        kind="text",
        text=bound_text,
        shown=lambda it: it.has_work,
        position=46,
        html="none",
        work_table=InWorkTable(drop_rank=2, abbreviations=SHORT_BOUNDS),
    ),
    _beneath_tree("bound_reason"),
    _beneath_tree(
        "page_faults",
        "Page faults",
        text=lambda count: format_count(round(count)) if count >= 0.5 else "",
        work_table=InWorkTable(("Page", "faults"), drop_rank=7),
    ),
    _beneath_tree(
        "events",
        meaning="Estimated count, with inner loops",
        text=format_count,
        keyed=True,
        position=47,
        markdown=InMarkdown("Events"),
        html="each",
        work_table=InWorkTable(drop_rank=1),
    ),
    _of_work_change("change_cause", "cause"),
    _of_work_change("work_measure", "measure"),
    _of_work_change("work_change_pct", "change_pct"),
    _of_work_change("rate_change_pct", "rate_change_pct"),
)
