"""Reads from single samples how far each loop around them has come."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from profile_codelet.profiler.analysis.work.sightings import Sighting
from profile_codelet.profiler.binary.induction.counters import CountedExit
from profile_codelet.profiler.binary.induction.forms import ZERO, Form, signed
from profile_codelet.profiler.binary.induction.regions import Region
from profile_codelet.profiler.binary.induction.values import FunctionValues

# A count this large has a pointer's upper half in it, which the code had cut off.
_LARGEST_COUNT = 1 << 40


@dataclass(slots=True, eq=False)
class Position:
    """A sample's place in one entry of a loop, in iterations. What can't be read is None."""

    sighting: Sighting
    outer: "Position | None"
    left: int | None = None  # The present iteration included.
    done: int | None = None
    limit: int | None = None  # Where the counter will stop; only without `done`.
    counter: tuple[int, int] | None = None  # Without both: a symbol, and its value in steps.

    @property
    def trips(self) -> int | None:
        return None if self.left is None or self.done is None else self.left + self.done

    @property
    def is_known(self) -> bool:
        return not (self.left is None and self.done is None and self.counter is None)

    def progress_to(self, later: "Position") -> int | None:
        if self.left is not None and later.left is not None:
            return self.left - later.left
        if self.done is not None and later.done is not None:
            return later.done - self.done
        if self.counter and later.counter and self.counter[0] == later.counter[0]:
            return later.counter[1] - self.counter[1]
        return None

    def may_share_entry(self, other: "Position") -> bool:
        """False if anything that one entry leaves alone has changed."""
        mine, theirs = self.sighting, other.sighting
        if _differ(self.trips, other.trips) or _differ(self.limit, other.limit):
            return False
        here, there = self.outer, other.outer
        while here and there:
            if here.progress_to(there):
                return False
            here, there = here.outer, there.outer
        return all(a == b for a, b in zip(mine.callers, theirs.callers, strict=False))


def _differ(first: int | None, second: int | None) -> bool:
    return first is not None and second is not None and first != second


def as_count(number: int | None) -> int | None:
    return number if number is None or abs(number) < _LARGEST_COUNT else signed(number, 32)


def iterations_until(
    exits: Sequence[CountedExit], readings: Iterable[tuple[int | None, int | None]]
) -> int | None:
    """From each exit's distance and step."""
    least = None
    for counted, (distance, step) in zip(exits, readings, strict=True):
        if (distance := as_count(distance)) is None or (step := as_count(step)) is None:
            return None
        left = counted.iterations_left(distance, step)
        if left is not None and (least is None or left < least):
            least = left
    return least


class _LoopReader:
    def __init__(self, values: FunctionValues, loop: Region) -> None:
        self._induction = induction = values.inductions[loop]
        self._counters = [
            (symbol, Form(0, ((symbol, 1),)), counter.step)
            for symbol, counter in induction.counters.items()
            if counter.step != ZERO
        ]
        terms = induction.exits[0].distance.terms if induction.exits else ()
        self._limit = Form(0, tuple(it for it in terms if it[0] not in induction.counters))

    def read(self, sighting: Sighting, outer: Position | None) -> Position:
        if not self._counters:
            return Position(sighting, outer)
        read, exits = sighting.read, self._induction.exits
        left = iterations_until(exits, [(read(it.distance), read(it.step)) for it in exits])
        done = as_count(read(self._induction.iteration))
        if done is not None:
            return Position(sighting, outer, left, done) if done >= 0 else Position(sighting, outer)
        if left is not None:
            return Position(sighting, outer, left, limit=read(self._limit))
        for symbol, form, step in self._counters:
            if (value := read(form)) is not None and (size := read(step)):
                return Position(sighting, outer, counter=(symbol, value // size))
        return Position(sighting, outer)


def read_positions(
    values: FunctionValues, sightings: Iterable[Sighting]
) -> defaultdict[Region, list[Position]]:
    """For each loop, those of all the samples within it, in order."""
    positions: defaultdict[Region, list[Position]] = defaultdict(list)
    nests: dict[Region, list[tuple[_LoopReader, list[Position]]]] = {}
    for sighting in sightings:
        if (region := sighting.point.region) not in nests:
            loops = [it for it in region.outward() if it.loop]
            nests[region] = [(_LoopReader(values, it), positions[it]) for it in reversed(loops)]
        position = None
        for reader, found in nests[region]:
            found.append(position := reader.read(sighting, position))
    return positions
