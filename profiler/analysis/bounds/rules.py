"""What bounds a loop's own instructions. docs/bounds.md has the rules in the same order."""

import math
from collections.abc import Callable

from profile_codelet.profiler.analysis.bounds.evidence import Evidence
from profile_codelet.profiler.analysis.bounds.supply import MOST_STREAMS
from profile_codelet.profiler.analysis.bounds.traffic import (
    MOST_OF_CEILING,
    Delivery,
    Misses,
)
from profile_codelet.profiler.analysis.bounds.unmeasured import judge_unmeasured
from profile_codelet.profiler.analysis.bounds.wording import Verdict, counted, figure, size, unknown
from profile_codelet.profiler.analysis.cost.pace import WINDOW_LIMIT

EXPLAINS = 0.6
"""A cause bounds a loop if it needs this share of its time. The model errs by up to 40%."""
NEGLIGIBLE = 0.3
BEYOND_MODEL_ERROR = 2.0
"""A loop can take this many times its estimate, as when it shares its core with a neighbour."""
_EXPLAIN_TOGETHER = 0.75
_MEASURED_OVER_MODELLED = 0.75  # In a close call, the measured ceiling counts for more.
_OF_PEAK = 0.5
_MISPREDICTION_CYCLES = 25
_LATE_BRANCH = 1.25  # The probe's branch has its condition at once, and most don't.
_TLB_FACTOR = 2.0  # The probe has huge pages, and most programs don't.
_MOST_MODEL_ERROR = 4.0
_FEW_TRIPS = 16
_WORTH_NAMING = 0.15


def judge(loop: Evidence) -> Verdict:
    if not loop.cycles:
        return judge_unmeasured(loop)
    return next(filter(None, (rule(loop) for rule in _RULES)), None) or _unexplained(loop)


def _chase(loop: Evidence) -> Verdict | None:
    """Each load waits for the one before, so the time of a link names the level."""
    spread_bytes = loop.chased_bytes
    held = loop.traffic.level_of_shared(spread_bytes) if spread_bytes and loop.levels else 0
    if not (spread_bytes and held) or _branch_share(loop) >= EXPLAINS:
        return None
    chain = loop.cost.chain if loop.cost else None
    link_ns = loop.ns / (chain.loads if chain and chain.loads else 1)
    # A cache that neighbours emptied during the probe can't be told from the level beyond it.
    beyond_ns = loop.levels[held].latency_ns
    nearer = (
        it for it in loop.levels[1:held] if link_ns <= _TLB_FACTOR * it.latency_ns < beyond_ns
    )
    level = next(nearer, loop.levels[held])
    if link_ns > _MOST_MODEL_ERROR * level.latency_ns:
        return None
    reason = (
        f"Each load's address comes from the load before{_over(spread_bytes)}; it takes "
        f"{figure(link_ns)} ns, and one from {level.name} takes {figure(level.latency_ns)}."
    )
    return Verdict(level.latency_bound, reason)


def _bandwidth(loop: Evidence) -> Verdict | None:
    delivery = loop.traffic.likely()
    least = max(EXPLAINS, _MEASURED_OVER_MODELLED * min(1.0, _core_share(loop)))
    return _streaming(loop, delivery) if delivery and delivery.ns >= least * loop.ns else None


def _core(loop: Evidence) -> Verdict | None:
    body, gflops = loop.body, loop.work.gflops
    if loop.ceilings and gflops and body.element_bits and not loop.is_chained:
        peak = loop.ceilings.peak_gflops(body.element_bits, body.vector_bits)
        is_own_rate = loop.figures.coverage_pct == loop.figures.inclusive_pct
        if is_own_rate and gflops >= _OF_PEAK * peak:
            width = f"{body.vector_bits}-bit" if body.vector_bits else "scalar"
            reason = (
                f"It does {figure(gflops)} GFLOP/s, {gflops / peak:.0%} of the "
                f"{figure(peak)} that {width} multiply-adds reach."
            )
            return Verdict("core", reason)
    return _in_the_core(loop) if _core_share(loop) >= EXPLAINS else None


def _far_misses(loop: Evidence) -> Verdict | None:
    """Scattered lines from memory that need the time even if they all overlap."""
    misses = loop.traffic.misses()
    if (
        misses
        and misses.level.is_memory
        and EXPLAINS <= misses.least_ns / loop.ns <= MOST_OF_CEILING
    ):
        return _missing(loop, misses)
    return None


