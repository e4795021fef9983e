"""A set of perf events and the ring buffers that they write to."""

import errno
import fcntl
import mmap
import os
import sys

from profile_codelet.profiler.sampling.sources.perf import _ring
from profile_codelet.profiler.sampling.sources.perf.attributes import Attributes

_IOCTL_SET_OUTPUT = 0x2405
_IOCTL_ID = 0x80082407
# Of records that wait for a recorder that is busy or starved.
_MOST_WAITING_BYTES = 128 << 20


class LockedMemoryError(Exception):
    """Rings are locked in memory, and the user's allowance of that is used up."""


class Rings:
    """A ring keeps its first event alive; only further events that share it cost a descriptor."""

    def __init__(self, ring_bytes: int, shared: bool, interval_s: float, stack_bytes: int) -> None:
        self.ring_bytes = ring_bytes
        self._shared = shared
        self._reader = _ring.RingReader(interval_s, stack_bytes, _MOST_WAITING_BYTES)
        self._rings: dict[int, memoryview] = {}
        self._owners: dict[int, int] = {}
        self._descriptors: list[int] = []

    def __contains__(self, key: int) -> bool:
        return key in self._rings

    def add(self, key: int, attributes: Attributes, tid: int, cpu: int) -> int:
        """Opens an event that writes to the ring `key`, and returns the event's id."""
        descriptor = _ring.open_event(attributes.pack(), tid, cpu)
        try:
            event_id = int.from_bytes(fcntl.ioctl(descriptor, _IOCTL_ID, bytes(8)), sys.byteorder)
            if key in self._rings:
                fcntl.ioctl(descriptor, _IOCTL_SET_OUTPUT, self._owners[key])
            else:
                self._rings[key] = self._map(descriptor)
                self._reader.add(self._rings[key])
            if self._shared:
                self._descriptors.append(os.dup(descriptor))
                self._owners.setdefault(key, self._descriptors[-1])
        finally:
            os.close(descriptor)
        return event_id

    def take(self) -> bytes:
        return self._reader.take()

    def remove(self, key: int) -> None:
        """Ends an unshared event. Its last records come with the next `take`."""
        ring = self._rings.pop(key)
        self._reader.remove(ring)
        _ring.unmap_ring(ring)

    def close(self) -> None:
        self._reader.close()
        while self._descriptors:
            os.close(self._descriptors.pop())
        while self._rings:
            _ring.unmap_ring(self._rings.popitem()[1])

    def _map(self, descriptor: int) -> memoryview:
        try:
            return _ring.map_ring(descriptor, mmap.PAGESIZE + self.ring_bytes)
        except OSError as error:
            if error.errno in (errno.EPERM, errno.ENOMEM):
                raise LockedMemoryError from error
            raise
