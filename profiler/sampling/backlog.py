"""Events that have been taken from a sampler and not folded yet."""

import time
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from operator import itemgetter

from profile_codelet.profiler.sampling.events import Event, Sampler

_TIME = itemgetter(0)
_STACKS_PER_BATCH = 50
_MOST_WAITING_STACKS = 1000


class Backlog:
    """`due_s` is when the sampler must next be drained, on the monotonic clock."""

    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler
        self._events: list[Event] = []
        self.due_s = 0.0

    def add(self, events: Iterable[Event]) -> None:
        self._events += events

    def drain_sampler(self) -> None:
        self.due_s = time.monotonic() + self._sampler.drain_interval_s
        self._events += self._sampler.drain()

    def batches_until(self, horizon_ns: float) -> Iterator[list[Event]]:
        """In order of time.

        Stacks through code that is new can take longer to unwind than a ring takes to fill, so
        between their batches the sampler is drained.
        """
        self._events.sort(key=_TIME)
        count = bisect_right(self._events, horizon_ns, key=_TIME)
        ready, self._events = self._events[:count], self._events[count:]
        if not self._sampler.method.stacks:
            yield ready
            return
        for start in range(0, count, _STACKS_PER_BATCH):
            yield ready[start : start + _STACKS_PER_BATCH]
            if time.monotonic() >= self.due_s and len(self._events) < _MOST_WAITING_STACKS:
                self.drain_sampler()
