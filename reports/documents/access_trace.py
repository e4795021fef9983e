"""Lays out the latency of a walk through memory, access by access."""

from profile_codelet.profiler.model.latency import AccessTrace, MissPattern
from profile_codelet.reports.blocks import (
    Block,
    Document,
    Facts,
    Paragraph,
    Plot,
    PlotAxis,
    Series,
    Table,
)
from profile_codelet.reports.documents.probe import SCHEMA, in_both_units

_PLOTTED_ACCESSES = 256
_FIELDS = ("access", "offset_bytes", "latency_cycles", "latency_ns", "starts_line")


def trace_document(trace: AccessTrace, pattern: MissPattern) -> Document:
    clock_ghz, stride = trace.origin.clock_ghz, trace.stride_bytes
    hit, miss = (in_both_units(each, trace.unit, clock_ghz) for each in (pattern.hit, pattern.miss))
    warnings = (*trace.origin.notes, *pattern.warnings)
    facts = [
        ("Source", trace.origin.name),
        ("Walk", f"{len(trace.steps)} accesses" + (f", {stride} bytes apart" if stride else "")),
        ("Hit", _latency_text(*hit)),
        ("Miss", _latency_text(*miss)),
        ("Line or sector", f"{pattern.line_bytes} bytes" if pattern.line_bytes else "unknown"),
    ]
    starts = set(pattern.line_starts)
    rows = [
        (
            step,
            stride and step * stride,
            *in_both_units(latency, trace.unit, clock_ghz),
            i in starts,
        )
        for i, (step, latency) in enumerate(zip(trace.steps, trace.latencies, strict=True))
    ]
    data = {
        "schema": SCHEMA,
        "source": trace.origin.name,
        "clock_ghz": clock_ghz,
        "stride_bytes": stride,
        "hit_cycles": hit[0],
        "hit_ns": hit[1],
        "miss_cycles": miss[0],
        "miss_ns": miss[1],
        "line_bytes": pattern.line_bytes,
        "warnings": list(warnings),
        "accesses": [dict(zip(_FIELDS, row, strict=True)) for row in rows],
    }
    blocks: list[Block] = [Facts(facts), _plot(trace)]
    blocks += (Paragraph(text, "warning") for text in warnings)
    return Document("Access trace", blocks, data, Table(_FIELDS, rows))


def _latency_text(cycles: float | None, ns: float | None) -> str:
    known = [f"{value:.1f} {unit}" for value, unit in ((cycles, "cycles"), (ns, "ns")) if value]
    return ", ".join(known) or "unknown"


def _plot(trace: AccessTrace) -> Plot:
    points = list(zip(trace.steps, trace.latencies, strict=True))[:_PLOTTED_ACCESSES]
    spacing = 1 << (points[-1][0] // 8).bit_length()
    ticks = [(step, str(step)) for step in range(0, points[-1][0] + 1, spacing)]
    which = (
        "each access" if len(points) == len(trace.steps) else f"the first {len(points)} accesses"
    )
    return Plot(
        f"Latency of {which}",
        PlotAxis("access", ticks=ticks),
        PlotAxis(trace.unit),
        [Series("measured", "points", points)],
    )
