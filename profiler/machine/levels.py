"""Finds the levels of a memory hierarchy in a latency curve, from the curve alone.

A level is a stretch where the curve is flat, on logarithmic axes. It ends at the knee: where the
steepest part of the next rise, extended downwards, comes back to the level's latency.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from profile_codelet.profiler.model.latency import Hierarchy, Plateau
from profile_codelet.profiler.model.machine import Curve

Floats = NDArray[np.float64]

_FLAT_SLOPE = 0.4  # Doublings of latency per doubling of size. TLB misses stay below it.
_SLOPE_OCTAVES = 0.35
_NARROWEST_OCTAVES = 0.55
_LEAST_STEP = 1.45  # Between the latencies of two wide levels.
_WIDE_OCTAVES = 2.0
_CLEAR_STEP = 1.8  # Where one of them is narrow, and may be the work of page-table walks.
_LEAST_GAP = 1.25  # Between the end of one level and the start of the next.
_HIGHEST_STEP = 4.0  # A knee is sought only below this many times the level's latency.
_SHOULDER_STEP = 2.5  # From the level below, and to the one above.
_SHOULDER_SLOPE = 1.0
_KNEE_RISE = 0.15  # The share of a step over which its steepness is judged.
_KNEE_FOOT = 0.05  # The share of a step that TLB misses and other users of the cache may add early.
_GRADUAL_OCTAVES = 0.5  # For a rise from a tenth of a step to half of it.
_GRADUAL_FOOT = 0.25
_NEAR_OCTAVES = 0.01  # A size this little past the knee still counts as held.


@dataclass(frozen=True)
class _Smoothed:
    """`rising` is the curve without its noise, and never falls."""

    octaves: Floats
    measured: Floats
    rising: Floats

    def log_at(self, octaves: Floats) -> Floats:
        return np.interp(octaves, self.octaves, np.log2(self.rising))

    def slopes(self) -> Floats:
        """From each point to the next, looking further where they lie close together."""
        middles = (self.octaves[1:] + self.octaves[:-1]) / 2
        widths = np.maximum(np.diff(self.octaves), _SLOPE_OCTAVES)
        return (self.log_at(middles + widths / 2) - self.log_at(middles - widths / 2)) / widths


@dataclass(frozen=True)
class _Stretch:
    """Indices of the first and the last point."""

    first: int
    last: int
    latency: float


def infer_levels(curve: Curve) -> Hierarchy:
    smooth = _smooth(curve)
    stretches = _joined(smooth, _flat_stretches(smooth))
    shoulders = filter(None, (_shoulder(smooth, *pair) for pair in pairwise(stretches)))
    stretches = sorted([*stretches, *shoulders], key=lambda stretch: stretch.first)
    end = len(smooth.octaves) - 1
    warnings = []
    if not stretches or smooth.rising[end] > _CLEAR_STEP * smooth.rising[stretches[-1].last]:
        stretches.append(_Stretch(end, end, float(smooth.measured[end])))
        warnings.append(
            "The curve is still rising where it ends, so the last latency is a lower bound."
        )
    if len(stretches) == 1:
        warnings.append("The curve shows one level only: sweep a wider range of working sets.")
        return Hierarchy((Plateau("Only level", None, stretches[0].latency),), tuple(warnings))
    if stretches[0].latency > _LEAST_STEP * smooth.rising[0]:
        warnings.append("The curve starts on a rise, so a nearer level is missing from the names.")
    caches = [
        Plateau(f"L{index + 1}", curve.sizes_bytes[_knee(smooth, level, above)], level.latency)
        for index, (level, above) in enumerate(pairwise(stretches))
    ]
    return Hierarchy((*caches, Plateau("Memory", None, stretches[-1].latency)), tuple(warnings))


def _smooth(curve: Curve) -> _Smoothed:
    measured = np.array(curve.latencies, dtype=np.float64)
    padded = np.pad(measured, 1, mode="edge")
    # The median removes lone glitches, and leaves any stretch that only rises as it is.
    filtered = np.median([padded[:-2], padded[1:-1], padded[2:]], axis=0)
    filtered[-1] = max(filtered[-2:])
    rising = np.minimum.accumulate(filtered[::-1])[::-1]
    return _Smoothed(np.log2(np.array(curve.sizes_bytes, dtype=np.float64)), measured, rising)


def _flat_stretches(smooth: _Smoothed) -> list[_Stretch]:
    edges = np.flatnonzero(np.diff(np.pad(smooth.slopes() < _FLAT_SLOPE, 1).astype(np.int8)))
    return [
        _stretch(smooth, int(first), int(last))
        for first, last in edges.reshape(-1, 2)
        if smooth.octaves[last] - smooth.octaves[first] >= _NARROWEST_OCTAVES
        or (first == 0 and smooth.octaves[last] - smooth.octaves[0] >= _SLOPE_OCTAVES)
    ]


def _stretch(smooth: _Smoothed, first: int, last: int) -> _Stretch:
    """The latency is read in the flattest octave: curves near a level slowly, and leave early."""
    octaves = smooth.octaves[first : last + 1]
    width = min(1.0, octaves[-1] - octaves[0])
    starts = octaves[octaves + width <= octaves[-1] + 1e-9]
    start = starts[np.argmin(smooth.log_at(starts + width) - smooth.log_at(starts))]
    inside = (octaves >= start) & (octaves <= start + width + 1e-9)
    return _Stretch(first, last, float(np.median(smooth.measured[first : last + 1][inside])))


def _joined(smooth: _Smoothed, stretches: list[_Stretch]) -> list[_Stretch]:
    """A small step, such as the end of a TLB's reach, does not start a new level."""
    levels = stretches[:1]
    for above in stretches[1:]:
        below = levels[-1]
        gap = smooth.rising[above.first] / smooth.rising[below.last]
        widths = [smooth.octaves[each.last] - smooth.octaves[each.first] for each in (below, above)]
        least_step = _LEAST_STEP if min(widths) >= _WIDE_OCTAVES else _CLEAR_STEP
        if above.latency >= least_step * below.latency and gap >= _LEAST_GAP:
            levels.append(above)
            continue
        wider = above if widths[1] > widths[0] else below
        levels[-1] = _Stretch(below.first, above.last, wider.latency)
    return levels


