"""What the tracer has seen and the profiler has not fetched. One thread puts, another takes."""

import math
import threading
import time
from collections import deque
from typing import NamedTuple, TypeVar

from profile_codelet.profiler.sampling.batch import Batch, Samples
from profile_codelet.profiler.sampling.events import Event, Lost
from profile_codelet.profiler.sampling.python.watch import PythonWatch

_MOST_BYTES = 64 << 20
_SAMPLE_BYTES = 256  # Without its stack.

_Item = TypeVar("_Item")


class Sample(NamedTuple):
    """A row of `Samples`."""

    time_ns: int
    pid: int
    tid: int
    address: int
    weight_ns: int
    event_id: int
    registers: bytes
    stack: bytes
    stack_rest: bytes = b""


class Outbox:
    """Bounded, in case the profiler stops asking."""

    def __init__(self, stack_bytes: int, python: PythonWatch) -> None:
        self._python, self._python_lock = python, threading.Lock()
        self.complete_until_ns = math.inf
        self.notes: dict[str, str] = {}
        """Warnings, the latest on each topic."""
        self._events: deque[Event] = deque()
        self._rows: deque[Sample] = deque()
        self._most_rows = _MOST_BYTES // (_SAMPLE_BYTES + stack_bytes)
        self._dropped = self._reported = 0

    def put(self, *events: Event) -> None:
        self._events.extend(events)
        with self._python_lock:
            self._python.observe(events)

    def put_sample(self, sample: Sample) -> None:
        if len(self._rows) < self._most_rows:
            self._rows.append(sample)
        else:
            self._dropped += 1

    def take(self) -> Batch:
        # In this order, a sample never comes before the mapping that it lies in, nor unannounced.
        samples, complete_until_ns = Samples.from_rows(_emptied(self._rows)), self.complete_until_ns
        events = _emptied(self._events)
        if lost := self._dropped - self._reported:
            self._reported += lost
            events.append(Lost(time.monotonic_ns(), lost))
        with self._python_lock:
            return Batch(samples, events, complete_until_ns, python=self._python.take())

    def close(self) -> None:
        with self._python_lock:
            self._python.stop()


def _emptied(items: deque[_Item]) -> list[_Item]:
    return [items.popleft() for _ in range(len(items))]
