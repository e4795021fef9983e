"""What each level of the memory gives one thread, while a loop's other threads draw on it too."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from profile_codelet.profiler.model.ceilings import Ceilings, LevelCeiling
from profile_codelet.profiler.model.work import Bound

_SAME_THREADS = 1.25
MOST_STREAMS = 4  # As many as the probe reads side by side.


class Supply(NamedTuple):
    """Costs are in ns. `crowding`: how many times slower it may be than was measured."""

    name: str
    size_bytes: float  # Infinite for memory.
    sharers: float  # The threads among which the size is divided.
    read_ns_per_byte: float
    write_ns_per_byte: float
    scattered_ns: float
    latency_ns: float
    crowding: float
    streams_gain: float  # How much faster several streams are than the one of these costs.

    def ns_per_byte(self, stores: bool, streams: int) -> float:
        part = (min(streams, MOST_STREAMS) - 1) / (MOST_STREAMS - 1)
        one_ns = self.write_ns_per_byte if stores else self.read_ns_per_byte
        return one_ns / (1 + part * (self.streams_gain - 1))

    @property
    def is_memory(self) -> bool:
        return math.isinf(self.size_bytes)

    @property
    def bandwidth_bound(self) -> Bound:
        return "memory" if self.is_memory else "cache"

    @property
    def latency_bound(self) -> Bound:
        return "memory_latency" if self.is_memory else "cache"


def supplies(ceilings: Ceilings, threads_of_rank: float) -> list[Supply]:
    """From L1 to memory. The last cache and the memory count as shared."""
    threads = max(1.0, threads_of_rank * (ceilings.ranks_on_node or 1))
    crowding = threads / ceilings.threads if ceilings.ranks_on_node else math.inf
    crowding = crowding if crowding > _SAME_THREADS else 1.0
    # Fewer threads than were measured divide the same total, until each has all it can take.
    share = min(1.0, threads / ceilings.threads)
    found = []
    for index, level in enumerate(ceilings.levels):
        alone = (ceilings.levels_alone or ceilings.levels)[index]
        read, write, scattered, several = (
            max(own, share * together)
            for own, together in zip(_costs_ns(alone), _costs_ns(level), strict=True)
        )
        is_shared = index >= max(1, len(ceilings.levels) - 2)
        found.append(
            Supply(
                name=level.label,
                size_bytes=level.size_bytes or math.inf,
                sharers=threads if is_shared else 1.0,
                read_ns_per_byte=read,
                write_ns_per_byte=write,
                scattered_ns=scattered,
                latency_ns=level.latency_ns,
                crowding=crowding if is_shared else 1.0,
                streams_gain=max(1.0, read / several),
            )
        )
    return found


def level_holding(levels: Sequence[Supply], size_bytes: float, is_threads_own: bool) -> int:
    """The index of the nearest. Data that all threads read lies in a shared cache only once."""
    return next(
        index
        for index, level in enumerate(levels)
        if size_bytes * (level.sharers if is_threads_own else 1) <= level.size_bytes
    )


def _costs_ns(level: LevelCeiling) -> tuple[float, float, float, float]:
    write_gb_per_s = level.write_gb_per_s or level.gb_per_s
    read_gb_per_s = level.one_stream_gb_per_s or level.gb_per_s
    scattered_ns = level.scattered_ns or level.latency_ns
    return 1 / read_gb_per_s, 1 / write_gb_per_s, scattered_ns, 1 / level.gb_per_s
