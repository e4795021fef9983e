"""Times the loops of native/operations.c on the calling thread's core."""

import math
import random
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from profile_codelet.profiler.machine.native import _timed

_BURST_NS = 5_000
"""Short enough to fall between interrupts, and between the bursts of the core's other thread."""
_FIRST_ROUNDS, _MOST_ROUNDS = 8, 4096
_TURN_S = 0.015
"""Outlasts the lower clock that the wide vectors of the turn before may have left."""
_LEAST_PASSES = 4
_CLOCK_CYCLES, _CLOCK_EVERY_LOOPS = 32_768, 32
_BRANCHES = 4096
_ALL_BITS = 2**64 - 1


class OperationLoop(NamedTuple):
    """A round has `own_count` instructions of `kind`, and `other_count` of `other`."""

    number: int
    measure: str  # `latency`, `throughput`, `mix` or `split`.
    kind: str
    element_bits: int
    vector_bits: int
    own_count: int
    other: str | None
    other_count: int


class LoopCycles(NamedTuple):
    per_round: dict[OperationLoop, float]
    mispredict: float


class OperationTimer:
    """Each loop keeps its best burst, over all the times that it is run."""

    def __init__(self) -> None:
        by_width = defaultdict(list)
        for loop in map(OperationLoop._make, _timed.operation_loops()):
            by_width[loop.vector_bits].append(loop)
        self._groups = [_Group(by_width[bits]) for bits in sorted(by_width)]
        self._branches = _Branches()

    def run(self, seconds: float) -> None:
        """The widths take turns for about so long."""
        groups = self._groups
        turns = max(1, round(seconds / _TURN_S / len(groups)))
        for group in groups * turns:
            deadline_s, passes = time.monotonic() + seconds / turns / len(groups), 0
            while passes < _LEAST_PASSES or time.monotonic() < deadline_s:
                group.time_once()
                if group is groups[0]:
                    self._branches.time_once()
                passes += 1

    def cycles(self) -> LoopCycles:
        groups = self._groups
        overhead_ns = groups[0].overhead_ns()
        per_round = {loop: it for group in groups for loop, it in group.cycles(overhead_ns).items()}
        return LoopCycles(per_round, self._branches.mispredict_ns / groups[0].cycle_ns(overhead_ns))


class _Group:
    """The loops of one width. It has a clock of its own, since wide vectors lower some CPUs'."""

    def __init__(self, loops: Sequence[OperationLoop]) -> None:
        self._rounds = dict.fromkeys(loops, _FIRST_ROUNDS)
        self._best_ns: dict[OperationLoop, dict[int, float]] = {loop: {} for loop in loops}
        self._clock_ns = math.inf

    def time_once(self) -> None:
        for done, (loop, rounds) in enumerate(self._rounds.items(), 1):
            burst_ns, by_rounds = _timed.operations_ns(loop.number, rounds), self._best_ns[loop]
            by_rounds[rounds] = min(by_rounds.get(rounds, math.inf), burst_ns)
            if burst_ns < _BURST_NS / 2:
                wanted = round(rounds * _BURST_NS / max(1.0, burst_ns))
                self._rounds[loop] = min(_MOST_ROUNDS, wanted)
            if done % _CLOCK_EVERY_LOOPS == 0 or done == len(self._rounds):
                burst_ns = _timed.cycle_ns(_CLOCK_CYCLES) * _CLOCK_CYCLES
                self._clock_ns = min(self._clock_ns, burst_ns)

    def overhead_ns(self) -> float:
        """Of reading the clock and setting a loop up: one round of the shortest is little more."""
        shortest = next(loop for loop in self._rounds if loop.kind == "loop")
        return min(_timed.operations_ns(shortest.number, 1) for _ in range(50))

    def cycle_ns(self, overhead_ns: float) -> float:
        return max(1.0, self._clock_ns - overhead_ns) / _CLOCK_CYCLES

    def cycles(self, overhead_ns: float) -> dict[OperationLoop, float]:
        """Per round, from each loop's longest bursts."""
        longest = {loop: max(by_rounds.items()) for loop, by_rounds in self._best_ns.items()}
        return {
            loop: max(1.0, best_ns - overhead_ns) / rounds / self.cycle_ns(overhead_ns)
            for loop, (rounds, best_ns) in longest.items()
        }


class _Branches:
    """Branches on random bits go wrong half of the time. New bits each time can't be learnt."""

    def __init__(self) -> None:
        self._random = random.Random(0)
        self._best_ns = dict.fromkeys([(_ALL_BITS, 0), (0, 0), (0, _ALL_BITS)], math.inf)

    def time_once(self) -> None:
        for masks, best_ns in self._best_ns.items():
            burst_ns = _timed.branch_ns(_BRANCHES, self._random.getrandbits(64), *masks)
            self._best_ns[masks] = min(best_ns, burst_ns)

    @property
    def mispredict_ns(self) -> float:
        random_ns, never_taken_ns, always_taken_ns = self._best_ns.values()
        return 2 * random_ns - never_taken_ns - always_taken_ns
