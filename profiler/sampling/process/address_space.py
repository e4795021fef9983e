"""What lies where in one process."""

from array import array
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple


class Region(NamedTuple):
    """An address in it, less `bias`, is an offset into the file of that number."""

    start: int
    end: int
    bias: int
    file: int


_WORDS = len(Region._fields)
_MOST_JOINED = 256


class AddressSpace(NamedTuple):
    """In the form that the unwinder's C searches. Where nothing is mapped counts as anonymous."""

    # The words of each region, by falling address: new mappings mostly lie below the old ones.
    regions: "array[int]"
    anonymous_file: int

    def forked(self, anonymous_file: int) -> "AddressSpace":
        """A child's copy, whose anonymous memory is its own."""
        words = self.regions[:]
        files = (anonymous_file if it == self.anonymous_file else it for it in words[3::_WORDS])
        words[3::_WORDS] = array("Q", files)
        return AddressSpace(words, anonymous_file)

    def map(self, region: Region) -> None:
        """Replaces whatever lay there."""
        first, last = self._overlapping(region.start, region.end)
        pieces = [region]
        if first < last:
            highest, lowest = self._region(first), self._region(last - 1)
            if highest.end > region.end:
                pieces.insert(0, highest._replace(start=region.end))
            if lowest.start < region.start:
                pieces.append(lowest._replace(end=region.start))
        new = array("Q", (word % (1 << 64) for piece in pieces for word in piece))
        self.regions[first * _WORDS : last * _WORDS] = new

    def file_at(self, address: int) -> int:
        words, numbers = self.regions, range(len(self.regions) // _WORDS)
        number = bisect_left(numbers, True, key=lambda n: words[n * _WORDS] <= address)
        is_mapped = number < len(numbers) and address < words[number * _WORDS + 1]
        return words[number * _WORDS + 3] if is_mapped else self.anonymous_file

    def all_regions(self) -> Iterator[Region]:
        return map(self._region, range(len(self.regions) // _WORDS))

    def files_in(self, start: int, end: int) -> set[int]:
        first, last = self._overlapping(start, end)
        return {self._region(number).file for number in range(first, last)}

    def anonymous_span(self, address: int) -> tuple[int, int] | None:
        """The executable memory without a file around an address, as far as it has no hole."""
        first, last = self._overlapping(address, address + 1)
        if first == last or self._region(first).file != self.anonymous_file:
            return None
        start, end, _, _ = self._region(first)
        for number in range(first - 1, max(-1, first - _MOST_JOINED), -1):
            if (above := self._region(number))[::3] != (end, self.anonymous_file):
                break
            end = above.end
        for number in range(last, min(len(self.regions) // _WORDS, last + _MOST_JOINED)):
            if (below := self._region(number))[1::2] != (start, self.anonymous_file):
                break
            start = below.start
        return start, end

    def _overlapping(self, start: int, end: int) -> tuple[int, int]:
        words, numbers = self.regions, range(len(self.regions) // _WORDS)
        first = bisect_left(numbers, True, key=lambda n: words[n * _WORDS] < end)
        return first, bisect_left(numbers, True, key=lambda n: words[n * _WORDS + 1] <= start)

    def _region(self, number: int) -> Region:
        return Region(*self.regions[number * _WORDS : (number + 1) * _WORDS])
