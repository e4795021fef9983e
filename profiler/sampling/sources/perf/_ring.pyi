def open_event(attributes: bytes, tid: int, cpu: int, leader: int = -1, /) -> int: ...
def map_ring(descriptor: int, size_bytes: int, /) -> memoryview: ...
def unmap_ring(ring: memoryview, /) -> None: ...

class RingReader:
    """Empties rings from a thread of its own, at least every `interval_s`.

    Once it holds `most_bytes` it leaves the rings alone, and the kernel counts what it then loses.
    """

    @property
    def silent_overflows(self) -> int:
        """How often a ring was full at one `take` and had nothing more, no count, by the next."""

    def __init__(self, interval_s: float, most_bytes: int, /) -> None: ...
    def add(self, ring: memoryview | bytearray, stack_bytes: int, /) -> None: ...
    def remove(self, ring: memoryview | bytearray, /) -> None:
        """Its last records come with the next `take`."""

    def take(self) -> bytes:
        """All the records so far."""

    def close(self) -> None:
        """Ends the thread and lets go of the rings."""
