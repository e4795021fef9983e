"""Finds for how much of the time each event had a counter, where there are too few for all."""

import math
import os
import struct
from collections import defaultdict

from profile_codelet.profiler.sampling.events import Multiplexed
from profile_codelet.profiler.sampling.sources.perf.rings import OpenEvent

_READ_INTERVAL_NS = 2e9  # A reading interrupts every running thread.
_NOTABLE_CHANGE = 0.01


class CounterShares:
    def __init__(self) -> None:
        self._events: defaultdict[str, list[tuple[OpenEvent, OpenEvent]]] = defaultdict(list)
        self._reported: dict[str, float] = {}
        self._read_ns = -math.inf

    def add(self, amount: str, event: OpenEvent, reference: OpenEvent) -> None:
        """`reference` is a software event of the same thread and CPU: those never take turns.

        The event's own time enabled would not do, as that includes the time on other CPUs.
        """
        self._events[amount].append((event, reference))

    def changes(self, time_ns: int, is_last: bool) -> list[Multiplexed]:
        if not is_last and time_ns < self._read_ns + _READ_INTERVAL_NS:
            return []
        self._read_ns, found = time_ns, []
        for amount, pairs in self._events.items():
            possible_ns = sum(running_ns(reference) for _, reference in pairs)
            counted_ns = sum(running_ns(event) for event, _ in pairs)
            share = min(1.0, counted_ns / possible_ns) if possible_ns else 1.0
            if not math.isclose(share, self._reported.get(amount, 1.0), rel_tol=_NOTABLE_CHANGE):
                self._reported[amount] = share
                found.append(Multiplexed(time_ns, amount, share))
        if is_last:
            self._events.clear()
        return found


def running_ns(event: OpenEvent) -> int:
    """In all the threads that have inherited it, living or not."""
    _count, time_ns = struct.unpack("=QQ", os.read(event.descriptor, 16))
    return int(time_ns)
