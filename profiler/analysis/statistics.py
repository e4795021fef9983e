"""Student's t distribution, which the standard library lacks and SciPy takes a second to load."""

import functools
import math

BISECTIONS = 60


@functools.cache
def student_quantile(probability: float, degrees: int) -> float:
    """The t below which `probability` lies, for a probability of a half or more."""
    low, high = 0.0, math.pi / 2
    for _ in range(BISECTIONS):
        angle = (low + high) / 2
        if _central_probability(angle, degrees) < 2 * probability - 1:
            low = angle
        else:
            high = angle
    return math.sqrt(degrees) * math.tan(low)


def _central_probability(angle: float, degrees: int) -> float:
    """Of |T| < √degrees · tan(angle): for whole degrees, a finite series in the cosine."""
    sine, cosine = math.sin(angle), math.cos(angle)
    odd = degrees % 2
    term, series = cosine**odd, 0.0
    for power in range(odd, degrees - 1, 2):
        series += term
        term *= cosine**2 * (power + 1) / (power + 2)
    return 2 / math.pi * (angle + sine * series) if odd else sine * series
