"""Lays out a probe of the machine, and a sweep from a GPU or a log."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import NamedTuple

from profile_codelet.profiler.model.latency import Hierarchy, LatencyOrigin, Plateau, Sweep
from profile_codelet.profiler.model.machine import Curve, Machine
from profile_codelet.reports.blocks import (
    Block,
    Cell,
    Column,
    Document,
    Facts,
    Paragraph,
    Plot,
    PlotAxis,
    Series,
    Table,
)
from profile_codelet.reports.documents.core_timings import timing_blocks
from profile_codelet.reports.text import format_bytes

SCHEMA = 1
_SMALLER_THAN_REPORTED = 0.6
_POINT_FIELDS = ("size_bytes", "latency_cycles", "latency_ns")
_LATENCY_COLUMNS = (Column("Latency (cycles)", ".1f"), Column("Latency (ns)", ".2f"))
_LEVEL_COLUMNS = ("Level", "Size", "Reported", *_LATENCY_COLUMNS)


class _Level(NamedTuple):
    """The fields are those of the JSON export."""

    name: str
    size_bytes: int | None
    latency_cycles: float | None
    latency_ns: float | None
    reported_size_bytes: int | None

    @property
    def cells(self) -> list[Cell]:
        sizes = (it and format_bytes(it) for it in (self.size_bytes, self.reported_size_bytes))
        return [self.name, *sizes, self.latency_cycles, self.latency_ns]


def sweep_document(sweep: Sweep, hierarchy: Hierarchy) -> Document:
    levels = [_level(sweep, plateau) for plateau in hierarchy.plateaus]
    facts = [("Source", sweep.origin.name), ("Sweep", _extent(sweep.curve))]
    if sweep.origin.clock_ghz:
        facts.append(("Clock", f"{sweep.origin.clock_ghz:.2f} GHz"))
    warnings = (*sweep.origin.notes, *hierarchy.warnings)
    blocks: list[Block] = [
        Facts(facts),
        _plot(sweep.curve, hierarchy.plateaus),
        Table(_LEVEL_COLUMNS, [level.cells for level in levels]),
        *(Paragraph(warning, "warning") for warning in warnings),
    ]
    data = _data(sweep, [level._asdict() for level in levels], None, warnings)
    return Document("Memory levels", blocks, data, _records(sweep, levels))


def machine_document(machine: Machine, footnotes: Sequence[Paragraph] = ()) -> Document:
    cpu, clock_ghz = machine.cpu, machine.clock_ghz
    sweep = Sweep(
        LatencyOrigin(cpu.name, clock_ghz, cpu.caches), machine.curve or Curve((), (), "cycles")
    )
    plateaus = [Plateau(each.name, each.size_bytes, each.latency_cycles) for each in machine.levels]
    levels = [_level(sweep, plateau) for plateau in plateaus]
    rows, data = [], []
    for level, measured in zip(levels, machine.levels, strict=True):
        rates = {
            "read_gb_per_s": measured.read_bytes_per_cycle * clock_ghz,
            "write_gb_per_s": measured.write_bytes_per_cycle * clock_ghz,
        }
        rows.append([*level.cells, *rates.values()])
        data.append(level._asdict() | asdict(measured) | rates)
    bandwidth = (Column("Read (GB/s)", ".1f"), Column("Write (GB/s)", ".1f"))
    blocks: list[Block] = [
        _machine_facts(machine),
        _plot(sweep.curve, plateaus),
        Table((*_LEVEL_COLUMNS, *bandwidth), rows, "Memory levels, for one thread"),
        *_small_cache_notes(levels),
        _peak_table(machine),
        *timing_blocks(machine.timings),
        *(Paragraph(warning, "warning") for warning in machine.warnings),
        *footnotes,
    ]
    export = _data(sweep, data, machine.line_bytes, machine.warnings) | {
        "huge_pages": machine.huge_pages,
        "peaks": [asdict(peak) for peak in machine.peaks],
        "cpu": asdict(cpu),
        "timings": machine.timings and asdict(machine.timings),
    }
    return Document("Machine probe", blocks, export, _records(sweep, levels))


def in_both_units(
    latency: float | None, unit: str, clock_ghz: float | None
) -> tuple[float | None, float | None]:
    """Cycles and nanoseconds. Without a clock only one is known."""
    if latency is None:
        return None, None
    if unit == "cycles":
        return latency, latency / clock_ghz if clock_ghz else None
    return latency * clock_ghz if clock_ghz else None, latency


def _machine_facts(machine: Machine) -> Facts:
    cpu = machine.cpu
    line = f"{machine.line_bytes} bytes" if machine.line_bytes else "not found"
    if reported := next((cache.line_bytes for cache in cpu.caches if cache.line_bytes), None):
        line += f" (reported: {reported})"
    pages = "granted" if machine.huge_pages else "not granted, so TLB misses add to the latencies"
    facts = [
        ("CPU", f"{cpu.name}, {cpu.vector_isa}"),
        ("Clock", f"{machine.clock_ghz:.2f} GHz, measured"),
        ("Cache line", line),
        ("Huge pages", pages),
    ]
    return Facts(facts + ([("Sweep", _extent(machine.curve))] if machine.curve else []))


def _extent(curve: Curve) -> str:
    first, last = map(format_bytes, (curve.sizes_bytes[0], curve.sizes_bytes[-1]))
    return f"{len(curve.sizes_bytes)} working sets, {first} to {last}"


def _level(sweep: Sweep, plateau: Plateau) -> _Level:
    cycles, ns = in_both_units(plateau.latency, sweep.curve.unit, sweep.origin.clock_ghz)
    reported = (it.size_bytes for it in sweep.origin.caches if f"L{it.level}" == plateau.name)
    return _Level(plateau.name, plateau.size_bytes, cycles, ns, next(reported, None))


def _small_cache_notes(levels: Sequence[_Level]) -> list[Paragraph]:
    return [
        Paragraph(
            f"{level.name} holds less for this program than the system reports: most likely "
            "other cores or other virtual machines are using the rest.",
            "quiet",
        )
        for level in levels
        if level.size_bytes
        and level.size_bytes < _SMALLER_THAN_REPORTED * (level.reported_size_bytes or 0)
    ]


def _peak_table(machine: Machine) -> Table:
    columns = ("Vector width", Column("GFLOP/s", ".1f"), Column("FLOPs per cycle", ".1f"))
    rows = [
        (
            "scalar" if peak.vector_bits == 32 else f"{peak.vector_bits} bits",
            peak.gflops,
            peak.flops_per_cycle,
        )
        for peak in machine.peaks
    ]
    operation = "FMA" if machine.cpu.has_fma else "Multiply and add"
    return Table(columns, rows, f"{operation} peak of one core, single precision")


def _plot(curve: Curve, plateaus: Sequence[Plateau]) -> Plot:
    sizes = curve.sizes_bytes
    ticks = [
        (4**n, format_bytes(4**n)) for n in range(32) if sizes and sizes[0] <= 4**n <= sizes[-1]
    ]
    ends = [(each.size_bytes, each.latency) for each in plateaus if each.size_bytes]
    return Plot(
        "Latency of a dependent load",
        PlotAxis("working set", logarithmic=True, ticks=ticks),
        PlotAxis(curve.unit, logarithmic=True),
        [
            Series("measured", "line", list(zip(sizes, curve.latencies, strict=True))),
            Series("end of a level", "points", ends),
        ],
    )


def _points(sweep: Sweep) -> list[tuple[int, float | None, float | None]]:
    return [
        (size, *in_both_units(latency, sweep.curve.unit, sweep.origin.clock_ghz))
        for size, latency in zip(sweep.curve.sizes_bytes, sweep.curve.latencies, strict=True)
    ]


def _records(sweep: Sweep, levels: Sequence[_Level]) -> Table:
    """The curve, in a form that `probe --from` reads back."""
    rows = [
        (size, cycles, ns, next(it.name for it in levels if size <= (it.size_bytes or size)))
        for size, cycles, ns in _points(sweep)
    ]
    return Table((*_POINT_FIELDS, "level"), rows)


def _data(
    sweep: Sweep, levels: list[dict[str, object]], line_bytes: int | None, warnings: Sequence[str]
) -> dict[str, object]:
    return {
        "schema": SCHEMA,
        "source": sweep.origin.name,
        "clock_ghz": sweep.origin.clock_ghz,
        "levels": levels,
        "line_bytes": line_bytes,
        "warnings": list(warnings),
        "curve": [dict(zip(_POINT_FIELDS, point, strict=True)) for point in _points(sweep)],
    }
