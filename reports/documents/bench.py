"""Lays out a benchmark: a table per codelet, then the geometric means."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from profile_codelet.profiler.model.bench import AGAINST_PEAK, Benchmark, BenchResult, Entrant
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

SCHEMA = 1
LEGEND = (
    "GFLOP/s are counted as for direct convolution: the median round, ± half the distance between "
    "the quartiles. × is the speed over the other's, round by round. % peak counts only the FLOPs "
    "really executed."
)


def bench_document(benchmark: Benchmark) -> Document:
    by_codelet: dict[Entrant, list[BenchResult]] = defaultdict(list)
    for result in sorted(benchmark.results, key=lambda result: result.entrant.name):
        if result.entrant.impl is not None:
            by_codelet[result.entrant].append(result)
    blocks: list[Block] = [
        _facts(benchmark),
        *(_codelet_table(results, benchmark) for results in by_codelet.values()),
        *_plots(benchmark, list(by_codelet.values())),
        _summary_table(benchmark),
        Paragraph(LEGEND, "quiet"),
        *(Paragraph(note, "warning") for note in benchmark.notes),
    ]
    data = {"schema": SCHEMA, **asdict(benchmark)}
    return Document("Convolution benchmark", blocks, data, _records(benchmark.results))


def _facts(benchmark: Benchmark) -> Facts:
    peak = benchmark.peak_gflops
    peers = ", ".join(f"{name} {version}" for name, version in benchmark.peers.items())
    return Facts(
        [
            ("CPU", benchmark.cpu),
            ("ISA", benchmark.isa),
            ("FMA peak", f"{peak.median:.1f} GFLOP/s ± {peak.half_width_pct:.1f}% on one core"),
            ("Peers", peers or "none"),
        ]
    )


def _label(entrant: Entrant) -> str:
    impl = "" if entrant.impl == "c" else f", {entrant.impl}"
    threads = f", {entrant.threads} threads" if entrant.threads > 1 else ""
    return f"{entrant.name}{impl}{threads}"


def _rivals(results: Sequence[BenchResult]) -> list[str]:
    return list(dict.fromkeys(against for result in results for against in result.ratios))


def _codelet_table(results: Sequence[BenchResult], benchmark: Benchmark) -> Table:
    rivals = [against for against in _rivals(results) if against != AGAINST_PEAK]
    # A peer's own rate is the same beside every implementation, and would only widen the table.
    entrant = results[0].entrant
    plain = (entrant.impl, entrant.threads) == ("c", 1)
    peers = [name for name in rivals if plain and name in benchmark.peers]
    peer_gflops = {
        (result.entrant.name, result.layer, result.pass_name): result.gflops.median
        for result in benchmark.results
        if result.entrant.impl is None and result.entrant.threads == 1
    }
    # A whole call does not tell what it executed, but its time is what its caller waits for.
    has_peak = AGAINST_PEAK in _rivals(results)
    third = "% peak" if has_peak else "µs"
    columns = [Column(name, ".1f") for name in ("GFLOP/s", "± %", third, *peers)]
    columns += [Column(f"× {against}", ".2f") for against in rivals]
    rows: list[list[Cell]] = [
        [
            result.layer,
            result.gflops.median,
            result.gflops.half_width_pct,
            _ratio(result, AGAINST_PEAK, 100)
            if has_peak
            else result.seconds and 1e6 * result.seconds,
            *(peer_gflops.get((name, result.layer, result.pass_name)) for name in peers),
            *(_ratio(result, against) for against in rivals),
        ]
        for result in results
    ]
    return Table(["Layer", *columns], rows, _label(entrant))


def _ratio(result: BenchResult, against: str, scale: float = 1) -> float | None:
    return scale * result.ratios[against].median if against in result.ratios else None


def _plots(benchmark: Benchmark, by_codelet: Sequence[Sequence[BenchResult]]) -> Iterator[Plot]:
    """One plot, against the first peer or else the peak, where there are layers to compare."""
    layers = list(dict.fromkeys(result.layer for result in benchmark.results))
    rivals = _rivals(benchmark.results)
    against = next((name for name in benchmark.peers if name in rivals), AGAINST_PEAK)
    series = []
    for results in by_codelet:
        points = [
            (layers.index(result.layer) + 1.0, result.ratios[against].median)
            for result in results
            if against in result.ratios
        ]
        if points and results[0].entrant.threads == 1:
            series.append(Series(_label(results[0].entrant), "points", points))
    if series and len(layers) > 1:
        level = Series(against, "line", [(1, 1), (len(layers), 1)])
        ticks = [(number, str(number)) for number in range(1, len(layers) + 1)]
        x = PlotAxis("layer, in the order of the tables", ticks=ticks)
        yield Plot(f"Speed against {against}", x, PlotAxis(f"× {against}"), [level, *series])


def _summary_table(benchmark: Benchmark) -> Table:
    columns = ("Codelet", "Against", "Layers", Column("Mean ×", ".2f"), Column("Lowest ×", ".2f"))
    rows: list[list[Cell]] = [
        [_label(mean.entrant), mean.against, mean.layers, mean.geometric_mean, mean.lowest]
        for mean in benchmark.summaries
    ]
    return Table(columns, rows, "Geometric means over the layers")


def _records(results: Sequence[BenchResult]) -> Table:
    rivals = _rivals(results)
    records: list[dict[str, Cell]] = [
        {
            "layer": result.layer,
            **result.shape,
            "pass": result.pass_name,
            **asdict(result.entrant),
            "kernel": result.kernel,
            "tuned": result.tuned,
            "rounds": result.rounds,
            "gflops": result.gflops.median,
            "gflops_low": result.gflops.low,
            "gflops_high": result.gflops.high,
            **{f"ratio_{name.lower().replace(' ', '_')}": _ratio(result, name) for name in rivals},
            "seconds": result.seconds,
        }
        for result in results
    ]
    return Table.of(records)
