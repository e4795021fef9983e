"""How a run differs from the first one."""

from dataclasses import dataclass
from typing import Literal

Verdict = Literal["same", "faster", "slower", "appeared", "vanished"]
Cause = Literal["work", "rate", "both"]
WorkMeasure = Literal["flops", "iterations", "bytes"]


@dataclass(frozen=True)
class WorkChange:
    """Whether a change of time came from the work done, from its rate, or from both.

    `before` and `after` count the `measure`, per repetition. Without a cause, `unknown` says why.
    """

    cause: Cause | None = None
    measure: WorkMeasure | None = None
    before: float | None = None
    after: float | None = None
    change_pct: float | None = None
    interval_pct: tuple[float, float] | None = None
    rate_change_pct: float | None = None
    rate_interval_pct: tuple[float, float] | None = None
    unknown: str | None = None


@dataclass(frozen=True)
class Change:
    """Inclusive CPU time against run_0's; per repetition for codelets.

    `interval_pct` bounds `change_pct`, allowing for the number of rows tested. The verdict is
    `same` whenever the difference lies within the noise.
    """

    verdict: Verdict
    before_s: float
    after_s: float
    change_pct: float | None
    interval_pct: tuple[float, float] | None
    work: WorkChange | None = None  # For `faster` and `slower`, if either run measured work.
