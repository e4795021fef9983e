"""Estimates how often page faults and other events happened at each frame."""

from dataclasses import replace

from profile_codelet.profiler.model.recording import EVENT_PREFIX, Recording
from profile_codelet.profiler.sampling.aggregate._timeline import Timeline
from profile_codelet.profiler.sampling.aggregate.protocol import Aggregator
from profile_codelet.profiler.sampling.aggregate.slices import MOST_CELLS, amounts
from profile_codelet.profiler.sampling.batch import LocatedSamples
from profile_codelet.profiler.sampling.events import Event, Multiplexed
from profile_codelet.profiler.sampling.process.tree import ProcessTree
from profile_codelet.profiler.sampling.settings import Method

_LEAST_COUNTED_SHARE, _WHOLE_SHARE = 0.01, 0.98


class EventCounts(Aggregator):
    def __init__(self, method: Method, processes: ProcessTree) -> None:
        self._processes = processes
        self._sums = {name: Timeline(MOST_CELLS) for name in method.amounts}
        self._counted_shares: dict[str, float] = {}

    def add_counts(self, amount: str, located: LocatedSamples) -> None:
        samples, threads, frames, *_ = located
        start_ns = self._processes.start_ns
        self._sums[amount].add(start_ns, samples.time_ns, threads, frames, samples.weight_ns)

    def observe(self, event: Event) -> None:
        if isinstance(event, Multiplexed):
            self._counted_shares[event.amount] = event.counted_share

    def contribute(self, recording: Recording, wall_ns: int) -> Recording:
        found, warnings = dict(recording.amounts), list(recording.warnings)
        for amount, sums in self._sums.items():
            share, name = self._counted_shares.get(amount, 1.0), amount.removeprefix(EVENT_PREFIX)
            if share < _LEAST_COUNTED_SHARE:
                warnings.append(f"No counter was free for {name}, so it is left out.")
                continue
            counts = amounts(sums, wall_ns, len(recording.serial_s))
            found[amount] = tuple(it._replace(value=it.value / share) for it in counts)
            if share < _WHOLE_SHARE:
                warnings.append(
                    f"{name} had a counter for {share:.0%} of the time, and its counts are scaled "
                    "up from that. Fewer events at once give better figures."
                )
        return replace(recording, amounts=found, warnings=tuple(warnings))
