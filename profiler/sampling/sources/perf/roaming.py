"""A few rings for whole stacks, lent to the CPUs that the program turns out to run on.

An event's stack copy has a fixed length, and so has its ring. So a CPU with a small ring has its
timers a second time, on standby. They take over while the CPU has one of these.
"""

from collections import Counter

from profile_codelet.profiler.sampling.sources.perf.budget import WHOLE_STACK_RING_BYTES
from profile_codelet.profiler.sampling.sources.perf.rings import LockedMemoryError, OpenEvent, Rings

# A ring moves only to a CPU that is clearly busier, since moving takes about a millisecond.
_LEAST_SAMPLES, _LEAST_LEAD = 3, 2


class RoamingRings:
    def __init__(self, rings: Rings, count: int) -> None:
        self._rings, self._count = rings, count
        self._events: dict[int, tuple[list[OpenEvent], list[OpenEvent]]] = {}
        self._lent: set[int] = set()
        self._just_switched: set[int] = set()

    def add_cpu(self, cpu: int, usual: list[OpenEvent], standby: list[OpenEvent]) -> None:
        """All are held. Those on `standby` are disabled, and have no ring."""
        self._events[cpu] = usual, standby

    def follow(self, samples_by_cpu: Counter[int]) -> None:
        # A thread that was being created during a switch may have inherited the earlier state.
        for cpu in self._just_switched:
            self._switch(cpu)
        self._just_switched.clear()
        for cpu, samples in samples_by_cpu.most_common():
            if cpu in self._lent or cpu not in self._events or samples < _LEAST_SAMPLES:
                continue
            if len(self._lent) == self._count:
                quietest = min(self._lent, key=samples_by_cpu.__getitem__, default=None)
                if quietest is None or samples <= _LEAST_LEAD * samples_by_cpu[quietest]:
                    return
                self._take_back(quietest)
            self._lend(cpu)

    def _lend(self, cpu: int) -> None:
        _, standby = self._events[cpu]
        try:
            for event in standby:
                self._rings.add(standby[0], event, WHOLE_STACK_RING_BYTES, hold=True)
        except (LockedMemoryError, OSError):
            self._count = len(self._lent)
            return
        self._lent.add(cpu)
        self._switch(cpu)
        self._just_switched.add(cpu)

    def _take_back(self, cpu: int) -> None:
        _, standby = self._events[cpu]
        self._lent.remove(cpu)
        self._switch(cpu)
        self._just_switched.add(cpu)
        self._rings.remove(standby[0])

    def _switch(self, cpu: int) -> None:
        """They overlap for a moment: a mapping that is reported twice is harmless."""
        usual, standby = self._events[cpu]
        wanted, unwanted = (standby, usual) if cpu in self._lent else (usual, standby)
        for turned_on, turned_off in zip(wanted, unwanted, strict=True):
            turned_on.switch(is_on=True)
            turned_off.switch(is_on=False)
