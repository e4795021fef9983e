"""The addresses that each access of a nest covers, in the numbers of one sample."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from statistics import median_low
from typing import NamedTuple

from profile_codelet.profiler.analysis.work.addresses import levels_outward
from profile_codelet.profiler.analysis.work.arrays import (
    LoopArrays,
    Span,
    is_address,
    pid_of,
    spread,
)
from profile_codelet.profiler.analysis.work.dependence.nest import NestCode, Step
from profile_codelet.profiler.analysis.work.position import Position
from profile_codelet.profiler.binary.induction.forms import Form
from profile_codelet.profiler.binary.induction.regions import AGAIN, Region

_POSITIONS_TRIED = 6
_LEAST_DOUBT = 0.1


class InnerWalk(NamedTuple):
    """An inner loop's part in an address. `trips` is 0 unless a sample showed them exactly."""

    loop: Region
    stride_bytes: int
    trips: int
    most_trips: int


@dataclass(frozen=True)
class Reach:
    """From `start` in the sampled iteration. Without a `step_bytes` it moves irregularly.

    `start` is then the part of the address that stays, and `spans` are where it was seen.
    """

    instruction: int
    size_bytes: int
    stores: bool
    is_on_stack: bool
    accumulates: bool  # It only adds to its element, so another order only rounds differently.
    start: int | None
    step_bytes: int | None = None
    inner: tuple[InnerWalk, ...] = ()
    spans: tuple[Span, ...] = ()
    is_indexed: bool = False  # Its address is made from data.

    @property
    def is_fixed(self) -> bool:
        return self.step_bytes == 0 and not self.inner


class Iteration(NamedTuple):
    """The sampled one: how many came before it, and how many are to come."""

    before: int
    after: int
    doubt: float  # Relative, where the loop's length was inferred.
    reaches: list[Reach]

    @property
    def fewest(self) -> tuple[int, int]:
        """Before and after. A dependence is seen only within these."""
        return math.ceil(self.before * (1 - self.doubt)), math.ceil(self.after * (1 - self.doubt))

    @property
    def most(self) -> tuple[int, int]:
        """And it is ruled out only if there is none within these."""
        more = round((self.before + self.after) * self.doubt)
        return self.before + more, self.after + more


class Reaches:
    def __init__(self, code: NestCode, arrays: Mapping[Region, LoopArrays]) -> None:
        self._code, self._arrays = code, arrays

    def of(self, loop: Region) -> Iteration | None:
        """By the sample from which most can be read, and of those the nearest to the middle."""
        work, best = self._code.function.regions[loop], None
        mean_trips = round(work.trips.value) if work.trips else None
        for position in sorted(spread(work.positions, _POSITIONS_TRIED), key=_from_middle):
            trips = position.trips or mean_trips
            if position.done is not None and trips:
                before = position.done
            elif position.left is not None and trips:
                before = max(0, trips - position.left)
            else:
                continue
            after = position.left - 1 if position.left else max(0, trips - before - 1)
            after = max(0, after - self._last_is_empty(loop))
            is_exact = position.trips and not position.length_doubt
            doubt = 0.0 if is_exact else min(0.5, _LEAST_DOUBT + position.length_doubt)
            found = Iteration(before, after, doubt, list(self._reaches(loop, position)))
            best = min(best or found, found, key=_unread)
            if not _unread(best):
                break
        return best

    def _reaches(self, loop: Region, position: Position) -> Iterator[Reach]:
        code, walks = self._code, self._walks(loop, position)
        for region, block in code.blocks(loop):
            sums = code.accumulating(block)
            for step in code.steps(block):
                is_slot = code.is_on_stack(step.address) and code.is_fixed(step.address, loop)
                if step.use and (step.use.loads or step.use.stores) and not is_slot:
                    yield self._reach(
                        step, step.operation.address in sums, region, loop, position, walks
                    )

    def _reach(
        self,
        step: Step,
        accumulates: bool,
        region: Region,
        loop: Region,
        position: Position,
        walks: Mapping[Region, InnerWalk],
    ) -> Reach:
        assert step.use
        values, read = self._code.values, position.sighting.read
        instruction, address = step.operation.address, step.address
        is_on_stack = self._code.is_on_stack(address)
        common = instruction, step.use.size_bytes, step.use.stores, is_on_stack, accumulates
        inner: list[InnerWalk] = []
        for level, first, stride in levels_outward(address, region, values) if address else ():
            stride_bytes = read(stride)
            if stride_bytes is None:
                break
            if level is loop:
                reach = Reach(*common, read(first), stride_bytes, tuple(inner))
                # The code does not show where a pointer from memory leads.
                is_local = is_on_stack or position.sighting.is_in_frame(reach.start)
                return replace(reach, is_on_stack=is_local)
            if stride_bytes and level not in walks:
                break
            if stride_bytes:
                inner.append(walks[level]._replace(stride_bytes=stride_bytes))
        base = None
        if address:
            terms = tuple(it for it in address.terms if not values.symbols.scopes[it[0]] & loop.bit)
            base = read(Form(address.constant, terms))
        seen = self._arrays[region].spans_at.get(instruction) if region in self._arrays else None
        spans = tuple(seen.get(pid_of(position), ())) if seen else ()
        is_indexed = address is None or self._code.comes_from_data(address, loop)
        base = base if base and is_address(base) else None
        return Reach(*common, base, spans=spans, is_indexed=is_indexed)

    def _walks(self, loop: Region, position: Position) -> dict[Region, InnerWalk]:
        """Of the inner loops whose trips are known."""
        walks = {}
        for region in self._code.regions(loop)[1:]:
            if (work := self._code.function.regions.get(region)) is None:
                continue
            seen = {
                it.sighting: it.trips for it in work.positions if it.trips and not it.length_doubt
            }
            if seen:
                trips = seen.get(position.sighting) or median_low(seen.values())
                trips = max(1, trips - self._last_is_empty(region))
                walks[region] = InnerWalk(region, 0, trips, max(seen.values()))
            elif work.trips:
                walks[region] = InnerWalk(region, 0, 0, max(1, round(work.trips.value)))
        return walks

    def _last_is_empty(self, loop: Region) -> bool:
        """A loop that tests at the top has one more iteration, which only leaves it."""
        exits = self._code.values.inductions[loop].exit_blocks
        return loop.header in exits and AGAIN not in loop.successors[loop.header]


def _from_middle(position: Position) -> float:
    return abs((position.done or 0) / position.trips - 0.5) if position.trips else 1.0


def _unread(iteration: Iteration) -> int:
    return sum(it.start is None and not it.spans for it in iteration.reaches)
