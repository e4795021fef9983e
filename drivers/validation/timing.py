"""Measures the cases' cycles per iteration."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from profile_codelet.drivers.validation.case import Case
from profile_codelet.profiler.machine.clock import measure_clock_ghz, pinned

_TURN_S = 0.003


@dataclass
class _Record:
    case: Case
    best_ns: float = math.inf
    clock_ghz: float = 0.0
    spent_s: float = 0.0


def measure_cycles(
    cases: Sequence[Case], seconds: float, advance: Callable[[float], None]
) -> list[float]:
    """As in the probe, the best run counts. Cases take turns, to share the quiet moments."""
    records = [_Record(case) for case in cases]
    done = 0.0
    with pinned():
        while done < 1 or not all(record.spent_s for record in records):
            _take_turn(min(records, key=lambda record: record.spent_s))
            before, done = done, min(1.0, sum(record.spent_s for record in records) / seconds)
            if int(100 * done) > int(100 * before):
                advance((int(100 * done) - int(100 * before)) / 100)
    return [record.best_ns * record.clock_ghz / record.case.trips for record in records]


def _take_turn(record: _Record) -> None:
    started = time.monotonic()
    record.case.warm()
    deadline = time.monotonic() + _TURN_S
    while True:
        started_ns = time.perf_counter_ns()
        record.case.run()
        record.best_ns = min(record.best_ns, time.perf_counter_ns() - started_ns)
        if time.monotonic() >= deadline:
            break
    # Each case has its own clock, read at once: wide vectors lower it on some CPUs.
    record.clock_ghz = max(record.clock_ghz, measure_clock_ghz(bursts=8))
    record.spent_s += time.monotonic() - started
