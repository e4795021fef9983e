"""The finding on loops that wait for the bandwidth of memory."""

from profile_codelet.profiler.analysis.bounds.headroom import with_part_shortened
from profile_codelet.profiler.analysis.bounds.rules import judge
from profile_codelet.profiler.analysis.bounds.traffic import Placed
from profile_codelet.profiler.analysis.bounds.wording import size
from profile_codelet.profiler.analysis.findings import safety
from profile_codelet.profiler.analysis.findings.hot_loop import LEAST_SPEEDUP, HotLoop
from profile_codelet.profiler.analysis.findings.program import Advice, MeasuredRow
from profile_codelet.profiler.analysis.findings.strides import wasteful_arrays
from profile_codelet.profiler.model.diagnosis import Finding

_BLOCKED_TRAFFIC = 0.25
"""What is left of an array's traffic once four passes share each of its lines."""
_MOST_OF_A_PASS = 0.4
_DOUBLE_BITS = 64

_NARROWER: Advice = {
    "c": "Move fewer bytes: store the arrays as float, or fuse loops that pass over the same "
    "arrays. A faster core would gain nothing.",
    "fortran": "Move fewer bytes: store the arrays as real(4), or fuse loops that pass over the "
    "same arrays. A faster core would gain nothing.",
    "rust": "Move fewer bytes: store the arrays as f32, or fuse loops that pass over the same "
    "arrays. A faster core would gain nothing.",
    "numba": "Move fewer bytes: store the arrays as float32, or fuse loops that pass over the "
    "same arrays. A faster core would gain nothing.",
}
_FUSING = "Fuse only loops in which no iteration needs a later one's result."


def memory_bandwidth(loop: HotLoop) -> Finding | None:
    measured = loop.measured
    delivery = measured.traffic.likely() if measured.cycles else None
    if loop.bound != "memory" or delivery is None or wasteful_arrays(loop):
        return None
    beyond = [it for it in measured.arrays if it.is_streamed and _is_in_memory(loop, it)]
    moved_bytes = sum(it.access.moved_bytes for it in beyond)
    reread = [it for it in beyond if it.access.reuse_bytes is not None]
    evidence = judge(measured).reason
    if reread and (around := _loop_to_block(loop, max(it.reuse_bytes for it in reread))):
        saved = (1 - _BLOCKED_TRAFFIC) * sum(it.access.moved_bytes for it in reread) / moved_bytes
        evidence += f" Each iteration of {around.name} reads that data again."
        advice: Advice | str = (
            f"Block the nest: let several iterations of {around.name} use a piece of about "
            f"{size(measured.levels[min(1, len(measured.levels) - 2)].size_bytes / 2)} before "
            "going on to the next."
        )
        check = safety.independence_check(around.dependence, around.name)
        if around.dependence and not around.dependence.is_free:
            check = safety.swap_check(around.dependence)
    elif loop.cost.mix.element_bits == _DOUBLE_BITS and loop.cost.mix.flops and moved_bytes:
        # Indices stay as wide as they are.
        widest = max(it.access.moved_bytes for it in beyond)
        floats = sum(it.access.moved_bytes for it in beyond if it.access.moved_bytes > widest / 2)
        saved, advice, check = floats / moved_bytes / 2, _NARROWER, f"{safety.SINGLE} {_FUSING}"
    else:
        return None
    after = with_part_shortened(measured.cycles, delivery.ns * measured.clock_ghz, 1 / (1 - saved))
    speedup = measured.cycles / max(after, loop.cost.cycles)
    if speedup < LEAST_SPEEDUP:
        return None
    title = "Bound by memory bandwidth"
    return loop.finding("memory_bandwidth", title, evidence, advice, speedup, check=check)


def _is_in_memory(loop: HotLoop, array: Placed) -> bool:
    measured = loop.measured
    return measured.levels[measured.traffic.level_of(array, array.reuse_bytes)].is_memory


def _loop_to_block(loop: HotLoop, reuse_bytes: float) -> MeasuredRow | None:
    """The one whose iterations each pass over the data, unless they or those inside are tied."""
    entry: MeasuredRow | None = loop.entry
    passed_bytes = sum(it.access.moved_bytes for it in loop.measured.arrays)
    while entry and entry.trips:
        passed_bytes *= entry.trips
        entry = loop.program.outer(entry)
        if entry is None or (entry.dependence and entry.dependence.allows_swap is False):
            return None
        if passed_bytes >= _MOST_OF_A_PASS * reuse_bytes:
            return entry
    return None
