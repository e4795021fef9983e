"""What a search needs of the thing that it tunes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from profile_codelet.profiler.model.tuning import OK, Choices, Objective
from profile_codelet.profiler.tuning.process import Outcome
from profile_codelet.profiler.tuning.space import Space

REFUSED = "refused"


@dataclass(frozen=True)
class Measurement:
    """One run of one point. `wall_s` is how long its process lived, or the limit that ended it."""

    status: str = OK
    metrics: Mapping[str, float] = field(default_factory=dict)
    detail: str = ""
    wall_s: float = 0.0
    timed_out: bool = False


def failure_of(outcome: Outcome, limit_s: float, status: str | None = None) -> Measurement:
    timed_out = outcome.status == "timeout"
    wall_s = limit_s if timed_out else outcome.wall_s
    return Measurement(status or outcome.status, {}, outcome.detail, wall_s, timed_out)


class Tunable(Protocol):
    """Searches with equal `facts` measure the same thing, and so may share a journal.

    `usual_objectives` hold unless the user names others. A change to one of the `sources` makes
    earlier measurements stale. No time limit below `least_limit_s` is set unasked.
    """

    title: str
    facts: Mapping[str, str]
    space: Space
    metric_names: Sequence[str]
    usual_objectives: Sequence[Objective]
    sources: Sequence[Path]
    least_limit_s: float

    def measure(self, choices: Choices, count: int, limit_s: float) -> Iterator[Measurement]:
        """Yields `count` runs, or stops after one that failed. A bad point never raises."""

    def adopt(self, choices: Choices) -> list[str]:
        """Puts the best point into use, and says what that meant."""
