"""Picks the points of a space that is too large to enumerate, with Optuna's TPE sampler."""

import math
import random
from collections.abc import Iterable, Sequence

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import TrialState

from profile_codelet.profiler.model.tuning import Choices, Objective, Point, Value, uid_of
from profile_codelet.profiler.tuning.space import Space


class Guide:
    """Optuna sees each value's position, so that numbers count as neighbours in sorted order.

    It keeps nothing on disk: a search that resumes tells it the journal's points again.
    """

    def __init__(self, space: Space, objectives: Sequence[Objective], seed: int) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._space, self._objectives = space, objectives
        self._random = random.Random(seed)
        self._seen: set[str] = set()
        self._values: dict[str, Sequence[Value]] = {}
        self._distributions: dict[str, BaseDistribution] = {}
        for name, values in space.values.items():
            if any(isinstance(value, str) for value in values):
                self._values[name] = values
                self._distributions[name] = CategoricalDistribution(range(len(values)))
            else:
                self._values[name] = sorted(values)
                self._distributions[name] = IntDistribution(0, len(values) - 1)
        self._study = optuna.create_study(
            directions=["minimize"] * len(objectives), sampler=optuna.samplers.TPESampler(seed=seed)
        )

    def learn(self, points: Iterable[Point]) -> None:
        for point in points:
            if point.uid in self._seen or not self._space.is_on_grid(point.choices):
                continue
            self._seen.add(point.uid)
            competes = point.can_compete(self._objectives)
            # A failure counts as the worst result; Optuna would ignore a failed trial.
            costs = [o.cost(point.metrics) if competes else math.inf for o in self._objectives]
            positions = {name: v.index(point.choices[name]) for name, v in self._values.items()}
            self._study.add_trial(
                optuna.trial.create_trial(
                    params=positions, distributions=self._distributions, values=costs
                )
            )

    def propose(self) -> Choices:
        """A point not yet learnt, of which there must be one."""
        trial = self._study.ask(self._distributions)
        self._study.tell(trial, state=TrialState.FAIL)
        choices = {name: values[trial.params[name]] for name, values in self._values.items()}
        # Optuna often returns to its favourite; a walk from there finds a new point close by.
        while uid_of(choices) in self._seen:
            name = self._random.choice(list(self._values))
            choices[name] = self._random.choice(self._values[name])
        return choices
