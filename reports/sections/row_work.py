"""One row's work, arrays and bound, in words."""

from collections import Counter
from collections.abc import Iterator

from profile_codelet.profiler.model.nest import main_arithmetic
from profile_codelet.profiler.model.work import ArrayAccess, Work
from profile_codelet.reports.blocks import Facts
from profile_codelet.reports.columns.figure import RowInRun
from profile_codelet.reports.columns.work import bound_text, ceiling_of, flops_per_byte
from profile_codelet.reports.sections.comparison import cause_text
from profile_codelet.reports.sections.work_table import reason_of
from profile_codelet.reports.text import (
    change_text,
    counted,
    estimate_text,
    format_bytes,
    format_count,
    format_rate,
    precision_name,
)

_WALKS = {"indirect": "through an index", "chase": "by chasing pointers"}


def work_facts(at: RowInRun) -> Facts | None:
    """None for a row of which none of this is known."""
    if not (figures := at.figures):
        return None
    items = list(_work_items(at, at.work)) if at.work else []
    if figures.bound:
        reason = f". {figures.bound_reason}" if figures.bound_reason else ""
        items.append(("Bound", bound_text(figures.bound) + reason))
    elif figures.bound_reason:
        items.append(("Bound", figures.bound_reason))  # It says that there is none, and why.
    if figures.page_faults:
        items.append(("Page faults", estimate_text(figures.page_faults)))
    for name, count in (figures.events or {}).items():
        items.append(("Event", f"{name}: {estimate_text(count)}"))
    if at.change and at.change.work:
        items.append(("Against run_0", f"{change_text(at.change)}; {cause_text(at.change.work)}"))
    known = [(label, text) for label, text in items if text]
    return Facts(known) if known else None


def _work_items(at: RowInRun, work: Work) -> Iterator[tuple[str, str]]:
    least = "at least " if at.is_partial else ""
    yield "Iterations", _iterations(work)
    yield "Work", (amounts := _amounts(at, work)) and least + amounts
    yield "Rate", (rates := _rates(work)) and f"{least}{rates} per thread"
    if ceiling := ceiling_of(at):
        limit = f"the {ceiling.name}" if "peak" in ceiling.name else f"{ceiling.name} bandwidth"
        yield "Ceiling", f"{least}{format_rate(ceiling.share_pct)}% of {limit}"
    if work.footprint_bytes is not None:
        yield "Footprint", format_bytes(work.footprint_bytes)
    for text, count in Counter(map(_array, work.body.arrays if work.body else ())).items():
        yield counted(count, "array"), text
    yield "Unknown", reason_of(at) or ""


def _iterations(work: Work) -> str:
    parts = []
    if work.iterations is not None:
        parts.append(f"{format_count(work.iterations)}{_interval(work.error_pct)} in all")
    if work.trips is not None:
        parts.append(f"{format_count(work.trips)} each time it is entered")
    if work.cycles_per_iteration is not None:
        parts.append(f"{format_rate(work.cycles_per_iteration)} cycles each, measured")
    return "; ".join(parts)


def _amounts(at: RowInRun, work: Work) -> str:
    parts = []
    if work.flops:
        text = f"{format_count(work.flops)} FLOPs{_interval(work.flops_error_pct)}"
        if arithmetic := main_arithmetic(at.profile, at.row, at.run_index):
            width = f"{arithmetic.vector_bits}-bit vectors" if arithmetic.vector_bits else "scalar"
            text += f" ({precision_name(arithmetic.element_bits)}, {width})"
        parts.append(text)
    if work.bytes is not None:
        parts.append(f"{format_count(work.bytes)} bytes loaded and stored")
    if intensity := flops_per_byte(at):
        parts.append(f"{format_rate(intensity)} FLOPs per byte")
    return "; ".join(parts + ["no FLOPs"] * (work.flops == 0 and not at.is_partial))


def _rates(work: Work) -> str:
    rates = ((work.gflops, "GFLOP/s"), (work.gb_per_s, "GB/s"))
    return " and ".join(f"{format_rate(rate)} {unit}" for rate, unit in rates if rate)


def _interval(error_pct: float | None) -> str:
    return "" if error_pct is None else f" ± {max(error_pct, 0.1):.1f}%"


def _array(array: ArrayAccess) -> str:
    use = " and ".join(["loaded"] * array.loads + ["stored"] * array.stores) or "touched"
    if array.stride_bytes is None:
        walk = _WALKS.get(array.pattern, "in no fixed step")
    else:
        order = "in order, " if array.pattern == "contiguous" else ""
        walk = f"{order}with a stride of {array.stride_bytes:,} bytes"
    parts = [f"{use} {walk}"]
    if array.stride_bytes is not None and 0 < array.used_bytes < 0.95 * array.moved_bytes:
        parts.append(f"uses {array.used_bytes / array.moved_bytes:.0%} of each cache line")
    if array.range_bytes is not None:
        parts.append(f"ranges over {format_bytes(array.range_bytes)}")
    if array.reuse_bytes is not None:
        parts.append(f"reused after {format_bytes(array.reuse_bytes)}")
    return "; ".join(parts)
