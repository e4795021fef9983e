"""The aggregators of every recording."""

from collections.abc import Callable

from profile_codelet.profiler.sampling.aggregate.cpu_time import CpuTime
from profile_codelet.profiler.sampling.aggregate.event_counts import EventCounts
from profile_codelet.profiler.sampling.aggregate.losses import Losses
from profile_codelet.profiler.sampling.aggregate.protocol import Aggregator
from profile_codelet.profiler.sampling.aggregate.readiness import Readiness
from profile_codelet.profiler.sampling.process.tree import ProcessTree
from profile_codelet.profiler.sampling.settings import Method

# They contribute in this order. `CpuTime` needs the losses, and sets the slices for all after it.
AGGREGATORS: list[Callable[[Method, ProcessTree], Aggregator]] = [
    Losses,
    CpuTime,
    EventCounts,
    Readiness,
]
