"""Explores a space, then measures the winner again beside the default."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from statistics import median

from profile_codelet.profiler.analysis.tuning import confirm, with_front
from profile_codelet.profiler.model.text import counted
from profile_codelet.profiler.model.tuning import (
    OK,
    Choices,
    Confirmation,
    Exploration,
    Objective,
    Point,
    uid_of,
)
from profile_codelet.profiler.system.pauses import PauseWatch
from profile_codelet.profiler.tuning.journal import (
    FinishedEntry,
    MeasurementEntry,
    RoundEntry,
    SearchJournal,
)
from profile_codelet.profiler.tuning.resume import SourceWatch
from profile_codelet.profiler.tuning.tunable import REFUSED, Measurement, Tunable

ENUMERATED_POINTS = 64
# A point that a codelet refuses costs almost nothing, so it is not counted as a whole trial.
REFUSALS_PER_TRIAL = 10
FIRST_LIMIT_S = 300.0
SLOWDOWN_ALLOWED = 20

Progress = Callable[[str, float], AbstractContextManager[Callable[[float], None]]]
"""Given a stage's name and its amount of work, gives what to call with each amount done."""


@dataclass(frozen=True)
class SearchOptions:
    """Without `objectives`, the tunable's usual ones make the front and the first one steers."""

    objectives: Sequence[Objective] = ()
    trials: int | None = None
    budget_s: float | None = None
    repeats: int = 3
    rounds: int = 12
    seed: int = 0
    limit_s: float | None = None
    build_limit_s: float | None = None