def _core_and_bandwidth(loop: Evidence) -> Verdict | None:
    """The two overlap only in part, so neither need reach its ceiling."""
    delivery = loop.traffic.likely()
    if delivery is None or _core_share(loop) + delivery.ns / loop.ns < _EXPLAIN_TOGETHER:
        return None
    data_cycles = delivery.ns * loop.clock_ghz
    misses = loop.traffic.misses()
    if misses and misses.array.is_streamed and misses.most_ns >= loop.ns:
        return None  # Long strides, whose latency is the likelier cause.
    if data_cycles >= _MEASURED_OVER_MODELLED * loop.core_cycles:
        core = f", and its instructions need an estimated {_core_share(loop):.0%} of the time"
        return _streaming(loop, delivery, core)
    return _in_the_core(
        loop, f", and its data from {delivery.level.name} needs {figure(data_cycles)}"
    )


def _branches(loop: Evidence) -> Verdict | None:
    if _branch_share(loop) + _core_share(loop) < EXPLAINS or _branch_share(loop) < NEGLIGIBLE:
        return None
    branches = counted(loop.body.data_branches, "branch", "branches")
    if loop.worst_data_ns >= (1 - _core_share(loop)) * loop.ns / 2:
        misses = loop.traffic.misses()
        if misses and misses.least_ns >= EXPLAINS * loop.ns:
            return None
        return unknown(f"{_takes(loop)}, and both its data and {branches} on it can explain that")
    # How far iterations with long latencies overlap is what the model knows least.
    is_windowed = loop.cost is not None and loop.cost.limit == WINDOW_LIMIT
    if loop.cycles < (_MOST_MODEL_ERROR if is_windowed else BEYOND_MODEL_ERROR) * loop.core_cycles:
        return unknown(
            f"{_takes(loop)} against an estimated {figure(loop.core_cycles)} in the core, and both "
            f"the estimate's error and {branches} on data can explain that"
        )
    reason = (
        f"An iteration takes {counted(loop.cycles, 'cycle')}, of which its instructions need an "
        f"estimated {figure(loop.core_cycles)} and its data little; it has {branches} that data "
        "sends either way."
    )
    return Verdict("branches", reason)


def _misses(loop: Evidence) -> Verdict | None:
    misses, heats = loop.traffic.misses(), loop.scattered_heats
    if heats is not None and sum(heats) < NEGLIGIBLE:
        return None  # The samples gather on an access that misses.
    if misses and _TLB_FACTOR * misses.most_ns >= EXPLAINS * loop.ns:
        streams = loop.traffic.farthest()
        # A cache's latency is the lesser suspect beside streams that may come from farther off.
        if misses.level.is_memory or not streams or streams.ns < NEGLIGIBLE * loop.ns:
            return _missing(loop, misses)
        if streams.level == misses.level or misses.array.is_streamed:
            return _missing(loop, misses)
    return None


def _farther_level(loop: Evidence) -> Verdict | None:
    """Data near a cache's size, or driven out by other loops, comes partly from the next level."""
    far, near = loop.traffic.farthest(), loop.traffic.likely()
    near_ns = max(near.ns if near else 0.0, loop.core_cycles / loop.clock_ghz)
    if far is None or far.ns < EXPLAINS * loop.ns or near_ns > loop.ns / 2:
        return None
    reason = (
        f"It moves {figure(far.moved_bytes / loop.ns)} GB/s, which is {far.ns / loop.ns:.0%} of "
        f"what {far.level.name} gives and far below the limits of the core and the nearer caches, "
        f"so much of its {size(far.reuse_bytes)} must come from there."
    )
    return Verdict(far.level.bandwidth_bound, reason)


def _nothing_but_the_core(loop: Evidence) -> Verdict | None:
    """The model may be far off, or another hardware thread may have had half of the core."""
    if loop.cost is None or loop.worst_data_ns > NEGLIGIBLE * loop.ns:
        return None
    if _branch_share(loop) >= NEGLIGIBLE or loop.cycles > _MOST_MODEL_ERROR * loop.core_cycles:
        return None
    return _in_the_core(loop, ", and neither its data nor its branches can add much")


