"""The ceiling that each loop would meet first, from the same evidence as its bound."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from profile_codelet.profiler.analysis.bounds.evidence import Evidence, data_of_run
from profile_codelet.profiler.analysis.bounds.traffic import MOST_OF_CEILING, Traffic
from profile_codelet.profiler.model.ceilings import Ceilings, CeilingShare
from profile_codelet.profiler.model.nest import Arithmetic, main_arithmetic
from profile_codelet.profiler.model.profile import Profile


def with_ceiling_shares(profile: Profile) -> Profile:
    """For a profile of one run. A loop gets none without ceilings, or without a known rate."""
    run_bytes, rows = data_of_run(profile), list(profile.rows)
    # For each row and level, the share of the run's CPU time that the streams of its nest need.
    needed_pct: defaultdict[int | None, defaultdict[str, float]]
    needed_pct = defaultdict(lambda: defaultdict(float))
    for row in reversed(profile.rows):  # Inner loops first.
        if row.kind != "loop" or not (figures := row.runs[0]):
            continue
        if figures.work:
            loop = Evidence(profile.runs[0], figures, run_bytes)
            for level, share in _own_needs(loop):
                needed_pct[row.id][level] += share * figures.coverage_pct
            shares = _shares(loop, main_arithmetic(profile, row, 0), needed_pct[row.id])
            nearest = max(shares, key=lambda it: it.share_pct, default=None)
            rows[row.id] = replace(row, runs=(replace(figures, ceiling=nearest),))
        for level, pct in needed_pct[row.id].items():
            needed_pct[row.parent][level] += pct
    return replace(profile, rows=tuple(rows))


def _own_needs(loop: Evidence) -> Iterator[tuple[str, float]]:
    """The share of its own time that each level beyond L1 needs to deliver its streams."""
    own_ns = 1e9 * loop.run.cpu_s * loop.figures.coverage_pct / 100
    # A count that is too rough for a verdict is shown all the same, with its interval.
    ns = loop.ns or (own_ns / loop.work.iterations if loop.work.iterations else 0.0)
    if ns > 0:
        for delivery in Traffic(loop.arrays, loop.levels, ns).likely_by_level():
            yield delivery.level.name, delivery.ns / ns


def _shares(
    loop: Evidence, arithmetic: Arithmetic | None, needed_pct: Mapping[str, float]
) -> Iterator[CeilingShare]:
    if loop.ceilings is None:
        return
    if loop.work.gflops and arithmetic:
        yield _share_of_peak(loop.ceilings, arithmetic, loop.work.gflops)
    if loop.work.gb_per_s:
        nearest = loop.levels[0]
        yield CeilingShare(nearest.name, 100 * loop.work.gb_per_s * nearest.read_ns_per_byte)
    for level, pct in needed_pct.items():
        if pct and loop.figures.inclusive_pct:
            yield CeilingShare(level, 100 * pct / loop.figures.inclusive_pct)


def _share_of_peak(ceilings: Ceilings, arithmetic: Arithmetic, gflops: float) -> CeilingShare:
    widest_gflops = ceilings.peak_gflops(arithmetic.element_bits)
    own_gflops = ceilings.peak_gflops(*arithmetic)
    # A loop far past the peak of its main width has wider vectors too.
    if own_gflops >= widest_gflops or gflops > MOST_OF_CEILING * own_gflops:
        return CeilingShare("peak", 100 * gflops / widest_gflops)
    width = f"{arithmetic.vector_bits}-bit" if arithmetic.vector_bits else "scalar"
    return CeilingShare(f"{width} peak", 100 * gflops / own_gflops)
