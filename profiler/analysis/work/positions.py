"""Reads from single samples how far each loop around them has come."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from statistics import fmean, median

from profile_codelet.profiler.analysis.work.estimate import Estimate
from profile_codelet.profiler.analysis.work.sightings import Sighting
from profile_codelet.profiler.binary.induction.counters import CountedExit, Induction, advance
from profile_codelet.profiler.binary.induction.forms import ZERO, Form, signed
from profile_codelet.profiler.binary.induction.regions import Region
from profile_codelet.profiler.binary.induction.values import FunctionValues

# A count this large has a pointer's upper half in it, which the code had cut off.
_LARGEST_COUNT = 1 << 40
_MOST_SEARCHES, _MOST_MOVING, _MOVES_FOR_A_STEP = 3, 24, 12
_FEWEST_FOR_A_LENGTH, _SURE_LENGTH, _NEARLY_ALL = 8, 0.1, 0.8


@dataclass(slots=True, eq=False)
class Position:
    """A sample's place in one entry of a loop, in iterations. What can't be read is None."""

    sighting: Sighting
    outer: "Position | None"
    left: int | None = None  # The present iteration included.
    done: int | None = None
    limit: int | None = None  # Where the counter will stop; only without `done`.
    counter: tuple[Form, int] | None = None  # Without both: a form, and its value in steps.
    # How fast iterations pass here, against the loop's mean, judged by the inner loops' trips.
    pace: float = 1.0
    length_doubt: float = 0.0  # Relative, where one end was inferred from other samples.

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
        self._values, self._loop = values, loop
        self._induction = induction = values.inductions[loop]
        self._moving = {
            Form(0, ((symbol, 1),)): counter.step
            for symbol, counter in induction.counters.items()
            if counter.step != ZERO
        }
        terms = induction.exits[0].distance.terms if induction.exits else ()
        self._limit = Form(0, tuple(it for it in terms if it[0] not in induction.counters))
        self._searches = 0
        self._stepless: list[tuple[Position, Form, int]] = []

    def read(self, sighting: Sighting, outer: Position | None) -> Position:
        position = Position(sighting, outer)
        if not self._moving:
            return position
        read, exits = sighting.read, self._induction.exits
        left = iterations_until(exits, [(read(it.distance), read(it.step)) for it in exits])
        done = as_count(read(self._induction.iteration))
        if done is not None:
            position.left, position.done = (left, done) if done >= 0 else (None, None)
        elif left is not None:
            position.left, position.limit = left, read(self._limit)
        elif not self._read_counter(position) and self._searches < _MOST_SEARCHES:
            self._add_pointers(sighting)
            self._read_counter(position)
        return position

    def finish(self) -> None:
        """A step that no sample holds divides all the distances that its counter has moved."""
        by_form: defaultdict[Form, list[tuple[Position, int]]] = defaultdict(list)
        for position, form, value in self._stepless:
            if not position.counter:
                by_form[form].append((position, value))
        for form, found in by_form.items():
            moves = [b - a for (_, a), (_, b) in pairwise(found) if a != b]
            # The longer half may lead from one entry's array to another's.
            moves = sorted(moves, key=abs)[: len(moves) // 2]
            if len(moves) >= _MOVES_FOR_A_STEP:
                step = math.gcd(*moves) * (1 if median(moves) > 0 else -1)
                for position, value in found:
                    position.counter = form, value // step

    def _read_counter(self, position: Position) -> bool:
        stepless = None
        for form, step in self._moving.items():
            if (value := position.sighting.read(form)) is None:
                continue
            if size := position.sighting.read(step):
                position.counter = form, value // size
                return True
            stepless = stepless or (position, form, value)
        self._stepless += filter(None, [stepless])
        return stepless is not None and self._searches > 0

    def _add_pointers(self, sighting: Sighting) -> None:
        """The counter may be out of reach, and a row's address that follows from it at hand."""
        self._searches += 1
        for form in sighting.point.forms():
            step = advance(form, self._loop, self._induction, self._values.symbols)
            if step and step != ZERO and len(self._moving) < _MOST_MOVING:
                self._moving.setdefault(Form(0, form.terms), step)


