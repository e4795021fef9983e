"""Whether a sum of bounded multiples can fall in a range: the test behind every dependence."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

_MOST_TRIES = 400


class Multiples(NamedTuple):
    """`step` times any whole number from `least` to `most`."""

    step: int
    least: int
    most: int


class _GaveUpError(Exception):
    pass


def can_reach(terms: Iterable[Multiples], low: int, high: int) -> bool | None:
    """None where that would take too long to find out."""
    by_step: dict[int, Multiples] = {}
    for step, least, most in terms:
        if least > most:
            return False
        if step < 0:
            step, least, most = -step, -most, -least
        if step:
            _, below, above = by_step.get(step, (step, 0, 0))
            by_step[step] = Multiples(step, least + below, most + above)
    try:
        return _search(sorted(by_step.values(), reverse=True), low, high, count())
    except _GaveUpError:
        return None


def _search(terms: Sequence[Multiples], low: int, high: int, tries: Iterator[int]) -> bool:
    """The longest step comes first, which leaves few choices where arrays are nested."""
    if not terms:
        return low <= 0 <= high
    divisor = math.gcd(*(it.step for it in terms))
    if high // divisor * divisor < low:
        return False
    (step, least, most), *rest = terms
    first = max(least, -((sum(it.step * it.most for it in rest) - low) // step))
    last = min(most, (high - sum(it.step * it.least for it in rest)) // step)
    for times in range(first, last + 1):
        if next(tries) > _MOST_TRIES:
            raise _GaveUpError
        if _search(rest, low - times * step, high - times * step, tries):
            return True
    return False
