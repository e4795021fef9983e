"""Loops whose cycles per iteration were predicted, and their measurement."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from profile_codelet.drivers.harness.timing import time_repetitions
from profile_codelet.profiler.machine.clock import measure_clock_ghz, pinned
from profile_codelet.profiler.model.cost import LoopCost

_TURN_S = 0.003


class Case(NamedTuple):
    """`run` makes `trips` iterations of the machine code that `cost` describes.

    `warm` brings its data back into the caches. `predicted_cycles` is per iteration.
    """

    name: str
    cost: LoopCost
    predicted_cycles: float
    trips: float
    run: Callable[[], None]
    warm: Callable[[], None]


@dataclass
class _Timing:
    case: Case
    best_s: float = math.inf
    clock_ghz: float = 0.0
    spent_s: float = 0.0


def measure_cycles(
    cases: Sequence[Case], seconds: float, advance: Callable[[float], None]
) -> list[float]:
    """As in the probe, the best run counts. Cases take turns, to share the quiet moments."""
    timings = [_Timing(case) for case in cases]
    done = 0.0
    with pinned():
        while done < 1 or not all(timing.spent_s for timing in timings):
            _take_turn(min(timings, key=lambda timing: timing.spent_s))
            before, done = done, min(1.0, sum(timing.spent_s for timing in timings) / seconds)
            if int(100 * done) > int(100 * before):
                advance((int(100 * done) - int(100 * before)) / 100)
    return [1e9 * timing.best_s * timing.clock_ghz / timing.case.trips for timing in timings]


def _take_turn(timing: _Timing) -> None:
    started = time.monotonic()
    timing.case.warm()
    timing.best_s = min(timing.best_s, *time_repetitions(timing.case.run, _TURN_S))
    # Each case has its own clock, read at once: wide vectors lower it on some CPUs.
    timing.clock_ghz = max(timing.clock_ghz, measure_clock_ghz(bursts=8))
    timing.spent_s += time.monotonic() - started
