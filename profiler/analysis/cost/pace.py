"""An iteration's cycles: the slowest of its units, its chain, the core's window and the peak."""

from collections.abc import Mapping, Sequence

from profile_codelet.profiler.analysis.cost import timing
from profile_codelet.profiler.analysis.cost.addresses import AddressHistory
from profile_codelet.profiler.analysis.cost.chain import find_chain
from profile_codelet.profiler.analysis.cost.timing import OperationTiming
from profile_codelet.profiler.analysis.cost.window import window_cycles
from profile_codelet.profiler.isa.operation import Operation
from profile_codelet.profiler.model.cost import Chain

CHAIN_LIMIT = "dependency chain"
WINDOW_LIMIT = "latencies within an iteration, too long for the core to overlap"
PEAK_LIMIT = "the measured peak"
_BRANCH_LIMIT = "the loop's branch"
_LEAST_CYCLES = 1.0
"""A core takes one backward branch per cycle."""
_CLEARLY = 1.05
"""The window and the peak repeat the other limits, give or take. They are named only beyond it."""


class Pace:
    def __init__(
        self,
        path: Sequence[Operation],
        histories: Mapping[int, AddressHistory],
        timings: Sequence[OperationTiming],
        peak_cycles: float,
        window_instructions: float | None,
    ) -> None:
        self._path, self._histories, self._timings = path, histories, timings
        self._peak_cycles, self._window_instructions = peak_cycles, window_instructions
        self.chain = find_chain(path, histories, timings)
        resource, busy_cycles = timing.busiest(timings)
        self.throughput_cycles = max(_LEAST_CYCLES, busy_cycles, peak_cycles)
        self.cycles = self._bound(timings, busy_cycles, self.chain)
        chain_cycles = self.chain.cycles if self.chain else 0.0
        if self.cycles > max(self.throughput_cycles, chain_cycles):
            self.limit = WINDOW_LIMIT
        elif peak_cycles > _CLEARLY * max(_LEAST_CYCLES, busy_cycles, chain_cycles):
            self.limit = PEAK_LIMIT
        elif chain_cycles > max(busy_cycles, _LEAST_CYCLES):
            self.limit = CHAIN_LIMIT
        elif busy_cycles < _LEAST_CYCLES:
            self.limit = _BRANCH_LIMIT
        else:
            self.limit = timing.describe_resource(resource, path, timings)

    def cycles_with(self, cheaper: Mapping[int, OperationTiming]) -> float:
        """With other timings for some operations, by their index."""
        if not cheaper:
            return self.cycles
        timings = [cheaper.get(index, entry) for index, entry in enumerate(self._timings)]
        chain, changed = self.chain, {self._path[index].address for index in cheaper}
        _, busy_cycles = timing.busiest(timings)
        # The slowest chain stays the slowest unless one of its own links gets cheaper.
        if chain and chain.cycles > busy_cycles and not changed.isdisjoint(chain.addresses):
            chain = find_chain(self._path, self._histories, timings)
        return min(self.cycles, self._bound(timings, busy_cycles, chain))

    def _bound(
        self, timings: Sequence[OperationTiming], busy_cycles: float, chain: Chain | None
    ) -> float:
        cycles = max(_LEAST_CYCLES, busy_cycles, self._peak_cycles, chain.cycles if chain else 0.0)
        if self._window_instructions is None:
            return cycles
        windowed = window_cycles(self._path, timings, self._window_instructions)
        return windowed if windowed > _CLEARLY * cycles else cycles
