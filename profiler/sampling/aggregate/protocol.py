"""What the pipeline needs of an aggregator."""

from typing import Protocol

from profile_codelet.profiler.model.recording import Recording
from profile_codelet.profiler.sampling.batch import LocatedSamples
from profile_codelet.profiler.sampling.events import Event


class Aggregator(Protocol):
    """It gets samples and events in order of time, and overrides what it needs."""

    def add(self, located: LocatedSamples) -> None:
        return

    def add_counts(self, amount: str, located: LocatedSamples) -> None:
        """Samples of one of `Method.amounts`, whose weights are counts. They never reach `add`."""

    def observe(self, event: Event) -> None:
        return

    def contribute(self, recording: Recording, wall_ns: int) -> Recording:
        """`recording` with this aggregator's part in it. More samples may follow."""