def read_positions(
    values: FunctionValues, sightings: Iterable[Sighting]
) -> defaultdict[Region, list[Position]]:
    """For each loop, those of all the samples within it, in order."""
    positions: defaultdict[Region, list[Position]] = defaultdict(list)
    readers = {loop: _LoopReader(values, loop) for loop in values.inductions}
    nests: dict[Region, list[tuple[_LoopReader, list[Position]]]] = {}
    for sighting in sightings:
        if (region := sighting.point.region) not in nests:
            loops = [it for it in region.outward() if it.loop]
            nests[region] = [(readers[it], positions[it]) for it in reversed(loops)]
        position = None
        for reader, found in nests[region]:
            found.append(position := reader.read(sighting, position))
    for loop in sorted(positions, key=lambda loop: -loop.scope.bit_count()):
        readers[loop].finish()
        _keep_one_measure(positions[loop])
        _find_other_ends(positions[loop], values.inductions[loop])
        _pass_pace_outward(positions[loop])
    return positions


def _keep_one_measure(positions: Sequence[Position]) -> None:
    """Progress can be told only between positions that were read in the same way."""
    ways: list[set[object]] = [
        {it.counter[0]}
        if it.counter
        else {name for name in ("left", "done") if getattr(it, name) is not None}
        for it in positions
    ]
    for commonest, _ in Counter(chain.from_iterable(ways)).most_common(1):
        for position, own in zip(positions, ways, strict=True):
            if commonest not in own:
                position.left = position.done = position.limit = position.counter = None


def _find_other_ends(positions: Sequence[Position], induction: Induction) -> None:
    """Where only one end can be read: equal entries have a sample near the other one.

    Entries that stop at one limit mostly start alike.
    """
    if any(it.trips for it in positions) or not induction.exits:
        return
    groups: defaultdict[int | None, list[tuple[Position, int]]] = defaultdict(list)
    for it in positions:
        if it.left is not None:
            groups[it.limit].append((it, it.left))
        elif it.done is not None and not induction.leaves_early:
            groups[None].append((it, it.done + 1))
    lengths = {limit: even_length([n for _, n in group]) for limit, group in groups.items()}
    sure = {limit: it for limit, it in lengths.items() if it and it.error < _SURE_LENGTH}
    # Those left out would be the rare ones, which may well be the short ones.
    if sum(len(groups[limit]) for limit in sure) < _NEARLY_ALL * sum(map(len, groups.values())):
        return
    for limit, group in groups.items():
        length = sure.get(limit) or Estimate(max(n for _, n in group), 0.0, 1 / len(group))
        for position, distance in group:
            position.length_doubt, rest = length.bias, round(length.value) - distance
            if position.left is None:
                position.left = rest + 1
            else:
                position.done = rest


def even_length(distances: Sequence[int]) -> Estimate | None:
    """The length of equal entries, from the iterations to or since one of their ends.

    None if too many lie near that end, as they do where some entries are shorter.
    """
    count = len(distances)
    if count < _FEWEST_FOR_A_LENGTH:
        return None
    longest = max(distances)
    third = math.ceil(longest / 3)
    expected, near = third / longest, sum(it <= third for it in distances) / count
    if near > expected + 0.03 + 2.5 * math.sqrt(expected * (1 - expected) / count):
        return None
    unseen = longest / count
    return Estimate(longest + int(unseen), 0.0, int(2.5 * unseen + 0.7) / longest)


def _pass_pace_outward(positions: Sequence[Position]) -> None:
    paces = [(it.outer, it.pace / trips) for it in positions if it.outer and (trips := it.trips)]
    mean = fmean(pace for _, pace in paces) if paces else 1.0
    for outer, pace in paces:
        outer.pace = pace / mean
