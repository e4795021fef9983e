"""A sample's place in a loop."""

from dataclasses import dataclass

from profile_codelet.profiler.analysis.work.sightings import Sighting
from profile_codelet.profiler.binary.induction.forms import Form


@dataclass(slots=True, eq=False)
class Position:
    """A sample's place in one entry of a loop, in iterations. What can't be read is None."""

    sighting: Sighting
    outer: "Position | None"
    left: int | None = None  # The present iteration included.
    done: int | None = None
    limit: int | None = None  # Where the counter will stop; only without `done`.
    counter: tuple[Form, int] | None = None  # Without both: a form, and its value in steps.
    # How fast iterations pass here, against the loop's mean, judged by the inner loops' trips.
    pace: float = 1.0
    is_paced: bool = True  # False in an inner loop whose trips are not known.
    length_doubt: float = 0.0  # Relative, where one end was inferred from other samples.

    @property
    def trips(self) -> int | None:
        return None if self.left is None or self.done is None else self.left + self.done

    @property
    def is_known(self) -> bool:
        return not (self.left is None and self.done is None and self.counter is None)

    def progress_to(self, later: "Position") -> int | None:
        if self.left is not None and later.left is not None:
            return self.left - later.left
        if self.done is not None and later.done is not None:
            return later.done - self.done
        if self.counter and later.counter and self.counter[0] == later.counter[0]:
            return later.counter[1] - self.counter[1]
        return None

    def may_share_entry(self, other: "Position") -> bool:
        """False if anything that one entry leaves alone has changed."""
        mine, theirs = self.sighting, other.sighting
        if _differ(self.trips, other.trips) or _differ(self.limit, other.limit):
            return False
        here, there = self.outer, other.outer
        while here and there:
            if here.progress_to(there):
                return False
            here, there = here.outer, there.outer
        return all(a == b for a, b in zip(mine.callers, theirs.callers, strict=False))


def _differ(first: int | None, second: int | None) -> bool:
    return first is not None and second is not None and first != second
