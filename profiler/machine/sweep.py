"""The pointer-chase sweep: latency against working set, on the calling thread's core."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from random import Random

from profile_codelet.profiler.machine.clock import measure_clock_ghz
from profile_codelet.profiler.machine.native import _timed
from profile_codelet.profiler.machine.working_sets import working_sets
from profile_codelet.profiler.model.machine import Curve

_BURSTS = 4
_BURST_LOADS = 4096
_MOST_WARMING_LOADS = 300_000
# Rounds that stop at these sizes get as much time as whole ones, and so come round far more often.
_ROUND_LIMITS_BYTES = (4 << 20, 2 << 20, 1 << 20, 640 << 10)
_PLACE_BYTES = 256 << 10


def measure_sweep(
    memory: memoryview, line_bytes: int, seconds: float, advance: Callable[[float], None]
) -> tuple[Curve, float]:
    """The curve in cycles, and the clock in GHz. `advance` is told the share of work done.

    Neighbours and unlucky page colours only ever slow a load, so each size keeps its best burst.
    The rounds spread those bursts over time and over different pages.
    """
    sizes = working_sets(len(memory))
    best_ns = dict.fromkeys(sizes, math.inf)
    spent_s = dict.fromkeys((len(memory), *_ROUND_LIMITS_BYTES), 0.0)
    clocks_ghz: list[float] = []
    random = Random(0)
    done = 0.0
    while done < 1 or not all(spent_s.values()):
        limit = min(spent_s, key=spent_s.__getitem__)
        start = random.randrange(0, len(memory) - limit + 1, _PLACE_BYTES)
        started = time.monotonic()
        _improve(best_ns, memory[start:], [size for size in sizes if size <= limit], line_bytes)
        spent_s[limit] += time.monotonic() - started
        clocks_ghz.append(measure_clock_ghz())
        before, done = done, min(1.0, sum(spent_s.values()) / seconds)
        advance(done - before)
    # The best times come from the moments when the clock was at its fastest.
    clock_ghz = statistics.quantiles(clocks_ghz, n=10, method="inclusive")[-1]
    cycles = tuple(best_ns[size] * clock_ghz for size in sizes)
    return Curve(tuple(sizes), cycles, "cycles"), clock_ghz


def _improve(
    best_ns: dict[int, float], memory: memoryview, sizes: Sequence[int], line_bytes: int
) -> None:
    linked = 0
    for size in sizes:
        nodes = size // line_bytes
        _timed.link_cycle(memory, line_bytes, linked, nodes)
        linked = nodes
        if 2 * nodes > _MOST_WARMING_LOADS:
            # Whole laps would take too long, and this also loads every line that fits.
            _timed.stream_ns(memory[:size], 1, False)
        _, offset = _timed.chase_ns(memory, 0, min(2 * nodes, _MOST_WARMING_LOADS))
        for _ in range(_BURSTS):
            latency_ns, offset = _timed.chase_ns(memory, offset, _BURST_LOADS)
            best_ns[size] = min(best_ns[size], latency_ns)
