"""What the caller asks of a sampler, and what that then does."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import NamedTuple

from profile_codelet.profiler.model.recording import NO_SEARCH, SearchPaths

DEFAULT_FREQUENCY_HZ = 997
"""A prime, so as not to beat with periodic work."""

STACK_BYTES = 60 << 10
"""How much of a stack is copied with each sample, at most: perf allows little more."""

WORK_STACK_BYTES = 4 << 10
"""How much of it the measuring of work needs: spilled counters, and the nearest callers."""


@dataclass(frozen=True)
class Settings:
    """`sampler` is auto, perf or fallback. The window opens after `delay_s` and lasts `seconds`."""

    frequency_hz: float = DEFAULT_FREQUENCY_HZ
    sampler: str = "auto"
    calls: bool = False
    delay_s: float = 0.0
    seconds: float | None = None
    work: bool = True
    events: tuple[str, ...] = ()  # Further perf events, by perf's names.
    python: bool = True  # Whether to read Python's stacks.
    own_packages: tuple[str, ...] = ()  # Installed ones whose lines count as the user's.
    search: SearchPaths = NO_SEARCH

    @property
    def stack_bytes(self) -> int:
        """What a sample should copy. Unless that is 0, it takes the registers too."""
        return STACK_BYTES if self.calls else WORK_STACK_BYTES * self.work


class Method(NamedTuple):
    """How samples were taken."""

    sampler: str
    event: str
    frequency_hz: float
    stacks: bool = False
    estimated_weights: bool = False  # Only the proportions of the weights can be trusted.
    warnings: tuple[str, ...] = ()
    work: bool = False  # Samples carry registers and `WORK_STACK_BYTES` of stack, or more.
    # So many run side by side, each with its own event ids. A sample's weight is then its timer's
    # period divided by this.
    timers: int = 1
    amounts: tuple[str, ...] = ()  # What `Batch.counts` may hold, as `Recording.amounts` names it.
    cpu_of_event: Mapping[int, int] = MappingProxyType({})  # By event id, where that tells.
    own_packages: tuple[str, ...] = ()  # As in `Settings`, as is the next.
    search: SearchPaths = NO_SEARCH