_RULES: tuple[Callable[[Evidence], Verdict | None], ...] = (
    _bandwidth,
    _core,
    _chase,
    _far_misses,
    _core_and_bandwidth,
    _branches,
    _misses,
    _farther_level,
    _nothing_but_the_core,
)


def _streaming(loop: Evidence, delivery: Delivery, more: str = "") -> Verdict:
    level, moved_bytes = delivery.level, delivery.moved_bytes
    others = (delivery.ns - delivery.level_ns) / loop.ns
    if others >= _WORTH_NAMING and delivery.level_ns < EXPLAINS * loop.ns:
        more = f", other levels take {others:.0%} of the time{more}"
    if level.streams_gain > 1 + _WORTH_NAMING and delivery.streams < MOST_STREAMS:
        more = f" in {counted(delivery.streams, 'stream')}{more}"
    whose = f"each of {level.sharers:.0f} threads" if level.sharers >= 1.5 else "a thread"
    reason = (
        f"It moves {figure(moved_bytes / loop.ns)} GB/s over {size(delivery.reuse_bytes)}, "
        f"{delivery.level_ns / loop.ns:.0%} of the {figure(moved_bytes / delivery.level_ns)} that "
        f"{level.name} gives {whose if level.crowding == 1 else 'a thread at best'}{more}."
    )
    return Verdict(level.bandwidth_bound, reason)


def _missing(loop: Evidence, misses: Misses) -> Verdict:
    level, access = misses.level, misses.array.access
    reason = (
        f"An iteration takes {figure(loop.ns)} ns for {counted(misses.lines, 'line')} scattered"
        f"{_over(access.range_bytes or misses.array.reuse_bytes)}, and one from {level.name} "
        f"takes from {figure(level.scattered_ns)} ns, if loads overlap, to "
        f"{figure(level.latency_ns)}."
    )
    return Verdict(level.latency_bound, reason)


def _in_the_core(loop: Evidence, more: str = "") -> Verdict:
    start, estimate = (
        f"An iteration takes {counted(loop.cycles, 'cycle')}",
        figure(loop.core_cycles),
    )
    if loop.is_chained:
        return Verdict(
            "dependency", f"{start}: it waits an estimated {estimate} for the one before{more}."
        )
    instructions = counted(loop.body.instructions, "instruction")
    if loop.cost is None or _core_share(loop) > 1 + NEGLIGIBLE:
        return Verdict("core", f"{start} for {instructions} of its own{more}.")
    return Verdict("core", f"{start}: its {instructions} need an estimated {estimate}{more}.")


def _unexplained(loop: Evidence) -> Verdict:
    start = f"{_takes(loop)} against an estimated {figure(loop.core_cycles)} in the core"
    far = loop.traffic.farthest()
    if loop.worst_data_ns > NEGLIGIBLE * loop.ns:
        if not loop.levels:
            return unknown(f"{start}, and there are no ceilings to hold its data against")
        if math.isinf(loop.worst_data_ns) or any(math.isinf(it.reuse_bytes) for it in loop.arrays):
            return unknown(f"{start}, and where its data lies was not measured")
        if far and far.level.crowding > 1:
            return unknown(f"{start}, and {far.level.name} was not measured with as many threads")
    if loop.work.trips and loop.work.trips < _FEW_TRIPS:
        return unknown(
            f"{start}; with {counted(loop.work.trips, 'trip')}, leaving it may cost most"
        )
    if near := loop.traffic.likely():
        start += f" and {figure(near.ns * loop.clock_ghz)} for its data from {near.level.name}"
    return unknown(f"{start}, and nothing measured explains the rest")


def _takes(loop: Evidence) -> str:
    return f"an iteration takes {counted(loop.cycles, 'cycle')}"


def _core_share(loop: Evidence) -> float:
    return loop.core_cycles / loop.cycles


def _branch_share(loop: Evidence) -> float:
    """If all were mispredicted."""
    usual = loop.ceilings.mispredict_cycles if loop.ceilings else 0.0
    return loop.body.data_branches * max(_MISPREDICTION_CYCLES, _LATE_BRANCH * usual) / loop.cycles


def _over(size_bytes: float) -> str:
    return f" over {size(size_bytes)}" if math.isfinite(size_bytes) else ""
