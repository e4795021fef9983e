"""The cycle counter: whether there is one, on which CPUs, and how long a cycle lasts."""

import os
import sys
from collections import defaultdict, deque
from collections.abc import Callable
from pathlib import Path

from profile_codelet.profiler.sampling.events import Event, Exit, Hit
from profile_codelet.profiler.sampling.sources.perf import _ring
from profile_codelet.profiler.sampling.sources.perf.attributes import (
    HARDWARE_CYCLES,
    TYPE_HARDWARE,
    Attributes,
)
from profile_codelet.profiler.system import procfs

_DEVICES = Path("/sys/bus/event_source/devices")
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


def hybrid_configs(devices: Path = _DEVICES) -> dict[int, int]:
    """The cycles event for each CPU where each kind of core has its own counters; else empty."""
    units = [path.parent for path in devices.glob("*/cpus")]
    if len(units) < 2:
        return {}
    return {
        cpu: int((unit / "type").read_text()) << 32 | HARDWARE_CYCLES
        for unit in units
        for cpu in procfs.parse_cpu_list((unit / "cpus").read_text())
    }


def online_cpus() -> list[int]:
    """All of them: a program may widen the affinity that it was started with."""
    listed = procfs.parse_cpu_list(procfs.read("/sys/devices/system/cpu/online").decode())
    return sorted({*listed, *os.sched_getaffinity(0)})


class CycleClock:
    """Converts the weights of hits from cycles to time.

    Between two hits of one thread on one CPU lie the second one's cycles and any pause. So the
    lower quartile of recent intervals gives the length of a cycle, for each kind of core.
    """

    def __init__(self, core_kind_of: Callable[[int], int] = lambda source: 0) -> None:
        self._core_kind_of = core_kind_of
        self._previous: dict[int, Hit] = {}
        self._cycle_ns: defaultdict[int, deque[float]] = defaultdict(
            lambda: deque(maxlen=_REMEMBERED_INTERVALS)
        )

    def convert(self, events: list[Event]) -> list[Event]:
        for event in events:
            if isinstance(event, Hit):
                self._learn(event)
            elif isinstance(event, Exit):
                self._previous.pop(event.tid, None)
        cycle_ns = {kind: sorted(seen)[len(seen) // 4] for kind, seen in self._cycle_ns.items()}

        def timed(hit: Hit) -> Hit:
            length_ns = cycle_ns.get(self._core_kind_of(hit.source), _FIRST_GUESS_NS)
            return hit._replace(weight_ns=hit.weight_ns * length_ns)

        return [timed(event) if isinstance(event, Hit) else event for event in events]

    def _learn(self, hit: Hit) -> None:
        previous = self._previous.get(hit.tid)
        self._previous[hit.tid] = hit
        if previous is None or previous.source != hit.source or not hit.weight_ns:
            return
        cycle_ns = (hit.time_ns - previous.time_ns) / hit.weight_ns
        # Outside 0.2 to 10 GHz the interval was a pause, or the kernel's search for the period.
        if 0.1 <= cycle_ns <= 5:
            self._cycle_ns[self._core_kind_of(hit.source)].append(cycle_ns)
