"""How often each block and inner loop runs in one iteration of a region.

Trials decide the branches on counters and sizes. For those on data there is only the time that
each side took, which gives a rough probability and wide limits.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

from profile_codelet.profiler.analysis.work.branch_heat import (
    UNSEEN_SAMPLES,
    BlockHeat,
    Chance,
    TimeFit,
    block_cost,
    chances_by_arrivals,
)
from profile_codelet.profiler.analysis.work.trials import Outcome, usual_exits
from profile_codelet.profiler.binary.induction.counters import Test
from profile_codelet.profiler.binary.induction.forms import Form, operands_of
from profile_codelet.profiler.binary.induction.regions import LEAVE, Region
from profile_codelet.profiler.binary.induction.values import FunctionValues

# A test on counters that no trial can decide is on addresses: whether a loop's arrays overlap.
_OVERLAP_DOUBT = 0.03
_MINOR = 0.1
_TRIALS_OFF = 2  # How many too many of the evenly spread trials may go one way.
_LEAST_DECIDED_SHARE, _MOST_MIXED_SHARE = 0.25, 0.15


class Evidence(NamedTuple):
    heat: Mapping[int, BlockHeat]  # By block, as is the next.
    calling: Mapping[int, float]  # Samples in what it calls.
    nested: Mapping[Region, float]  # Samples in each loop, with its inner loops and callees.
    skipped: Mapping[Region, float]  # About how often a loop's test lets it not even start.
    varying: Set[Region]  # The loops whose samples show several trips.


class Knowledge(NamedTuple):
    """Of one region."""

    outcomes: Sequence[Outcome]
    is_even: bool  # The trials are spread over its iterations, and not over its time.
    trips: float | None  # For the blocks that its last iteration does not reach.
    inner_instructions: Mapping[int, float]  # In an entry of each inner loop, where known.
    # For each iteration of a loop of few and constant trips, the nodes that its samples lay in.
    nodes_by_iteration: Sequence[Counter[int]]


_CERTAIN = Chance(1.0, 1.0, 1.0)


class Frequencies:
    def __init__(
        self, values: FunctionValues, region: Region, known: Knowledge, evidence: Evidence
    ) -> None:
        self._values, self._region, self._known, self._evidence = values, region, known, evidence
        self._chances: dict[int, dict[int, Chance]] = {}
        self.on_data: list[int] = []
        """The nodes whose way on was taken from their samples."""
        self._ways = ways = {node: self._usual_ways(node) for node in region.order}
        self._sides = _sides(region.order, ways)
        self._sampled = {it for it in ways if self._own_samples([it]) + self._deep_samples([it])}
        self._cold_loops = self._fewest_unsampled_loops(ways)
        for node, following in ways.items():
            chances = dict.fromkeys(following, _CERTAIN)
            if len(following) > 1:
                chances = (
                    self._from_trials(node)
                    or self._from_exits(node)
                    or self._from_guard(node)
                    or self._from_iterations(node)
                    or {}
                )
            if following and not chances:
                self.on_data.append(node)
                chances = dict.fromkeys(following, Chance(1 / len(following), 0.0, 1.0))
            self._chances[node] = self._with_exit(node, chances, known.trips)
        self.of = self._spread()
        if self.on_data:
            self._fit_to_time()

    def runs(self, node: int) -> Chance:
        return self.limits({node: 1})

    def limits(self, amounts: Mapping[int, int]) -> Chance:
        """Of the sum of the nodes' amounts in one iteration."""
        likely = sum(amount * self.of.get(node, 0.0) for node, amount in amounts.items())
        least: defaultdict[int, float] = defaultdict(float)
        most: defaultdict[int, float] = defaultdict(float)
        for node in reversed(self._region.order):
            own, chances = amounts.get(node, 0), self._chances[node]
            if own or not most.keys().isdisjoint(chances):
                least[node] = own + _extreme(chances, least, is_most=False)
                most[node] = own + _extreme(chances, most, is_most=True)
        first = self._region.order[0]
        return Chance(likely, min(likely, least[first]), max(likely, most[first]))

    def is_unpredictable(self, node: int) -> bool:
        return node in self.on_data and all(it.likely < 0.95 for it in self._chances[node].values())

    def _usual_ways(self, node: int) -> list[int]:
        values, region = self._values, self._region
        if child := region.children.get(node):
            blocks = [to for _, to in usual_exits(values, child)]
        else:
            blocks = [to for to in values.graph.successors[node] if to not in values.regions.doomed]
        nodes = dict.fromkeys(values.regions.node(region, to) for to in blocks)
        return [to for to in nodes if to != LEAVE or not region.loop]

    def _with_exit(
        self, node: int, chances: dict[int, Chance], trips: float | None
    ) -> dict[int, Chance]:
        induction = self._values.inductions.get(self._region)
        if not (trips and induction and node in induction.exit_blocks):
            return chances
        if induction.instant_exit and node == induction.instant_exit.block:
            return chances  # An entry that leaves there has no iteration to speak of.
        return {to: Chance(*(it * (1 - 1 / trips) for it in each)) for to, each in chances.items()}

    def _deep_samples(self, nodes: Sequence[int]) -> float:
        children, evidence = self._region.children, self._evidence
        return sum(
            evidence.nested.get(children[it], 0) if it in children else evidence.calling.get(it, 0)
            for it in nodes
        )

    def _own_samples(self, nodes: Sequence[int]) -> float:
        blocks = (
            it for it in nodes if it in self._evidence.heat and it not in self._region.children
        )
        return sum(sum(self._evidence.heat[it]) for it in blocks)

    def _only_beyond(self, node: int) -> dict[int, list[int]]:
        """For each way on, the nodes with samples that no other way leads to."""
        return {to: list(self._sampled.intersection(it)) for to, it in self._sides[node].items()}

    def _from_trials(self, node: int) -> dict[int, Chance] | None:
        weights, outcomes = dict.fromkeys(self._sides[node], 0.0), self._known.outcomes
        reached = 0.0
        for outcome in outcomes:
            reached += (weight := outcome.trial.weight * outcome.shares.get(node, 0.0))
            if node in outcome.decided:
                weights[outcome.decided[node]] += weight
        if not (total := sum(weights.values())) or total < _LEAST_DECIDED_SHARE * reached:
            return None
        if not self._known.is_even and total not in weights.values():
            return None
        rare = 1 / (1 + len(outcomes))
        grain = 0.0 if total in weights.values() else _TRIALS_OFF * rare
        chances = {
            to: Chance(it / total, max(0.0, it / total - grain), min(1.0, it / total + grain))
            for to, it in weights.items()
        }
        for to, side in self._only_beyond(node).items():
            # A side that has samples does run, if too seldom for a trial to meet it.
            if not weights[to] and (samples := self._own_samples(side) + self._deep_samples(side)):
                if samples > UNSEEN_SAMPLES + rare * self._evidence.nested[self._region]:
                    return None
                chances = {n: it._replace(least=it.least * (1 - rare)) for n, it in chances.items()}
                chances[to] = Chance(0.0, 0.0, rare)
        return chances

    def _from_exits(self, node: int) -> dict[int, Chance] | None:
        """An inner loop ends on its counter, unless samples lie where only another exit leads."""
        if (child := self._region.children.get(node)) is None:
            return None
        counted = self._values.inductions[child].exit_blocks
        ends = {
            self._values.regions.node(self._region, to) for at, to in child.exits if at in counted
        }
        beyond = self._only_beyond(node)
        if (
            len(ends) != 1
            or not ends <= beyond.keys()
            or any(beyond[to] for to in beyond.keys() - ends)
        ):
            return None
        return dict.fromkeys(ends, _CERTAIN)

    def _from_guard(self, node: int) -> dict[int, Chance] | None:
        """For a branch of which only one side has samples, where there is reason to believe so."""
        sides = self._only_beyond(node)
        taken = [to for to, side in sides.items() if side]
        if len(taken) != 1:
            return None
        to, test = taken[0], self._values.tests.get(node)
        forms = (test.left - test.right,) if test else ()
        deep, doubt = self._deep_samples(sides[to]), None
        scope = self._values.symbols.scope_of(forms)
        if test and self._region.loop and not scope & self._region.bit:
            # It goes one way throughout an entry, but data may send the next entry the other way.
            is_seen = deep + self._own_samples(sides[to]) >= UNSEEN_SAMPLES
            doubt = 0.0 if is_seen and (deep or not self._depends_on_data(forms, -1)) else None
        elif deep and all(self._cold_loops[it] > self._cold_loops[to] for it in sides if it != to):
            doubt = UNSEEN_SAMPLES / (UNSEEN_SAMPLES + deep)
        elif deep and test:
            doubt = self._doubt_of_size_test(self._alternatives(test, to), sides[to])
            if (
                doubt is None
                and self._region.loop
                and not self._depends_on_data(forms, self._region.bit)
            ):
                doubt = _OVERLAP_DOUBT
        if doubt is None:
            return None
        return dict.fromkeys(sides, Chance(0.0, 0.0, doubt)) | {to: Chance(1.0, 1 - doubt, 1.0)}

    def _from_iterations(self, node: int) -> dict[int, Chance] | None:
        """For a branch between loops that goes the same way whenever the counter is the same."""
        sides = self._only_beyond(node)
        if not all(self._deep_samples(side) for side in sides.values()):
            return None
        shares, mixed = dict.fromkeys(sides, 0.0), 0.0
        for nodes in self._known.nodes_by_iteration:
            seen = {to: sum(nodes[it] for it in side) for to, side in sides.items()}
            total = sum(seen.values())
            mixed += 1 - max(seen.values()) / total if total else 1
            for to in sides if total else ():
                shares[to] += seen[to] / total
        count = sum(shares.values())
        if not count or mixed > _MOST_MIXED_SHARE * count:
            return None
        doubt = mixed / count
        return {
            to: Chance(it / count, max(0.0, it / count - doubt), min(1.0, it / count + doubt))
            for to, it in shares.items()
        }

    def _alternatives(self, test: Test, to: int) -> list[Form]:
        """Of which each by itself can send the branch this way, whatever the others are."""
        difference = test.left - test.right
        if test.condition in ("eq", "ne") and not test.right.terms and len(difference.terms) == 1:
            is_taken = self._values.regions.node(self._region, test.target) == to
            definition = self._values.symbols.definitions[difference.terms[0][0]]
            if not difference.constant and definition[0] == (
                "and" if is_taken == (test.condition == "eq") else "or"
            ):
                return [it for it in operands_of(definition) if it.terms]
        return [difference]

    def _doubt_of_size_test(self, tested: Sequence[Form], side: Sequence[int]) -> float | None:
        """A test of nothing but the length of a loop behind it spares the loop an empty entry."""
        for child in filter(None, map(self._region.children.get, side)):
            for loop in filter(self._evidence.nested.get, child.walk()):
                sizes = self._leaves(
                    [it.first_distance for it in self._values.inductions[loop].exits]
                )
                if any(self._leaves([form]) <= sizes for form in tested):
                    return self._evidence.skipped.get(loop, 0.0)
        return None

    def _depends_on_data(self, forms: Sequence[Form], scope: int) -> bool:
        """Of what varies in the loops of `scope`."""
        varying = {it for it in self._leaves(forms) if self._values.symbols.scopes[it] & scope}
        loops = (self._values.inductions[it] for it in self._region.outward() if it.loop)
        return bool(varying.difference(*(it.counters for it in loops)))

    def _leaves(self, forms: Sequence[Form]) -> set[int]:
        leaves: set[int] = set()
        seen: set[int] = set()
        pending = [symbol for form in forms for symbol in form.symbols]
        while pending:
            if (symbol := pending.pop()) not in seen:
                seen.add(symbol)
                definition = self._values.symbols.definitions[symbol]
                parts = operands_of(definition)
                if definition[0] == "select":
                    parts = (parts[0] - parts[1], *parts[2:])
                parts = parts or tuple(self._values.merges.get(symbol, {}).values())
                pending += (it for part in parts for it in part.symbols)
                leaves.update(() if parts else [symbol])
        return leaves

    def _fewest_unsampled_loops(self, ways: Mapping[int, list[int]]) -> defaultdict[int, int]:
        """On any way from each node to the region's end."""
        fewest: defaultdict[int, int] = defaultdict(int)
        for node in reversed(self._region.order):
            is_cold = node in self._region.children and not self._deep_samples([node])
            fewest[node] = is_cold + min((fewest[to] for to in ways[node]), default=0)
        return fewest

    def _fit_to_time(self) -> None:
        heat, blocks = self._evidence.heat, self._region.own_blocks()
        costs = dict(self._known.inner_instructions)
        # For want of its own cost, a minor inner loop is taken to be like the main one.
        main = max(costs, key=lambda node: self._deep_samples([node]), default=None)
        samples_of_main = self._deep_samples([] if main is None else [main])
        for node in self._sampled.intersection(self._region.children).difference(costs):
            if main is not None and self._deep_samples([node]) < _MINOR * samples_of_main:
                costs[node] = costs[main] / 2
        samples = {node: self._deep_samples([node]) for node in costs}
        for block in blocks:
            is_idle_call = block in self._values.calling_blocks and not self._deep_samples([block])
            costs[block] = block_cost(self._values.effects[block], is_idle_call)
            samples[block] = heat[block].later if block in heat else 0.0
        sources = Counter(to for ways in self._ways.values() for to in ways)
        unsettled = {}
        for node in self.on_data:
            is_plain = all(
                sources[to] == 1 and to not in self._region.children for to in self._ways[node]
            )
            arrivals = {to: heat[to].arriving if to in heat else 0.0 for to in self._ways[node]}
            if is_plain and (chances := chances_by_arrivals(arrivals)):
                self._chances[node] = chances
            else:
                unsettled[node] = self._sides[node]
        deep = {node for node in self._sampled if self._deep_samples([node])}
        TimeFit(costs, samples, deep).fit(unsettled, self._chances, self._spread)
        self.of = self._spread()

    def _spread(self) -> dict[int, float]:
        frequencies = {self._region.order[0]: 1.0}
        for node in self._region.order:
            if frequency := frequencies.get(node):
                for to, chance in self._chances[node].items():
                    frequencies[to] = frequencies.get(to, 0.0) + frequency * chance.likely
        return frequencies


