"""Lets a thread that is done with its own share of the work take over pieces of another's.

Equal shares take unequal time on a hybrid CPU, or in a virtual machine whose cores have
different neighbours.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Generic, TypeVar

Piece = TypeVar("Piece")

# Where a share is cut. Large pieces come first and small ones last, so that threads end together.
# They are few, since each costs some 25 µs of Python in caches that the kernel has emptied.
CUTS = (0.65, 0.88)


class Pieces(Generic[Piece]):
    def __init__(self, shares: Sequence[Sequence[Piece]]) -> None:
        self.shares = shares
        self._waiting = [deque[Piece]() for _ in shares]

    def taken_by(self, part: int) -> Iterator[Piece]:
        """A share is open only once its thread has begun, so repetitions need no reset."""
        self._waiting[part].clear()  # A failed repetition may have left some.
        self._waiting[part].extend(self.shares[part])
        for waiting in self._waiting[part:] + self._waiting[:part]:
            while waiting:
                try:
                    piece = waiting.popleft()
                except IndexError:  # Another thread took the last one since the test.
                    break
                yield piece


def cut(items: range, cuts: int = len(CUTS), multiple: int = 1) -> list[range]:
    """At most `cuts` + 1 pieces, which start at a multiple from the first item."""
    inner = (round(share * len(items) / multiple) * multiple for share in CUTS[:cuts])
    starts = sorted({0, *(start for start in inner if start < len(items))})
    return [items[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]


def split(items: range, parts: int) -> list[range]:
    return [items[len(items) * n // parts : len(items) * (n + 1) // parts] for n in range(parts)]
