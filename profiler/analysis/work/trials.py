"""Runs single iterations on paper, with a sample's numbers.

That tells which way the branches on counters and sizes go, and how long inner loops are, in
iterations that were never sampled. Trials are spread evenly over a loop's iterations, where
samples are spread over its time.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate

from profile_codelet.profiler.analysis.work.census import Stretch, whole_entry
from profile_codelet.profiler.analysis.work.position import Position
from profile_codelet.profiler.analysis.work.positions import iterations_until
from profile_codelet.profiler.analysis.work.sightings import Sighting
from profile_codelet.profiler.binary.induction.counters import Test
from profile_codelet.profiler.binary.induction.forms import (
    UNSIGNED,
    Form,
    compute,
    holds,
    operands_of,
)
from profile_codelet.profiler.binary.induction.regions import LEAVE, Region
from profile_codelet.profiler.binary.induction.values import FunctionValues
from profile_codelet.profiler.model.states import GOLDEN

MOST_TRIALS = 240
_PRIMES = (3, 5, 7, 11, 13, 17, 19)
_UNKNOWN = Form(0, ((-1, 1),))


class Trial:
    """One iteration of a region. `root` is the outermost loop whose iteration was chosen.

    Its counters go by their distance from the sample's iteration. Those of loops inside it go by
    their distance from the start.
    """

    def __init__(
        self, values: FunctionValues, sighting: Sighting, root: Region, shift: int, weight: float
    ) -> None:
        self.values, self.sighting, self.root, self.weight = values, sighting, root, weight
        self._varying = root.bit or -1
        self._iterations: dict[int, tuple[Region, int]] = (
            {root.header: (root, shift)} if root.loop else {}
        )
        self._ways: defaultdict[int, list[int]] = defaultdict(list)
        self._forms: dict[int, Form] = {}

    def inside(self, loop: Region, iteration: int, weight: float) -> "Trial":
        inner = Trial(self.values, self.sighting, self.root, 0, weight)
        inner._iterations = self._iterations | {loop.header: (loop, iteration)}
        inner._ways.update((to, ways) for to, ways in self._ways.items())
        scopes = self.values.symbols.scopes
        inner._forms = {s: form for s, form in self._forms.items() if not scopes[s] & loop.bit}
        return inner

    def note_edge(self, block: int, to: int) -> None:
        self._ways[to] = [*self._ways[to], block]

    def note_trips(self, loop: Region, trips: int) -> None:
        self._iterations[loop.header] = loop, trips - 1

    def number(self, form: Form) -> int | None:
        known = self._known(form)
        return None if known is _UNKNOWN else self.sighting.read(known)

    def _known(self, form: Form) -> Form:
        """In symbols as the sample has them."""
        scopes, result = self.values.symbols.scopes, form
        for symbol, coefficient in form.terms:
            if scopes[symbol] & self._varying:
                if (value := self._forms.get(symbol)) is None:
                    value = self._forms[symbol] = self._symbol(symbol)
                if value is _UNKNOWN:
                    return _UNKNOWN
                result = result.plus(value - Form(0, ((symbol, 1),)), coefficient)
        return result

    def _symbol(self, symbol: int) -> Form:
        definition = self.values.symbols.definitions[symbol]
        if definition[0] == "header" and definition[1] in self._iterations:
            return self._counter(symbol, *self._iterations[definition[1]])
        if definition[0] == "merge":
            arriving = self.values.merges[symbol]
            forms = [
                self._known(arriving[at]) for at in self._ways[definition[1]] if at in arriving
            ]
            return forms[0] if forms and all(form == forms[0] for form in forms) else _UNKNOWN
        numbers = []
        for operand in operands_of(definition):
            if (number := self.number(operand)) is None:
                return _UNKNOWN
            numbers.append(number)
        return Form(compute(definition, numbers)) if numbers else _UNKNOWN

    def _counter(self, symbol: int, loop: Region, iterations: int) -> Form:
        induction = self.values.inductions[loop]
        if (counter := induction.counters.get(symbol)) is None:
            is_first = not iterations and loop is not self.root
            return self._known(induction.starts[symbol]) if is_first else _UNKNOWN
        start = Form(0, ((symbol, 1),)) if loop is self.root else self._known(counter.start)
        step = self._known(counter.step)
        return _UNKNOWN if _UNKNOWN in (start, step) else start.plus(step, iterations)


@dataclass
class Outcome:
    """Where a branch can't be decided, the trial goes each way with a part of its `shares`."""

    trial: Trial
    shares: dict[int, float] = field(default_factory=dict)  # By node, as are the others.
    decided: dict[int, int] = field(default_factory=dict)
    trips: dict[int, int] = field(default_factory=dict)
    open_questions: int = 0  # The branches and inner loops that it could not work out.


Trials = Callable[[int], Outcome | None]
"""Any first few of them are spread over the loop's iterations. None: that one does not run."""


