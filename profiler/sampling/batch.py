"""What a source hands on: samples in columns, and the events that happened among them.

Columns keep the cost of a sample out of Python: they are sorted and cut whole, and C reads them
as they are. Times are nanoseconds of one monotonic clock.
"""

import math
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import repeat
from operator import attrgetter, mul
from typing import Any, NamedTuple

from profile_codelet.profiler.sampling.events import Event

KERNEL_ADDRESS, COMPILER_ADDRESS = (1 << 64) - 2, (1 << 64) - 3
"""They stand for every address in the kernel, and for all that a JIT compiler runs."""

_EVENT_TIME = attrgetter("time_ns")


@dataclass
class Samples:
    """In each row a thread was found at `address`, and that stands for `weight_ns` of CPU time."""

    time_ns: "array[int]" = field(default_factory=partial(array, "q"))
    pid: "array[int]" = field(default_factory=partial(array, "I"))
    tid: "array[int]" = field(default_factory=partial(array, "I"))
    address: "array[int]" = field(default_factory=partial(array, "Q"))
    # From a counter that is no clock, in the counter's own unit until `CycleClock` converts it.
    weight_ns: "array[float]" = field(default_factory=lambda: array("d"))
    # The id of the perf event that fired. The fallback gives the thread's CPU.
    event_id: "array[int]" = field(default_factory=partial(array, "Q"))
    # 64-bit words by DWARF register number; empty where they were not taken.
    registers: list[bytes] = field(default_factory=list)
    # From the stack pointer upward, and what follows that. Rows share the rest where it is equal.
    # In a file nothing is shared, and the rest is perf's chain of addresses, from frame pointers.
    stack: list[bytes] = field(default_factory=list)
    stack_rest: list[bytes] = field(default_factory=list)

    @classmethod
    def from_columns(cls, columns: Iterable[Iterable[Any]]) -> "Samples":
        """A column of numbers may be given as its bytes."""
        return cls(*map(_like, vars(cls()).values(), columns))

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[Any]]) -> "Samples":
        return cls.from_columns(zip(*rows, strict=True))

    def __len__(self) -> int:
        return len(self.time_ns)

    def __getitem__(self, rows: slice) -> "Samples":
        return Samples(*(column[rows] for column in vars(self).values()))

    def scale_weights(self, factor: float) -> None:
        self.weight_ns = array("d", map(mul, self.weight_ns, repeat(factor)))

    def extend(self, other: "Samples") -> None:
        for name, column in vars(self).items():
            column.extend(vars(other)[name])

    def take(self, rows: Sequence[int]) -> "Samples":
        return self.from_columns(map(column.__getitem__, rows) for column in vars(self).values())

    def sorted_and_split(self, time_ns: float) -> tuple["Samples", "Samples"]:
        """Those up to then, and the later ones."""
        order = sorted(range(len(self)), key=self.time_ns.__getitem__)
        count = bisect_right(order, time_ns, key=self.time_ns.__getitem__)
        return self.take(order[:count]), self.take(order[count:])


def _like(model: Any, values: Iterable[Any]) -> Any:
    return array(model.typecode, values) if isinstance(model, array) else list(values)


class LocatedSamples(NamedTuple):
    """What aggregators get: samples, and more columns."""

    samples: Samples
    thread: "array[int]"  # An index into `ThreadTable.all`.
    frame: "array[int]"  # An index into `Recording.frames`.
    waits: bytes  # Whether the thread only spins there, in an OpenMP or MPI runtime.
    held_ns: Sequence[int] = ()  # How long it then stood still for a snapshot, in a Python program.


class PythonProcess(NamedTuple):
    """An interpreter, from its start or a fork to its exit or an exec."""

    key: int
    pid: int
    folder: str  # Its working folder.
    command: str | None  # The text after `-c`.
    starts_afresh: bool  # The program is `python` itself, and this is no fork of it.


class PythonRecords(NamedTuple):
    """What `Watcher.take` gave for a process. `trouble` says why it has no snapshots."""

    process: PythonProcess
    records: bytes
    trouble: str | None
    is_last: bool


class Visits(NamedTuple):
    """In each row, a round of the watcher found a thread running at a Python stack."""

    time_ns: "array[int]"
    thread: "array[int]"
    stack: "array[int]"
    span_ns: "array[float]"

    @classmethod
    def empty(cls) -> "Visits":
        return cls(array("q"), array("i"), array("i"), array("d"))


class Counts(NamedTuple):
    """Samples of an event that is no time. Each weight is a number of occurrences."""

    amount: str
    samples: Samples


@dataclass
class Batch:
    """A source may yet report things that happened after `complete_until_ns`, and none before."""

    samples: Samples = field(default_factory=Samples)
    events: list[Event] = field(default_factory=list)
    complete_until_ns: float = math.inf
    counts: dict[str, Samples] = field(default_factory=dict)  # As in `Counts`, by amount.
    python: list[PythonRecords] = field(default_factory=list)  # They may run ahead of the rest.

    def extend(self, later: "Batch") -> None:
        self.python += later.python
        self.samples.extend(later.samples)
        self.events += later.events
        for amount, samples in later.counts.items():
            self.counts.setdefault(amount, Samples()).extend(samples)

    def set_counts_apart(self, amounts_by_id: Mapping[int, str]) -> None:
        """Moves the samples of these events to `counts`."""
        if amounts_by_id.keys().isdisjoint(self.samples.event_id):
            return
        rows: defaultdict[str | None, list[int]] = defaultdict(list)
        for row, amount in enumerate(map(amounts_by_id.get, self.samples.event_id)):
            rows[amount].append(row)
        self.counts = {amount: self.samples.take(them) for amount, them in rows.items() if amount}
        self.samples = self.samples.take(rows[None])

    def take_until(self, horizon_ns: float) -> "Batch":
        """Removes what happened by then, and returns it in order of time."""
        taken = Batch(python=self.python)
        self.python = []
        taken.samples, self.samples = self.samples.sorted_and_split(horizon_ns)
        for amount, samples in self.counts.items():
            if samples:
                taken.counts[amount], self.counts[amount] = samples.sorted_and_split(horizon_ns)
        self.events.sort(key=_EVENT_TIME)
        taken.events = self.events[: bisect_right(self.events, horizon_ns, key=_EVENT_TIME)]
        del self.events[: len(taken.events)]
        return taken

    @property
    def last_ns(self) -> int:
        """Of a sorted batch."""
        times_ns = [it.time_ns[-1] for it in (self.samples, *self.counts.values()) if it]
        return max([*times_ns, *(event.time_ns for event in self.events[-1:])], default=0)

    def in_order(self) -> Iterator[Samples | Counts | Event]:
        """Of a sorted batch: each event, and the samples between one and the next."""
        series = {"": self.samples, **self.counts}
        starts = dict.fromkeys(series, 0)
        for event in (*self.events, None):
            for amount, samples in series.items():
                start = starts[amount]
                end = bisect_right(samples.time_ns, event.time_ns, start) if event else len(samples)
                if end > start:
                    yield Counts(amount, samples[start:end]) if amount else samples[start:end]
                starts[amount] = end
            if event:
                yield event
