"""The timing loop of every command, and turns in which a drifting clock treats all alike."""

import statistics
import time
from array import array
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from profile_codelet.profiler.system.pauses import MOST_ATTEMPTS, PauseWatch, unpaused

Key = TypeVar("Key", bound=Hashable)
Clock = Callable[[], float]
Gauge = Callable[[], float]
"""A contender that times its own turn, and gives its GFLOP/s."""

TURN_S = 0.01
LEAST_ROUNDS = 3
# Checks multiply matrices, after which a BLAS's own threads would spin beside what is timed.
QUIET_BLAS = {"OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


def time_repetitions(
    run: Callable[[], object],
    least_s: float,
    clock: Clock = time.perf_counter,
    pauses: PauseWatch | None = None,
) -> "array[float]":
    """The seconds that each call took: at least one, and more until `least_s` have passed.

    With `pauses`, a call in which one fell is left out, and its time is made up for.
    """
    durations_s = array("d")
    before = clock()
    deadline = before + least_s
    while True:
        run()
        after = clock()
        if pauses and pauses.noticed < MOST_ATTEMPTS and pauses.was_paused():
            after = clock()
            deadline += after - before
        else:
            durations_s.append(after - before)
            if after >= deadline:
                return durations_s
        before = after


@dataclass(frozen=True)
class Contender:
    """`run` does one repetition, worth `flops`.

    `linger_s` is how long its idle threads go on spinning afterwards: the next turn waits for them.
    `take_turn` is called before each turn, for settings that several contenders share.
    """

    run: Callable[[], object]
    flops: float
    linger_s: float = 0.0
    take_turn: Callable[[], None] = lambda: None


def time_interleaved(
    contenders: Mapping[Key, Contender | Gauge], seconds: float, clock: Clock = time.perf_counter
) -> dict[Key, tuple[float, ...]]:
    """Each contender's GFLOP/s in each round; a round gives every contender one turn.

    Rounds go on for `seconds` in all, and there are at least three. Every other round runs
    backwards, so that no contender always follows the same one. A round in which a pause fell is
    run again.
    """

    def time_round() -> tuple[dict[Key, float], float]:
        start = clock()
        turns = {key: _turn(contenders[key], clock) for key in order}
        return turns, clock() - start

    rates: dict[Key, list[float]] = {key: [] for key in contenders}
    order = list(contenders)
    rounds, spent_s = 0, 0.0
    while order and (rounds < LEAST_ROUNDS or spent_s < seconds):
        turns, round_s = unpaused(time_round)
        for key, rate in turns.items():
            rates[key].append(rate)
        spent_s += round_s
        order.reverse()
        rounds += 1
    return {key: tuple(values) for key, values in rates.items()}


def _turn(contender: Contender | Gauge, clock: Clock) -> float:
    """The GFLOP/s of the median repetition in one turn."""
    if callable(contender):
        return contender()
    contender.take_turn()
    contender.run()  # Untimed: it finds the caches full of another contender's data.
    times_s = time_repetitions(contender.run, TURN_S, clock)
    if contender.linger_s:
        time.sleep(contender.linger_s)
    return contender.flops / statistics.median(times_s) / 1e9