def trials_from_samples(
    values: FunctionValues, region: Region, stretches: Sequence[Stretch]
) -> Trials:
    ends = list(accumulate(max(0.0, it.iterations) for it in stretches))

    @cache
    def outcome(number: int) -> Outcome:
        # Steps of a simple fraction would meet the same places in each of several equal entries.
        index = bisect_right(ends, (0.5 + number * GOLDEN) % 1 * ends[-1])
        position, _, first, last = stretches[min(index, len(ends) - 1)]
        shift = first + int(_spread(number, len(_PRIMES) // 2) * (last - first + 1))
        return _run(Trial(values, position.sighting, region, shift, 1.0), region)

    return outcome


def trials_from_places(
    values: FunctionValues, region: Region, places: Sequence[Sequence[Position]]
) -> Trials:
    """For a loop over one of a few regions: they take turns, and each counts by its trips."""

    @cache
    def outcome(number: int) -> Outcome:
        turn, index = divmod(number, len(places))
        position = places[index][int(turn * GOLDEN % 1 * len(places[index]))]
        _, trips, first, last = whole_entry(position, position.trips or 0)
        shift = first + int(_spread(turn, 0) * (last - first + 1))
        return _run(Trial(values, position.sighting, region, shift, trips), region)

    return outcome


def trials_from_outside(outer: Trials, loop: Region) -> Trials:
    @cache
    def outcome(number: int) -> Outcome | None:
        around = outer(number)
        if around is None or not (trips := around.trips.get(loop.header)):
            return None
        depth = (loop.scope & ~around.trial.root.scope).bit_count()
        weight = around.trial.weight * around.shares[loop.header] * trips
        return _run(
            around.trial.inside(loop, int(_spread(number, depth - 1) * trips), weight), loop
        )

    return outcome


@cache
def _spread(number: int, dimension: int) -> float:
    """Halton's sequence: any first few points lie evenly between 0 and 1, in all dimensions."""
    base, rest, size, point = _PRIMES[dimension % len(_PRIMES)], number, 1.0, 0.0
    for _ in range(math.ceil(math.log(MOST_TRIALS, base))):
        rest, digit = divmod(rest, base)
        point += (digit + base // 2) % base * (size := size / base)
    return point


def _run(trial: Trial, region: Region) -> Outcome:
    values, outcome = trial.values, Outcome(trial)
    shares = outcome.shares
    shares[region.order[0]] = 1.0
    for node in region.order:
        if not (share := shares.get(node)):
            continue
        if child := region.children.get(node):
            edges = usual_exits(values, child)
            if trips := _trips(trial, child):
                outcome.trips[node] = trips
                trial.note_trips(child, trips)
        else:
            edges = [(node, to) for to in values.graph.successors[node]]
            if len(edges) > 1:
                edges = _ways_on(trial, region, node, outcome)
        outcome.open_questions += len(edges) > 1 or bool(child and node not in outcome.trips)
        for block, to in edges:
            trial.note_edge(block, to)
            following = values.regions.node(region, to)
            shares[following] = shares.get(following, 0.0) + share / len(edges)
    return outcome


def usual_exits(values: FunctionValues, loop: Region) -> list[tuple[int, int]]:
    """Beside a counted exit, one that also leaves the loop around it is taken for an error's."""
    counted, outer = values.inductions[loop].exit_blocks, loop.parent
    assert outer
    edges = [edge for edge in loop.exits if edge[1] not in values.regions.doomed]
    return [(at, to) for at, to in edges if not counted or at in counted or to in outer.blocks]


def _ways_on(trial: Trial, region: Region, block: int, outcome: Outcome) -> list[tuple[int, int]]:
    values, regions = trial.values, trial.values.regions
    ways = [to for to in values.graph.successors[block] if to not in regions.doomed]
    if region.loop:
        ways = [to for to in ways if regions.node(region, to) != LEAVE]
    if len(ways) > 1 and (test := values.tests.get(block)):
        is_taken = _is_taken(trial, test)
        if is_taken is not None:
            ways = [test.target if is_taken else test.otherwise]
            outcome.decided[block] = regions.node(region, ways[0])
    return [(block, to) for to in ways]


def _is_taken(trial: Trial, test: Test) -> bool | None:
    """A sample may give the difference of two pointers, and neither of them."""
    if test.condition not in UNSIGNED:
        difference = trial.number(test.left - test.right)
        return None if difference is None else holds(test.condition, test.bits, difference, 0)
    left, right = trial.number(test.left), trial.number(test.right)
    return None if left is None or right is None else holds(test.condition, test.bits, left, right)


def _trips(trial: Trial, loop: Region) -> int | None:
    exits = trial.values.inductions[loop].exits
    return iterations_until(
        exits, [(trial.number(it.first_distance), trial.number(it.step)) for it in exits]
    )
