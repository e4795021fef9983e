"""Tells by measurement whether other work disturbed a probe."""

import os
import statistics
import time
from collections.abc import Sequence
from typing import NamedTuple

from profile_codelet.profiler.system import procfs

LEAST_CORE_SHARE = 0.85
_MOST_STOLEN_SHARE = 0.1
_MOST_SCATTER = 1.35
# One busy neighbour hardly touches the shared cache and the memory. Half of a machine does.
_MOST_OTHER_CPUS, _MOST_OTHER_SHARE = 1.5, 0.5
_BUSY_COLUMNS, _STEAL_COLUMN = (0, 1, 2, 5, 6), 7


class NoProbeError(Exception):
    """The probe can't be taken or can't be trusted. The message is a clause that says why."""


class Load(NamedTuple):
    """Clocks that only go up. The last two are sums over all CPUs of the machine."""

    wall_s: float
    own_s: float
    busy_s: float
    stolen_s: float


def read_load() -> Load:
    ticks = procfs.read("/proc/stat").partition(b"\n")[0].split()[1:] + [b"0"] * 8
    seconds = [int(count) * procfs.NS_PER_CLOCK_UNIT / 1e9 for count in ticks]
    busy_s = sum(seconds[column] for column in _BUSY_COLUMNS)
    return Load(time.monotonic(), time.process_time(), busy_s, seconds[_STEAL_COLUMN])


def check_load(before: Load, after: Load) -> None:
    wall_s, own_s, busy_s, stolen_s = (now - then for then, now in zip(before, after, strict=True))
    # The machine's steal is spread over all that ran on it.
    if (stolen := stolen_s / (max(own_s, busy_s) + stolen_s)) > _MOST_STOLEN_SHARE:
        raise NoProbeError(f"the machine was too busy (its host took {stolen:.0%} of the time)")
    others, cpus = (busy_s - own_s) / wall_s, os.cpu_count() or 1
    if others > max(_MOST_OTHER_CPUS, _MOST_OTHER_SHARE * cpus):
        raise NoProbeError(f"the machine was too busy (others used {others:.0f} of {cpus} CPUs)")


def check_core_share(share: float, least: float = LEAST_CORE_SHARE) -> None:
    if share < least:
        raise NoProbeError(f"the machine was too busy (the probe ran for {share:.0%} of its time)")


def check_scatter(bursts_by_thread: Sequence[Sequence[float]]) -> None:
    """A neighbour on the core's other hardware thread, or on the memory, shows only here."""
    quartiles = (statistics.quantiles(bursts, method="inclusive") for bursts in bursts_by_thread)
    scatter = statistics.median(high / low for low, _, high in quartiles)
    if scatter > _MOST_SCATTER:
        raise NoProbeError(f"the machine was too busy (timings scattered by {scatter - 1:.0%})")
