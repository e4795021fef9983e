"""Reads from single samples how far each loop around them has come."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, pairwise
from statistics import fmean, median

from profile_codelet.profiler.analysis.work.ends import infer_ends, mean_length
from profile_codelet.profiler.analysis.work.position import Position
from profile_codelet.profiler.analysis.work.sightings import Sighting
from profile_codelet.profiler.analysis.work.trips import runs_to_its_end
from profile_codelet.profiler.binary.induction.counters import CountedExit, Induction, advance
from profile_codelet.profiler.binary.induction.forms import ZERO, Form
from profile_codelet.profiler.binary.induction.regions import Region
from profile_codelet.profiler.binary.induction.values import FunctionValues

# A count this large will not be reached, or has a pointer's upper half in it.
_LARGEST_COUNT = 1 << 40
_NEARLY_ALL = 0.98
_MOST_SEARCHES, _MOST_MOVING, _MOVES_FOR_A_STEP = 3, 24, 12


def as_count(number: int | None) -> int | None:
    return number if number is not None and abs(number) < _LARGEST_COUNT else None


def iterations_until(
    exits: Sequence[CountedExit], readings: Iterable[tuple[int | None, int | None]]
) -> int | None:
    """From each exit's distance and step."""
    least = None
    for counted, (distance, step) in zip(exits, readings, strict=True):
        if distance is None or step is None:
            return None
        left = as_count(counted.iterations_left(distance, step))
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
        if _only_wraps_inner_loop(loop, values, positions):
            _note_single_trip(values.inductions[loop], positions[loop])
        infer_ends(positions[loop], values, loop)
        _pass_pace_outward(positions[loop])
    return positions


def _only_wraps_inner_loop(
    loop: Region, values: FunctionValues, positions: Mapping[Region, Sequence[Position]]
) -> bool:
    """Versions of one source loop may form a nest, in which only one of them ever goes round.

    That shows where nearly all samples lie in an inner loop whose counted end leaves both.
    """
    if values.inductions[loop].exits:
        return False
    for inner in loop.children.values():
        found, counted = positions.get(inner, ()), values.inductions[inner].exit_blocks
        if len(found) >= _NEARLY_ALL * len(positions[loop]) and runs_to_its_end(found):
            leaves_both = any(at in counted and to not in loop.blocks for at, to in inner.exits)
            return leaves_both and all(it.trips != 1 for it in found)
    return False


def _note_single_trip(induction: Induction, positions: Sequence[Position]) -> None:
    induction.exits, induction.leaves_early = [CountedExit(ZERO, ZERO, Form(1), "lt", 64)], False
    for position in positions:
        position.left, position.done, position.counter = 1, 0, None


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


def _pass_pace_outward(positions: Sequence[Position]) -> None:
    """Without an entry's own trips, those of entries in outer entries of its length stand in."""
    inner = [(it, it.outer, (it.outer.trips or 0).bit_length()) for it in positions if it.outer]
    distances: defaultdict[int, list[int]] = defaultdict(list)
    for position, _, size in inner:
        if position.left and not position.trips:
            distances[size].append(position.left)
    usual = {size: length.value for size, it in distances.items() if (length := mean_length(it))}
    paces = []
    for position, outer, size in inner:
        trips = position.trips or usual.get(size)
        outer.is_paced = position.is_paced and trips is not None
        paces += [(outer, position.pace / trips)] if trips else []
    mean = fmean(pace for _, pace in paces) if paces else 1.0
    for outer, pace in paces:
        outer.pace = pace / mean
