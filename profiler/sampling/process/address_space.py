"""What lies where in one process."""

from bisect import bisect_right
from operator import itemgetter
from typing import NamedTuple

from profile_codelet.profiler.sampling.process.code_files import CodeFile

_START, _END = itemgetter(0), itemgetter(1)


class Region(NamedTuple):
    """An address in it less `bias` is an offset into the file. No file: anonymous memory."""

    start: int
    end: int
    bias: int
    file: CodeFile | None


class AddressSpace:
    """`frames` remembers the frame of each address that was hit, until the map changes there."""

    def __init__(self, pid: int, regions: tuple[Region, ...] = ()) -> None:
        self.pid = pid
        self.frames: dict[int, int] = {}
        self.generation = 0
        self._regions = list(regions)

    def forked(self, pid: int) -> "AddressSpace":
        return AddressSpace(pid, tuple(self._regions))

    def map(self, region: Region) -> None:
        first = bisect_right(self._regions, region.start, key=_END)
        last = bisect_right(self._regions, region.end - 1, key=_START)
        covered = self._regions[first:last]
        if covered == [region]:
            return
        pieces = [region]
        if covered and covered[0].start < region.start:
            pieces.insert(0, covered[0]._replace(end=region.start))
        if covered and covered[-1].end > region.end:
            pieces.append(covered[-1]._replace(start=region.end))
        self._regions[first:last] = pieces
        if any(piece.file for piece in (region, *covered)):
            self.frames.clear()
            self.generation += 1

    def holds_code_at(self, address: int) -> bool:
        return self._region_at(address) is not None

    def locate(self, address: int) -> tuple[CodeFile | None, int]:
        """The file and the offset in it, or None and the address."""
        region = self._region_at(address)
        return (region.file, address - region.bias) if region and region.file else (None, address)

    def _region_at(self, address: int) -> Region | None:
        index = bisect_right(self._regions, address, key=_START) - 1
        return self._regions[index] if index >= 0 and address < self._regions[index].end else None
