"""The cycle counter: whether there is one, on which CPUs, and how long a cycle lasts."""

import os
import sys
from array import array
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import ExitStack
from operator import mul
from pathlib import Path

from profile_codelet.profiler.sampling.batch import Batch
from profile_codelet.profiler.sampling.events import Exit
from profile_codelet.profiler.sampling.sources.perf import _ring
from profile_codelet.profiler.sampling.sources.perf.attributes import (
    HARDWARE_CYCLES,
    TYPE_HARDWARE,
    Attributes,
)
from profile_codelet.profiler.system import procfs

DEVICES = Path("/sys/bus/event_source/devices")
_FIRST_GUESS_NS = 1 / 3
_REMEMBERED_INTERVALS = 128


def counts_cycles() -> bool:
    """Some hypervisors offer a counter that never moves."""
    for config in {HARDWARE_CYCLES, *hybrid_configs().values()}:
        try:
            descriptor = _ring.open_event(Attributes(TYPE_HARDWARE, config).pack(), 0, -1)
        except OSError:
            continue
        with open(descriptor, "rb", buffering=0) as counter:
            if int.from_bytes(counter.read(8), sys.byteorder):
                return True
    return False


def has_counters(count: int) -> bool:
    """Whether each kind of core can count cycles so many times over, without taking turns."""
    for config in set(hybrid_configs().values()) or {HARDWARE_CYCLES}:
        event, leader = Attributes(TYPE_HARDWARE, config).pack(), -1
        with ExitStack() as group:
            for _ in range(count):
                try:
                    descriptor = _ring.open_event(event, 0, -1, leader)
                except OSError:
                    return False
                group.callback(os.close, descriptor)
                leader = descriptor if leader < 0 else leader
    return True


def hybrid_configs(devices: Path = DEVICES) -> dict[int, int]:
    """The cycles event for each CPU where each kind of core has its own counters; else empty."""
    units = [path.parent for path in devices.glob("*/cpus")]
    if len(units) < 2:
        return {}
    return {
        cpu: int((unit / "type").read_text()) << 32 | HARDWARE_CYCLES
        for unit in units
        for cpu in procfs.parse_cpu_list((unit / "cpus").read_text())
    }


class CycleClock:
    """Converts the weights of samples from cycles to time.

    Between two samples of one thread by one event lie the second one's cycles and any pause. On a
    crowded machine most intervals hold one. So the first decile of recent intervals gives the
    length of a cycle, for each kind of core.
    """

    def __init__(self, core_kind_of: Callable[[int], int] = lambda event_id: 0) -> None:
        self._core_kind_of = core_kind_of
        self._previous_ns: defaultdict[int, dict[int, int]] = defaultdict(dict)  # By tid and event.
        self._cycle_ns: defaultdict[int, deque[float]] = defaultdict(
            lambda: deque(maxlen=_REMEMBERED_INTERVALS)
        )

    def convert(self, batch: Batch) -> None:
        samples = batch.samples
        kinds = {event_id: self._core_kind_of(event_id) for event_id in set(samples.event_id)}
        for tid, event_id, time_ns, cycles in zip(
            samples.tid, samples.event_id, samples.time_ns, samples.weight_ns, strict=True
        ):
            interval_ns = time_ns - self._previous_ns[tid].get(event_id, time_ns)
            self._previous_ns[tid][event_id] = time_ns
            # Outside 0.2 to 10 GHz the interval was a pause, or the kernel's search for the period.
            if 0.1 * cycles < interval_ns <= 5 * cycles:
                self._cycle_ns[kinds[event_id]].append(interval_ns / cycles)
        for event in batch.events:
            if isinstance(event, Exit):
                self._previous_ns.pop(event.tid, None)
        by_kind = {kind: sorted(seen)[len(seen) // 10] for kind, seen in self._cycle_ns.items()}
        by_id = {event_id: by_kind.get(kind, _FIRST_GUESS_NS) for event_id, kind in kinds.items()}
        samples.weight_ns = array(
            "d", map(mul, samples.weight_ns, map(by_id.__getitem__, samples.event_id))
        )
