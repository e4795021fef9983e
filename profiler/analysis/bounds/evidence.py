"""All that is known of a loop's own instructions, in the terms that the rules compare."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from profile_codelet.profiler.analysis.bounds.supply import Supply, supplies
from profile_codelet.profiler.analysis.bounds.traffic import Placed, Traffic, place_arrays
from profile_codelet.profiler.analysis.cost.loop import CHAIN_LIMIT
from profile_codelet.profiler.model.ceilings import Ceilings
from profile_codelet.profiler.model.cost import LoopCost
from profile_codelet.profiler.model.profile import Profile, RowRun, Run
from profile_codelet.profiler.model.work import LoopBody, Work

MOST_ERROR_PCT = 35.0
_USUAL_INSTRUCTIONS_PER_CYCLE = 3.3  # For want of a model: two per cycle then pass for core-bound.
_OVERLAPPED_CHAIN = 1.4
_CLEAR_CHAIN = 1.25
_INSTRUCTIONS_IN_FLIGHT = 500


def data_of_run(profile: Profile) -> float:
    """In bytes, and too many where loops share arrays."""
    outermost = (row.runs[0] for row in profile.rows if row.depth == 1)
    return sum(it.work.footprint_bytes or 0 for it in outermost if it and it.work)


@dataclass(frozen=True)
class Evidence:
    run: Run
    figures: RowRun
    run_bytes: float  # The data of all the run's loops.
    cost: LoopCost | None = None  # Only the hottest innermost loops have one.
    heat: Mapping[int, float] = field(default_factory=dict)  # CPU time by instruction.

    @property
    def work(self) -> Work:
        return self.figures.work or Work()

    @property
    def body(self) -> LoopBody:
        return self.work.body or LoopBody(0, 0, 0, 0, 0)

    @cached_property
    def ceilings(self) -> Ceilings | None:
        ceilings = self.run.trace.subject.ceilings
        return ceilings if ceilings and ceilings.is_sound else None

    @property
    def clock_ghz(self) -> float:
        """0 if it is not known."""
        return self.run.trace.subject.clock_ghz or (self.ceilings.clock_ghz if self.ceilings else 0)

    @cached_property
    def cycles(self) -> float:
        """Measured, of an iteration without its inner loops. 0 unless it can be judged by."""
        work, figures = self.work, self.figures
        is_sure = (work.error_pct or 0) <= MOST_ERROR_PCT and self.clock_ghz > 0
        if not (is_sure and work.body and work.cycles_per_iteration and figures.inclusive_pct):
            return 0.0
        return max(0.0, work.cycles_per_iteration * figures.coverage_pct / figures.inclusive_pct)

    @property
    def ns(self) -> float:
        return self.cycles / self.clock_ghz if self.cycles else 0.0

    @cached_property
    def threads(self) -> float:
        """Of one rank, that ran at once while this loop did."""
        trace, figures = self.run.trace, self.figures
        elapsed_s = figures.elapsed_pct * trace.recording.wall_s
        running = figures.inclusive_pct * self.run.cpu_s / elapsed_s if elapsed_s else 1.0
        return running / (trace.subject.ranks or 1)

    @cached_property
    def levels(self) -> list[Supply]:
        return supplies(self.ceilings, self.threads) if self.ceilings else []

    @cached_property
    def arrays(self) -> list[Placed]:
        # Under `record -- mpirun`, the threads are of several processes, each with its own data.
        pids = {it.pid for it in self.run.threads if it.key in self.figures.thread_s}
        processes = 1 if self.run.trace.subject.ranks else max(1, len(pids))
        sharers = max(1.0, self.threads / processes)
        return place_arrays(self.body.arrays, self.work.footprint_bytes, sharers, self.run_bytes)

    @cached_property
    def traffic(self) -> Traffic:
        return Traffic(self.arrays, self.levels, self.ns)

    @property
    def worst_data_ns(self) -> float:
        """Infinite where the code walks arrays of which the measurement knows nothing."""
        is_blind = self.cost is not None and self.cost.streams and not self.body.arrays
        return math.inf if is_blind else self.traffic.worst_ns()

    @property
    def is_chained(self) -> bool:
        """Whether the core's limit is a chain. Those of short loops overlap from entry to entry."""
        cost = self.cost
        if cost is None or cost.chain is None or cost.limit != CHAIN_LIMIT:
            return False
        is_clear = cost.chain.cycles >= _CLEAR_CHAIN * cost.throughput_cycles
        return is_clear and not self._outruns_chain(cost)

    @property
    def core_cycles(self) -> float:
        """Estimated, with data in L1."""
        if self.cost is None:
            return self.body.instructions / _USUAL_INSTRUCTIONS_PER_CYCLE
        return self.cost.throughput_cycles if self._outruns_chain(self.cost) else self.cost.cycles

    @property
    def is_short(self) -> bool:
        """Whether a core can work on several of its entries at once."""
        return (self.work.trips or math.inf) * self.body.instructions < _INSTRUCTIONS_IN_FLIGHT

    @property
    def chased_bytes(self) -> float | None:
        """What a pointer chase ranges over, infinite if that is unknown. None for other loops."""
        chased = [it for it in self.arrays if it.access.pattern == "chase"]
        if self.cost:
            if self.cost.chain is None or self.cost.chain.kind != "chase":
                return None
            # A chase through indices looks like any other indexed access.
            chased = chased or [it for it in self.arrays if not it.is_streamed]
        return max((it.reuse_bytes for it in chased), default=None)

    @property
    def scattered_heats(self) -> list[float] | None:
        """The shares of its time on each access that is not in order, the largest first."""
        total_s = sum(self.heat.values())
        if self.cost is None or not total_s:
            return None
        streams = (it for it in self.cost.streams if it.pattern != "contiguous")
        addresses = {address for stream in streams for address in stream.addresses}
        return sorted((self.heat.get(it, 0.0) / total_s for it in addresses), reverse=True)

    def _outruns_chain(self, cost: LoopCost) -> bool:
        """A chain may be overlapped, or only imagined, as through a call."""
        is_nearer_throughput = self.cycles**2 < cost.cycles * cost.throughput_cycles
        is_doubtful = self.is_short or is_nearer_throughput or cost.mix.calls > 0
        return is_doubtful and cost.cycles > _OVERLAPPED_CHAIN * self.cycles > 0
