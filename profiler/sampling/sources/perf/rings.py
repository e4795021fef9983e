"""A set of perf events and the ring buffers that they write to."""

import errno
import fcntl
import mmap
import os
import sys
from collections.abc import Iterable
from typing import NamedTuple

from profile_codelet.profiler.runtimes.cpython._watcher import Watcher
from profile_codelet.profiler.sampling.sources.perf import _ring
from profile_codelet.profiler.sampling.sources.perf.attributes import Attributes

_IOCTL_ENABLE, _IOCTL_DISABLE, _IOCTL_SET_OUTPUT = 0x2400, 0x2401, 0x2405
_IOCTL_ID = 0x80082407
# Of records that wait for a recorder that is busy or starved.
_MOST_WAITING_BYTES = 128 << 20


class LockedMemoryError(Exception):
    """Rings are locked in memory, and the user's allowance of that is used up."""


class OpenEvent(NamedTuple):
    id: int
    descriptor: int
    stack_bytes: int
    cpu: int

    def switch(self, is_on: bool) -> None:
        """Also in every thread that has inherited it."""
        fcntl.ioctl(self.descriptor, _IOCTL_ENABLE if is_on else _IOCTL_DISABLE, 0)


class Rings:
    """A ring keeps its first event alive, so an event costs a descriptor only with `hold`."""

    def __init__(self, interval_s: float, backlog_bytes: int) -> None:
        self._reader = _ring.RingReader(interval_s, min(backlog_bytes, _MOST_WAITING_BYTES))
        self._rings: dict[object, memoryview] = {}
        self._owners: dict[object, int] = {}
        self._descriptors: set[int] = set()
        self._cpus: dict[object, int] = {}
        self._watcher: Watcher | None = None

    def __contains__(self, key: object) -> bool:
        return key in self._rings

    @property
    def silent_overflows(self) -> int:
        return self._reader.silent_overflows

    def open(self, attributes: Attributes, tid: int, cpu: int) -> OpenEvent:
        """An event without a ring."""
        descriptor = _ring.open_event(attributes.pack(), tid, cpu)
        self._descriptors.add(descriptor)
        event_id = int.from_bytes(fcntl.ioctl(descriptor, _IOCTL_ID, bytes(8)), sys.byteorder)
        return OpenEvent(event_id, descriptor, attributes.stack_bytes, cpu)

    def add(self, key: object, event: OpenEvent, ring_bytes: int, hold: bool) -> None:
        """Makes it write to the ring `key`, whose first event must be held until then."""
        try:
            if key in self._rings:
                fcntl.ioctl(event.descriptor, _IOCTL_SET_OUTPUT, self._owners[key])
            else:
                self._rings[key] = self._map(event.descriptor, ring_bytes)
                self._reader.add(self._rings[key], event.stack_bytes)
                self._owners[key], self._cpus[key] = event.descriptor, event.cpu
                self._show(key, self._rings[key])
        finally:
            if not hold:
                self.let_go(event)

    def let_go(self, event: OpenEvent) -> None:
        """Closes its descriptor, which ends any but the first event of a ring."""
        self._descriptors.remove(event.descriptor)
        os.close(event.descriptor)

    def show_to(self, watcher: Watcher, timers: Iterable[OpenEvent]) -> None:
        """It must be stopped before the rings are closed."""
        self._watcher = watcher
        for key, ring in self._rings.items():
            self._show(key, ring)
        for timer in timers:
            watcher.add_timer(timer.cpu, timer.descriptor)

    def take(self) -> bytes:
        return self._reader.take()

    def remove(self, key: object) -> None:
        """That ends an event that is not held. Its last records come with the next `take`."""
        ring = self._rings.pop(key)
        self._show(key, None)
        del self._owners[key], self._cpus[key]
        self._reader.remove(ring)
        _ring.unmap_ring(ring)

    def close(self) -> None:
        self._reader.close()
        while self._descriptors:
            os.close(self._descriptors.pop())
        while self._rings:
            _ring.unmap_ring(self._rings.popitem()[1])

    def _show(self, key: object, ring: memoryview | None) -> None:
        """A CPU's own ring has that CPU as its key."""
        if self._watcher:
            self._watcher.set_ring(self._cpus[key], key != self._cpus[key], ring)

    def _map(self, descriptor: int, ring_bytes: int) -> memoryview:
        try:
            return _ring.map_ring(descriptor, mmap.PAGESIZE + ring_bytes)
        except OSError as error:
            if error.errno in (errno.EPERM, errno.ENOMEM):
                raise LockedMemoryError from error
            raise
