"""A number with its uncertainty."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

Z_95 = 1.959964
WIDEST_ERROR, WIDEST_TRIPS_ERROR = 0.5, 0.25
"""A figure that is less certain than this is unknown. Trips are shown without their interval."""


class Estimate(NamedTuple):
    """Both errors are relative: the variance of what is random, and a limit on what is not."""

    value: float
    variance: float = 0.0
    bias: float = 0.0

    @property
    def error(self) -> float:
        """Half the 95% interval."""
        return Z_95 * math.sqrt(self.variance) + self.bias

    def times(self, other: "Estimate") -> "Estimate":
        variance, bias = self.variance + other.variance, math.hypot(self.bias, other.bias)
        return Estimate(self.value * other.value, variance, bias)

    def over(self, other: "Estimate") -> "Estimate":
        return self.times(other._replace(value=1 / other.value))

    def agrees_with(self, other: "Estimate") -> bool:
        return abs(self.value - other.value) <= self.value * self.error + other.value * other.error


def summed(estimates: Iterable[Estimate]) -> Estimate:
    parts = list(estimates)
    total = sum(part.value for part in parts)
    if not total:
        return Estimate(0.0)
    variance = sum(part.variance * part.value**2 for part in parts) / total**2
    return Estimate(total, variance, sum(part.bias * part.value for part in parts) / total)


def ratio_of_sums(tops: Sequence[float], bottoms: Sequence[float]) -> Estimate:
    """Of independent pairs. Few of them get a wider interval, about as Student's t has it."""
    top, count = sum(tops), len(tops)
    ratio = top / sum(bottoms)
    if not top:
        return Estimate(0.0)
    scatter = sum((a - ratio * b) ** 2 for a, b in zip(tops, bottoms, strict=True)) / top**2
    return Estimate(ratio, scatter * count / max(count - 3, 0.5))
