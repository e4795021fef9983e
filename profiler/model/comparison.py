"""How a run differs from the first one."""

from dataclasses import dataclass
from typing import Literal

Verdict = Literal["same", "faster", "slower", "appeared", "vanished"]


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