def _shoulder(smooth: _Smoothed, below: _Stretch, above: _Stretch) -> _Stretch | None:
    """A pause in a long rise: a shared cache, of which neighbours leave too little to flatten."""
    between = (smooth.rising[:-1] >= _SHOULDER_STEP * below.latency) & (
        _SHOULDER_STEP * smooth.rising[1:] <= above.latency
    )
    slopes = np.where(between, smooth.slopes(), np.inf)
    first = int(np.argmin(slopes))
    if slopes[first] > _SHOULDER_SLOPE or not below.last < first < above.first - 1:
        return None
    return _stretch(smooth, first, first + 1)


def _knee(smooth: _Smoothed, level: _Stretch, above: _Stretch) -> int:
    """The index of the largest working set that the level holds."""
    # A cache too brief to count as a level may lie in a high step, with a steeper knee of its own.
    step = min(above.latency, _HIGHEST_STEP * level.latency) - level.latency
    starts = np.arange(level.first, above.first)
    starts = starts[
        smooth.rising[starts] <= max(level.latency + step / 2, smooth.rising[level.last])
    ]
    ends = np.searchsorted(smooth.rising, smooth.rising[starts] + _KNEE_RISE * step)
    ends = np.clip(ends, starts + 1, len(smooth.rising) - 1)
    rises = smooth.rising[ends] - smooth.rising[starts]
    slopes = rises / (smooth.octaves[ends] - smooth.octaves[starts])
    steepest = int(np.argmax(slopes))
    start = int(starts[steepest])
    foot = level.latency + _KNEE_FOOT * step
    knee = smooth.octaves[start] - (smooth.rising[start] - foot) / slopes[steepest]
    found = int(np.searchsorted(smooth.octaves, knee + _NEAR_OCTAVES, side="right")) - 1
    return min(max(found, level.last, _gradual_end(smooth, level, step)), above.first - 1)


def _gradual_end(smooth: _Smoothed, level: _Stretch, step: float) -> int:
    """The end of a cache that starts to miss long before it is full; 0 if the rise is steep.

    Small pages, also those of a virtual machine's host, fall on the sets at random. Some sets then
    overflow early, so that a quarter or more of the loads miss by the time that the cache is full.
    """
    shares = (smooth.rising - level.latency) / step
    tenth, half = np.interp((0.1, 0.5), shares, smooth.octaves)
    if half - tenth < _GRADUAL_OCTAVES:
        return 0
    return int(np.searchsorted(shares, _GRADUAL_FOOT, side="right")) - 1