class Search:
    """All that it knows is in the journal, so one that resumes goes on as if never stopped."""

    def __init__(
        self,
        tunable: Tunable,
        options: SearchOptions,
        journal: SearchJournal,
        progress: Progress = lambda stage, total: nullcontext(lambda amount: None),
    ) -> None:
        self._progress = progress
        self._tunable, self._options, self._journal = tunable, options, journal
        self._space = tunable.space
        self._objectives = options.objectives or tunable.usual_objectives
        self._measurements: dict[str, list[MeasurementEntry]] = {}
        self._points: dict[str, Point] = {}
        self._spent_s = 0.0
        self._first_wall_s: float | None = None
        for entry in journal.entries:
            if isinstance(entry, MeasurementEntry) and self._still_holds(entry):
                self._take(entry)
        self._watch = None if journal.entries else SourceWatch(tunable.sources)
        self._pauses = PauseWatch()
        self._clock_s = time.monotonic()
        self._confirmation: Confirmation | None = None
        self._best: Choices | None = None
        self._notes: list[str] = []
        if self._points:
            self._notes.append(f"Resumed with {counted(len(self._points), 'point')} measured.")

    def run(self) -> None:
        self._explore()
        self._best = self._settle()
        if self._best is not None:
            self._notes += self._tunable.adopt(self._best)
        self._journal.add(FinishedEntry())

    def result(self) -> Exploration:
        """What is known so far; `best` is set only once the search has run to its end."""
        method = "enumerated" if self._enumerates else "chosen by Optuna"
        facts = {
            **self._tunable.facts,
            "Search": f"{len(self._points):,} of {counted(self._space.size, 'point')}, {method}; "
            f"medians of {counted(self._options.repeats, 'run')}",
            "Journal": self._journal.fault or str(self._journal.path),
        }
        points = with_front(list(self._points.values()), self._objectives)
        title = f"Tuning {self._tunable.title}"
        return Exploration(
            points, title, self._objectives, self._confirmation, self._best, facts, self._notes
        )

    @property
    def _enumerates(self) -> bool:
        return self._space.size <= (self._options.trials or ENUMERATED_POINTS)

    @property
    def _limit_s(self) -> float:
        """As the user said, or far longer than the first good run took."""
        if self._options.limit_s or self._first_wall_s is None:
            return self._options.limit_s or FIRST_LIMIT_S
        return max(self._tunable.least_limit_s, SLOWDOWN_ALLOWED * self._first_wall_s)

    def _explore(self) -> None:
        options = self._options
        trials = options.trials or (self._space.size if options.budget_s else ENUMERATED_POINTS)
        trials = min(trials, self._space.size)
        with self._progress("Searching", 1.0) as advance:
            for point in list(self._points.values()):
                self._complete(point.choices)
            candidates, shown = self._candidates(), 0.0
            while (done := self._share_done(trials)) < 1 and (choices := next(candidates, None)):
                advance(done - shown)
                shown = done
                self._complete(choices)
            for choices in self._space.first_points:
                self._complete(choices)

    def _share_done(self, trials: int) -> float:
        refused = sum(point.status == REFUSED for point in self._points.values())
        tried = len(self._points) - refused + refused // REFUSALS_PER_TRIAL
        budget_s = self._options.budget_s
        return max(tried / trials, self._spent_s / budget_s if budget_s else 0.0)

    def _candidates(self) -> Iterator[Choices]:
        yield from self._space.first_points
        if self._enumerates:
            yield from self._space.grid()
            return
        from profile_codelet.profiler.tuning.guide import Guide

        steering = self._options.objectives or self._objectives[:1]
        guide = Guide(self._space, steering, self._options.seed + len(self._points))
        while len(self._points) < self._space.size:
            guide.learn(self._points.values())
            yield guide.propose()

    def _complete(self, choices: Choices) -> None:
        entries = self._measurements.get(uid_of(choices), [])
        missing = self._options.repeats - len(entries)
        if missing > 0 and all(entry.result.status == OK for entry in entries):
            for measurement in self._tunable.measure(choices, missing, self._limit_s):
                self._record(choices, measurement)

    def _settle(self) -> Choices | None:
        """The point to use. A winner that fails when run again gives way to the next."""
        objective = self._objectives[0]
        while ranked := [p for p in self._points.values() if p.can_compete(self._objectives)]:
            winner = min(
                ranked,
                key=lambda p: (objective.cost(p.metrics), not p.default, self._costs(p)),
            )
            if winner.default:
                self._notes.append("No point beat the default.")
                return winner.choices
            if not any(point.default for point in ranked):
                self._notes.append("The default failed, so there is nothing to claim a gain over.")
                return winner.choices
            if rounds := self._compare(winner.choices, objective.metric):
                self._confirmation = confirm(objective, winner.choices, rounds)
                better = self._confirmation.verdict == "better"
                return winner.choices if better else self._space.default
        return None

    def _costs(self, point: Point) -> list[float]:
        return [objective.cost(point.metrics) for objective in self._objectives]

    def _compare(self, winner: Choices, metric: str) -> list[tuple[float, float]] | None:
        """Fresh runs only: those that made it the winner were picked for being lucky."""
        sides = (dict(self._space.default), dict(winner))
        rounds = [
            entry
            for entry in self._journal.entries
            if isinstance(entry, RoundEntry) and (entry.default, entry.winner) == sides
        ]
        with self._progress("Confirming", self._options.rounds - len(rounds)) as advance:
            while len(rounds) < self._options.rounds:
                metrics = {}
                for side in random.sample((0, 1), 2):
                    (measurement,) = self._tunable.measure(sides[side], 1, self._limit_s)
                    if measurement.status != OK:
                        self._record(sides[side], measurement)
                        return None
                    metrics[side] = dict(measurement.metrics)
                rounds.append(RoundEntry(*sides, metrics[0], metrics[1]))
                self._journal.add(rounds[-1])
                advance(1)
        return [(each.default_metrics[metric], each.winner_metrics[metric]) for each in rounds]

    def _record(self, choices: Choices, measurement: Measurement) -> None:
        previous_s, self._clock_s = self._clock_s, time.monotonic()
        spent_s = self._clock_s - previous_s
        if self._pauses.was_paused():
            # How long the pause lasted is not known, so only the run itself counts.
            spent_s, self._clock_s = measurement.wall_s, time.monotonic()
        entry = MeasurementEntry(dict(choices), measurement, spent_s)
        self._journal.add(entry)
        self._take(entry)
        if self._watch and measurement.status == OK:
            self._journal.add(self._watch.untouched())
            self._watch = None

    def _take(self, entry: MeasurementEntry) -> None:
        uid = uid_of(entry.choices)
        self._measurements.setdefault(uid, []).append(entry)
        self._points[uid] = _summarise(self._measurements[uid], uid == uid_of(self._space.default))
        self._spent_s += entry.spent_s
        if self._first_wall_s is None and entry.result.status == OK:
            self._first_wall_s = entry.result.wall_s

    def _still_holds(self, entry: MeasurementEntry) -> bool:
        """False for a point that has left the space, or that hit a limit since raised."""
        building = entry.result.status == "build_failed"
        limit_s = self._options.build_limit_s if building else self._options.limit_s
        if entry.result.timed_out and limit_s and limit_s > entry.result.wall_s:
            return False
        return self._space.is_on_grid(entry.choices) or entry.choices in self._space.first_points


def _summarise(entries: Sequence[MeasurementEntry], is_default: bool) -> Point:
    """One failed run fails the point: a setting that works only sometimes is of no use."""
    choices, results = entries[0].choices, [entry.result for entry in entries]
    uid = uid_of(choices)
    if failure := next((result for result in results if result.status != OK), None):
        return Point(
            choices, {}, failure.status, default=is_default, uid=uid, detail=failure.detail
        )
    samples = {name: [result.metrics[name] for result in results] for name in results[0].metrics}
    metrics = {name: median(values) for name, values in samples.items()}
    return Point(choices, metrics, default=is_default, uid=uid, samples=samples)
