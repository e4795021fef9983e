"""The pauses between the tracer's rounds. They vary so as not to beat with the program's work."""

import math
import random

_JITTER = 0.25
# More short ones would make the samples' weights more unequal, and so the shares less exact.
_SHORT_SHARE = 0.25
_SHORTEST_S, _LONGEST_SHORT_SHARE = 0.2e-3, 0.5


def draw_pause_s(mean_s: float, with_short_ones: bool) -> float:
    """Short ones time loops that end within the mean. They are spread evenly over the octaves."""
    octaves = math.log2(_LONGEST_SHORT_SHARE * mean_s / _SHORTEST_S)
    if with_short_ones and octaves > 0:
        if random.random() < _SHORT_SHARE:
            return _SHORTEST_S * 2 ** random.uniform(0, octaves)
        short_mean_s = _SHORTEST_S * (2**octaves - 1) / (octaves * math.log(2))
        mean_s = (mean_s - _SHORT_SHARE * short_mean_s) / (1 - _SHORT_SHARE)
    return mean_s * random.uniform(1 - _JITTER, 1 + _JITTER)