def _extreme(
    chances: Mapping[int, Chance], onward: defaultdict[int, float], is_most: bool
) -> float:
    """Each way gets its least chance, and what is left goes to the best or the worst ones."""
    if len(chances) == 1:
        ((to, chance),) = chances.items()
        return chance.likely * onward[to]
    spare = sum(it.likely - it.least for it in chances.values())
    total = 0.0
    for to in sorted(chances, key=onward.__getitem__, reverse=is_most):
        more = min(spare, chances[to].most - chances[to].least)
        total, spare = total + (chances[to].least + more) * onward[to], spare - more
    return total


def _sides(order: Sequence[int], ways: Mapping[int, list[int]]) -> dict[int, dict[int, list[int]]]:
    """For each way out of each branch, the nodes that its other ways don't lead to."""
    reach: defaultdict[int, int] = defaultdict(int)  # A bit for each node's place in the order.
    sides = {}
    for place in reversed(range(len(order))):
        once = twice = 0
        for to in ways[node := order[place]]:
            once, twice = once | reach[to], twice | once & reach[to]
        reach[node] = once | 1 << place
        if len(ways[node]) > 1:
            sides[node] = {to: _members(reach[to] & ~twice, order) for to in ways[node]}
    return sides


def _members(bits: int, order: Sequence[int]) -> list[int]:
    members = []
    while bits:
        place = bits.bit_length() - 1
        members.append(order[place])
        bits ^= 1 << place
    return members
