"""Gathers the evidence on one loop, or on a function outside its loops."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

from profile_codelet.profiler.analysis.work.branch_heat import Chance
from profile_codelet.profiler.analysis.work.census import (
    Circumstances,
    Stretch,
    take_census,
    whole_entry,
)
from profile_codelet.profiler.analysis.work.count import BySlice, Count, whole_run_count
from profile_codelet.profiler.analysis.work.estimate import Estimate, ratio_of_sums
from profile_codelet.profiler.analysis.work.frequencies import (
    Evidence,
    Frequencies,
    Knowledge,
)
from profile_codelet.profiler.analysis.work.position import Position
from profile_codelet.profiler.analysis.work.row_tables import trips_from_row_table
from profile_codelet.profiler.analysis.work.times import FunctionTimes
from profile_codelet.profiler.analysis.work.trials import (
    MOST_TRIALS,
    Outcome,
    Trials,
    trials_from_outside,
    trials_from_places,
    trials_from_samples,
)
from profile_codelet.profiler.analysis.work.trips import (
    Lengths,
    mean_of_places,
    runs_to_its_end,
    sampled_trips,
    trips_by_outer_iteration,
)
from profile_codelet.profiler.binary.induction.regions import Region
from profile_codelet.profiler.binary.induction.values import FunctionValues

_FIRST_TRIALS, _MOST_TRIAL_BLOCKS = 10, 3000
_TRIALS_PER_SAMPLE, _TRIALS_PER_PLACE, _SAMPLES_PER_ITERATION = 2, 3, 5
_MOSTLY, _NOTABLY, _UNTRIED_BIAS = 0.9, 0.15, 0.3
_INSTRUCTIONS_IN_FLIGHT = 100
_EXACT_BIAS, _UNSEEN_ENTRIES_BIAS = 0.01, 0.3


class RegionWork:
    """`outer` is made first. `count` is settled later, with those of the whole function."""

    def __init__(
        self,
        values: FunctionValues,
        region: Region,
        outer: "RegionWork | None",
        positions: Sequence[Position],
        evidence: Evidence,
        times: FunctionTimes,
    ) -> None:
        self.values, self.region, self.outer = values, region, outer
        self.positions, self._evidence, self._times = positions, evidence, times
        self.inner: list[RegionWork] = []
        if outer:
            outer.inner.append(self)
        self.induction = values.inductions.get(region)
        induction = self.induction
        may_end_early = induction is not None and (induction.leaves_early or not induction.exits)
        self.ends_on_data = may_end_early and not runs_to_its_end(positions)
        self._census = take_census(positions, self._circumstances()) if region.loop else None
        self.direct = self._census and whole_run_count(
            self._census, positions, times.inclusive(region), times.run.whole
        )
        self._by_outer = None if self.ends_on_data else trips_by_outer_iteration(positions)
        if self._by_outer and self.direct and self.direct.total.bias > _EXACT_BIAS:
            # Its short entries may have cheap iterations, of which its samples see next to none.
            total = self.direct.total
            self.direct = self.direct._replace(
                total=total._replace(bias=total.bias + _UNSEEN_ENTRIES_BIAS)
            )
        self.count: Count | None = self.direct
        self._by_table = None
        if induction and not (self.ends_on_data or self._by_outer):
            self._by_table = trips_from_row_table(positions, values, region)
        self._sampled_trips = self._trips_from_samples() if region.loop else None
        self._tried_trips = self._trips_from_trials()
        self.trips = self._better_trips()
        self.is_even = False
        """Whether its trials are spread over its iterations, and not over its time."""
        self.tried_share = Estimate(1.0)
        """Of its iterations, those that trials can meet. The rest are too short for any sample."""
        self._trials = self._choose_trials()
        self.outcomes = self._run_trials(self._trials)

    @cached_property
    def frequencies(self) -> Frequencies:
        known = Knowledge(
            self.outcomes,
            self.is_even,
            self.trips.value if self.trips else None,
            {it.region.header: size for it in self.inner if (size := it._instructions_per_entry)},
            self._nodes_by_iteration(),
        )
        return Frequencies(self.values, self.region, known, self._evidence)

    @cached_property
    def _instructions_per_entry(self) -> float | None:
        """With its inner loops."""
        sizes = {it.region.header: it._instructions_per_entry for it in self.inner if it.positions}
        if (
            not self.trips
            or None in sizes.values()
            or any(it.sighting.depth for it in self.positions)
        ):
            return None
        sizes |= {block: len(self.values.effects[block]) for block in self.region.own_blocks()}
        frequencies = self.frequencies.of
        return self.trips.value * sum((it or 0) * frequencies.get(n, 0) for n, it in sizes.items())

    @cached_property
    def entries(self) -> Chance:
        """Of this loop, in one iteration of the region around it."""
        assert self.outer
        chance = self.outer.frequencies.runs(self.region.header)
        # Trips that go by the outer loop's iterations count its empty entries too.
        is_counted_in = self._by_outer and chance.likely == 1 and chance.least > 0.5
        is_counted_in = is_counted_in or (self._by_table and self.trips is self._by_table)
        return Chance(1.0, 1.0, 1.0) if is_counted_in else chance

    @cached_property
    def trips_by_slice(self) -> BySlice:
        """Empty where they don't vary."""
        inverses: defaultdict[int, list[float]] = defaultdict(list)
        if len({it.trips for it in self.positions} - {None}) > 1:
            for position in self.positions:
                if trips := position.trips:
                    sighting = position.sighting
                    inverses[sighting.kept.slices[sighting.sample]].append(1 / trips)
        return {index: len(each) / sum(each) for index, each in inverses.items()}

    def _nodes_by_iteration(self) -> list[Counter[int]]:
        lengths = {it.trips for it in self.positions} - {None}
        trips = lengths.pop() if len(lengths) == 1 and len(self.inner) > 1 else None
        if not trips or len(self.positions) < _SAMPLES_PER_ITERATION * trips:
            return []
        found: list[Counter[int]] = [Counter() for _ in range(trips)]
        for it in self.positions:
            if it.done is not None and it.trips:
                found[it.done][
                    self.values.regions.holder(self.region, it.sighting.point.block)
                ] += 1
        return found

    def _circumstances(self) -> Circumstances:
        sampled_s = sum(it.sighting.state.weight_s for it in self.positions)
        share = self.positions[0].sighting.kept.share if self.positions else 1.0
        return Circumstances(
            leaves_early=self.ends_on_data,
            has_calls=not self.values.calling_blocks.isdisjoint(self.region.blocks),
            visible_share=self._times.visible_share(self.region, sampled_s / share),
        )

    def _trips_from_samples(self) -> Estimate | None:
        if self._by_outer:
            return self._by_outer.trips
        if self._by_table:
            return self._by_table
        census = self._census
        is_readable = not self.ends_on_data
        if (
            census
            and census.entries
            and not (is_readable and any(it.trips for it in self.positions))
        ):
            return census.iterations.over(Estimate(census.entries))
        if not is_readable:
            return None
        if census is None:
            by_time = list(map(_weight, self.positions))
            return sampled_trips(self.positions, by_time, self._iterations_in_flight())
        positions, weights = zip(
            *((it.position, max(0.0, it.iterations)) for it in census.stretches), strict=True
        )
        trips = sampled_trips(positions, weights, self._iterations_in_flight())
        is_complete = census.entries and positions[0].sighting.kept.share == 1
        return (
            Estimate(trips.value, 0.0, positions[0].length_doubt)
            if trips and is_complete
            else trips
        )

    def _iterations_in_flight(self) -> float:
        """So many of an entry's first may run beside the last entry's, and then get no samples."""
        size = sum(len(self.values.effects[block]) for block in self.region.blocks)
        return _INSTRUCTIONS_IN_FLIGHT / size

    def _trips_from_trials(self) -> Estimate | None:
        if self.outer is None or self.ends_on_data:
            return None
        node = self.region.header
        if by_place := self._trips_by_place():
            return by_place.times(self.outer.tried_share)
        entering = [
            (it.trial.weight * it.shares[node], it.trips.get(node))
            for it in self.outer.outcomes
            if it.shares.get(node)
        ]
        known = [(weight, trips) for weight, trips in entering if trips]
        needed = _MOSTLY * sum(it for it, _ in entering) if len({n for _, n in known}) > 1 else 0
        if not known or sum(weight for weight, _ in known) < needed:
            return None
        mean = ratio_of_sums([weight * trips for weight, trips in known], [it for it, _ in known])
        if not self.outer.is_even and (self._sampled_trips or mean.variance > 1e-12):
            return None
        # Evenly spread trials err far less than random ones would.
        mean = mean._replace(variance=mean.variance / len(known) ** 0.5)
        return mean.times(self.outer.tried_share)

    def _trips_by_place(self) -> Estimate | None:
        """Where the loop around it goes over one of a few regions, and each sets its length."""
        assert self.outer
        if not self.outer._by_outer:
            return None
        places = self.outer._by_outer.places
        numbers = {it.sighting: number for number, place in enumerate(places) for it in place}
        lengths: defaultdict[int, Lengths] = defaultdict(lambda: [set() for _ in places])
        for outcome in self.outer.outcomes:
            for header, trips in outcome.trips.items():
                if outcome.trial.sighting in numbers:
                    lengths[header][numbers[outcome.trial.sighting]].add(trips)
        own = lengths[self.region.header]
        for it in self.positions:
            if it.trips and it.sighting in numbers:
                own[numbers[it.sighting]].add(it.trips)
        return mean_of_places(own, lengths.values(), [place[0].trips or 0 for place in places])

    def _better_trips(self) -> Estimate | None:
        sampled, tried = self._sampled_trips, self._tried_trips
        # Trials that all agree have missed the other lengths that samples show.
        are_alike = tried and not tried.error and not (self.outer and self.outer._by_outer)
        if tried and sampled and are_alike:
            is_borne_out = tried.agrees_with(sampled._replace(bias=sampled.bias + 0.01))
            self._tried_trips = tried = tried if is_borne_out else None
        return min(filter(None, (sampled, tried)), key=lambda trips: trips.error, default=None)

    def _choose_trials(self) -> Trials | None:
        """Those of the loop around it carry that one's counters, and its own know more numbers."""
        outer_trials = self.outer and self.outer._trials
        inherited = own = None
        if (
            self.outer
            and outer_trials
            and self._tried_trips
            and (self.outer.is_even or not self.positions)
        ):
            inherited = trials_from_outside(outer_trials, self.region)
        if self._by_outer:
            own = trials_from_places(self.values, self.region, self._by_outer.places)
        elif stretches := self._stretches():
            own = trials_from_samples(self.values, self.region, stretches)
        is_exact = self.direct is not None and self.direct.total.error < 0.02
        if inherited and not (own and (is_exact or _knows_more(own, inherited))):
            self.is_even = True
            return inherited
        if self._by_outer and self.trips and self._by_outer.trips.value < self.trips.value:
            share = self._by_outer.trips.value / self.trips.value
            self.tried_share = Estimate(share, 0.0, _UNTRIED_BIAS * (1 - share))
        lengths = {it.trips for it in self.positions}
        self.is_even = bool(self._by_outer or self._census) or (
            len(lengths) == 1 and None not in lengths
        )
        return own

    def _stretches(self) -> Sequence[Stretch]:
        if self._census:
            return self._census.stretches
        return [whole_entry(position, _weight(position)) for position in self.positions]

    def _run_trials(self, trials: Trials | None) -> list[Outcome]:
        """They stop early where all turn out the same, and samples don't say otherwise."""
        region = self.region
        if trials is None or not (region.children or any(map(self._has_choice, region.order))):
            return []
        most = min(
            MOST_TRIALS,
            _MOST_TRIAL_BLOCKS // len(region.order),
            _TRIALS_PER_SAMPLE * len(self.positions),
        )
        if self._by_outer:
            places = len(self._by_outer.places)
            return list(
                filter(None, map(trials, range(max(_TRIALS_PER_PLACE, most // places) * places)))
            )
        first = list(filter(None, map(trials, range(_FIRST_TRIALS))))
        if not region.loop or most <= _FIRST_TRIALS:
            return first
        if first and self._evidence.varying.isdisjoint(region.children.values()):
            # A test on counters may go the other way only at an edge.
            tests = [self.values.tests[block] for block in first[0].decided]
            if self.values.symbols.scope_of(side for it in tests for side in (it.left, it.right)):
                first = list(filter(None, map(trials, range(most // 4))))
            if len({(*it.decided.items(), *it.trips.items()) for it in first}) == 1:
                return first
        return list(filter(None, map(trials, range(most))))

    def _has_choice(self, block: int) -> bool:
        return block in self.values.tests and not (
            self.induction and block in self.induction.exit_blocks
        )


def _weight(position: Position) -> float:
    return position.sighting.state.weight_s * position.pace


def _knows_more(trials: Trials, others: Trials) -> bool:
    return _knowledge(trials) > _knowledge(others) + _NOTABLY


def _knowledge(trials: Trials) -> float:
    """The share of its inner loops and branches that the first few trials can work out."""
    outcomes = list(filter(None, map(trials, range(3))))
    known = sum(len(it.decided) + len(it.trips) for it in outcomes)
    return known / max(1, known + sum(it.open_questions for it in outcomes))
