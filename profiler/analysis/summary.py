"""Sums up each run of a profile: where its time went, how much is vectorised, and its rate."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from profile_codelet.profiler.model.nest import main_arithmetic, nest_of
from profile_codelet.profiler.model.profile import Profile, Row, RowRun, Run
from profile_codelet.profiler.model.summary import ElapsedSplit, FlopRate, Summary, VectorShare

_PART_BY_CATEGORY = {
    "Exe": "user_other_pct",
    "Python": "interpreter_pct",
    "JIT compile": "jit_compile_pct",
    "OMP": "runtime_pct",
    "MPI": "runtime_pct",
}
_PART_BY_MODULE_KIND = {"kernel": "kernel_pct", "unsampled": "unsampled_pct"}
_MAIN_PRECISION_SHARE = 0.9
# No FLOPs in less of the time than this says nothing of the run.
_LEAST_PCT_FOR_NO_FLOPS = 50.0
_CODELET_BITS = 32  # As on its roofline, where samples don't tell.


class _Counted(NamedTuple):
    """A function or a loop nest whose FLOPs are known."""

    flops: float
    cpu_pct: float
    element_bits: int | None


def with_summaries(profile: Profile) -> Profile:
    """A run that has one keeps it. It needs only the rows, so an old saved profile can get one."""
    runs = (
        run if run.summary else replace(run, summary=_summary(profile, index))
        for index, run in enumerate(profile.runs)
    )
    return replace(profile, runs=tuple(runs))


def _summary(profile: Profile, index: int) -> Summary:
    run = profile.runs[index]
    elapsed_pct: defaultdict[str, float] = defaultdict(float)
    cpu_pct: defaultdict[str, float] = defaultdict(float)
    for row in profile.rows:
        if row.depth > 1 or not ((figures := row.runs[index]) and figures.code):
            continue
        part = _part(run, figures)
        if row.depth == 0:
            elapsed_pct[part] += figures.elapsed_pct
            cpu_pct[part] += figures.inclusive_pct
        elif part == "user_other_pct":
            for shares, pct in (
                (elapsed_pct, figures.elapsed_pct),
                (cpu_pct, figures.inclusive_pct),
            ):
                shares["user_loops_pct"] += pct
                shares[part] -= pct
    return Summary(
        elapsed=_split(run, elapsed_pct if sum(elapsed_pct.values()) > 0 else cpu_pct),
        runtime_cpu_pct=cpu_pct["runtime_pct"] if run.samples else None,
        vectors=_vector_share(profile, index),
        rate=_rate(profile, index),
    )


def _part(run: Run, figures: RowRun) -> str:
    """The field of `ElapsedSplit` that the row's function belongs to."""
    function = run.trace.code.functions[figures.code[0].function]
    kind = run.trace.recording.modules[function.module].kind
    by_category = _PART_BY_CATEGORY.get(function.category, "libraries_pct")
    return _PART_BY_MODULE_KIND.get(kind, by_category)


def _split(run: Run, weights: Mapping[str, float]) -> ElapsedSplit | None:
    """Sparse samples may miss time that the threads' clocks show, so they are scaled to it."""
    wall_s = run.trace.recording.wall_s
    if not wall_s:
        return None
    weights = {part: weight for part, weight in weights.items() if weight > 1e-9}
    idle_pct = min(100.0, 100 * run.idle_s / wall_s)
    scale = (100 - idle_pct) / (sum(weights.values()) or 1)
    shares = {part: weight * scale for part, weight in weights.items()}
    return ElapsedSplit(idle_pct=idle_pct, **shares or {"unsampled_pct": 100 - idle_pct})


def _vector_share(profile: Profile, index: int) -> VectorShare | None:
    """Where work was not measured, the loops that were hot enough to be analysed still tell."""
    mixes = {(it.function, it.loop): it.cost.mix for it in profile.runs[index].diagnosis.loops}
    vector_pct = floating_pct = known_pct = unknown_pct = 0.0
    for row in profile.rows:
        if row.kind != "loop" or not ((figures := row.runs[index]) and figures.coverage_pct):
            continue
        if body := figures.work and figures.work.body:
            has_flops, is_vector = bool(body.element_bits), bool(body.vector_bits)
        elif mix := next((mixes[key] for key in figures.code if key in mixes), None):
            has_flops, is_vector = bool(mix.flops), (mix.vectorised_pct or 0) >= 50
        else:
            unknown_pct += figures.coverage_pct
            continue
        known_pct += figures.coverage_pct
        floating_pct += figures.coverage_pct * has_flops
        vector_pct += figures.coverage_pct * (has_flops and is_vector)
    if not known_pct:
        return None
    share_pct = 100 * vector_pct / floating_pct if floating_pct else None
    return VectorShare(share_pct, floating_pct, unknown_pct)


def _rate(profile: Profile, index: int) -> FlopRate | None:
    run = profile.runs[index]
    counted = list(_counted(profile, index))
    by_bits: defaultdict[int, float] = defaultdict(float)
    for it in counted:
        if it.element_bits and it.flops > 0:
            by_bits[it.element_bits] += it.flops
    if (gflops := _declared_gflops(run)) is not None:
        return _against_peak(run, gflops, 100.0, by_bits or {_CODELET_BITS: 1.0}, True)
    flops, counted_pct = sum(it.flops for it in counted), sum(it.cpu_pct for it in counted)
    counted_s = run.cpu_s * counted_pct / 100
    if counted_s <= 0 or (not flops and counted_pct < _LEAST_PCT_FOR_NO_FLOPS):
        return None
    return _against_peak(run, flops / counted_s / 1e9, min(100.0, counted_pct), by_bits, False)


def _counted(profile: Profile, index: int) -> Iterator[_Counted]:
    """The outermost rows whose sums are known, so that nothing is counted twice."""
    next_id = 0
    for row in profile.rows:
        figures = row.runs[index]
        if row.id < next_id or not (figures and figures.work) or figures.work.flops is None:
            continue
        next_id = row.id + len(nest_of(profile, row))
        cpu_pct = figures.inclusive_pct * (1 - figures.work.uncounted_pct / 100)
        yield _Counted(figures.work.flops, cpu_pct, _element_bits(profile, row, index))


def _element_bits(profile: Profile, row: Row, index: int) -> int | None:
    arithmetic = main_arithmetic(profile, row, index)
    return arithmetic.element_bits if arithmetic else None


def _declared_gflops(run: Run) -> float | None:
    """Per thread, over the median repetition. Threads beyond the cores take turns."""
    codelet, processor = run.trace.subject.codelet, run.diagnosis.processor
    if not codelet or not (flops := codelet.executed_flops or codelet.flops):
        return None
    cores = min(codelet.threads, processor.cores) if processor else codelet.threads
    return flops / codelet.median_s / 1e9 / max(1, cores)


def _against_peak(
    run: Run, gflops: float, counted_pct: float, flops_by_bits: Mapping[int, float], declared: bool
) -> FlopRate:
    """The peak of a mix of precisions is the rate at which each runs at its own."""
    ceilings, flops = run.trace.subject.ceilings, sum(flops_by_bits.values())
    main = (bits for bits, it in flops_by_bits.items() if it >= _MAIN_PRECISION_SHARE * flops)
    peak_gflops = None
    if ceilings and flops:
        least_ns = sum(it / ceilings.peak_gflops(bits) for bits, it in flops_by_bits.items())
        peak_gflops = flops / least_ns
    return FlopRate(gflops, counted_pct, peak_gflops, next(main, None), declared)
