"""What lies where in one process."""

from array import array
from bisect import bisect_left
from typing import NamedTuple


class Region(NamedTuple):
    """An address in it, less `bias`, is an offset into the file of that number."""

    start: int
    end: int
    bias: int
    file: int


_WORDS = len(Region._fields)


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
        words, numbers = self.regions, range(len(self.regions) // _WORDS)
        first = bisect_left(numbers, True, key=lambda n: words[n * _WORDS] < region.end)
        last = bisect_left(numbers, True, key=lambda n: words[n * _WORDS + 1] <= region.start)
        pieces = [region]
        if first < last:
            highest, lowest = self._region(first), self._region(last - 1)
            if highest.end > region.end:
                pieces.insert(0, highest._replace(start=region.end))
            if lowest.start < region.start:
                pieces.append(lowest._replace(end=region.start))
        new = array("Q", (word % (1 << 64) for piece in pieces for word in piece))
        words[first * _WORDS : last * _WORDS] = new

    def file_at(self, address: int) -> int:
        words, numbers = self.regions, range(len(self.regions) // _WORDS)
        number = bisect_left(numbers, True, key=lambda n: words[n * _WORDS] <= address)
        is_mapped = number < len(numbers) and address < words[number * _WORDS + 1]
        return words[number * _WORDS + 3] if is_mapped else self.anonymous_file

    def _region(self, number: int) -> Region:
        return Region(*self.regions[number * _WORDS : (number + 1) * _WORDS])
