"""Infers the ends of a loop's entries that no sample holds, from many samples of like entries.

A start is often overwritten, and a limit often stays in memory. But the samples of equal entries
lie evenly between the two, and some of them close to each.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from statistics import fmean

from profile_codelet.profiler.analysis.work.estimate import WIDEST_TRIPS_ERROR, Estimate
from profile_codelet.profiler.analysis.work.position import Position
from profile_codelet.profiler.binary.induction.forms import Form, operands_of
from profile_codelet.profiler.binary.induction.regions import Region
from profile_codelet.profiler.binary.induction.values import FunctionValues
from profile_codelet.profiler.model.states import GOLDEN

_FEWEST_FOR_A_LENGTH, _FEWEST_WITHOUT_A_LIMIT = 8, 50
_FEWEST_FOR_A_DENSITY, _DENSITY_SHARES, _DENSITY_BIAS = 100, (0.12, 0.2, 0.3, 0.4, 0.5), 0.2
_LONG = 256  # Then slow first iterations are only a small part of the first eighth.
_SURE_LENGTH, _FEW, _NEARLY_ALL = 0.1, 0.1, 0.8
_FINE = 3000  # A common length, to which entries of all lengths are scaled.

_Groups = defaultdict[Hashable, list[tuple[Position, int]]]
"""Positions in entries that should be equal, each with its distance from one end, from 1."""


def infer_ends(positions: Sequence[Position], values: FunctionValues, loop: Region) -> None:
    induction = values.inductions[loop]
    is_counted = bool(induction.exits) and not induction.leaves_early
    if _FEW * len(positions) < sum(bool(it.trips) for it in positions):
        return
    lefts = [(it, it.left) for it in positions if it.left]
    dones = [(it, it.done + 1) for it in positions if it.done is not None]
    if len(lefts) > len(dones):
        if not _complete(_grouped(lefts, lambda it: it.limit)):
            _complete(_grouped(lefts, lambda it: it.outer and it.outer.trips))
        return
    may_be_equal = dones and (is_counted or len(dones) >= _FEWEST_WITHOUT_A_LIMIT)
    if may_be_equal and _complete(_grouped(dones, lambda it: None)):
        return
    if is_counted:
        _complete(_by_sources(positions, values, loop))
    elif length := nearly_even_length([distance for _, distance in dones]):
        _give_ends(dones, length)


def _grouped(
    distances: Iterable[tuple[Position, int]], key: Callable[[Position], Hashable]
) -> _Groups:
    groups: _Groups = defaultdict(list)
    for position, distance in distances:
        groups[key(position)].append((position, distance))
    return groups


def even_length(distances: Sequence[int]) -> Estimate | None:
    """The length of equal entries, from the iterations to or since one of their ends.

    None if too many lie near that end, as they do where some entries are shorter.
    """
    count = len(distances)
    if count < _FEWEST_FOR_A_LENGTH:
        return None
    longest = max(distances)
    for parts in (3, 8) if longest >= _LONG else (3,):
        reach = math.ceil(longest / parts)
        expected, near = reach / longest, sum(it <= reach for it in distances) / count
        if near > expected + 0.09 / parts + 2.5 * math.sqrt(expected * (1 - expected) / count):
            return None
    # The last iteration may be no more than the test.
    if fmean(distances) / longest < 0.485 - 2.5 / math.sqrt(12 * count):
        return None
    return length_from_farthest(distances)


def length_from_farthest(distances: Sequence[int]) -> Estimate:
    longest = max(distances)
    unseen = longest / len(distances)
    return Estimate(longest + int(unseen), 0.0, int(2.5 * unseen + 0.7) / longest)


def nearly_even_length(distances: Sequence[int]) -> Estimate | None:
    """Where samples thin out a little, the last iterations are cheaper or some entries shorter.

    This takes the first for true, and the second for its doubt.
    """
    if not (mean := _mean_from_density(distances)):
        return None
    length = length_from_farthest(distances)
    shortfall = 1 - mean.value * (1 - 2 * math.sqrt(mean.variance)) / length.value
    if shortfall > WIDEST_TRIPS_ERROR:
        return None
    return length._replace(bias=length.bias + max(0.0, shortfall))


def lie_evenly_together(groups: Sequence[Sequence[int]]) -> bool:
    """With each group scaled to its farthest sample, and each sample somewhere in its iteration."""
    shares = [
        math.ceil(_FINE * (distance - number * GOLDEN % 1) / longest)
        for group, longest in zip(groups, map(max, groups), strict=True)
        for number, distance in enumerate(sorted(group)[:-1])
    ]
    return even_length(shares) is not None


def even_lengths(groups: Sequence[Sequence[int]]) -> list[Estimate | None]:
    """A timer in step with the program bunches the samples of each group, but not of all alike."""
    has_large_one = any(len(group) >= _FEWEST_FOR_A_DENSITY for group in groups)
    are_even_together = len(groups) > 1 and has_large_one and lie_evenly_together(groups)
    return [
        length_from_farthest(group)
        if are_even_together and len(group) >= _FEWEST_FOR_A_DENSITY
        else even_length(group)
        for group in groups
    ]


def mean_length(distances: Sequence[int]) -> Estimate | None:
    return even_length(distances) or _mean_from_density(distances)


def _mean_from_density(distances: Sequence[int]) -> Estimate | None:
    """Each entry has one iteration at that end, so the share of samples near it gives the mean."""
    count = len(distances)
    if count < _FEWEST_FOR_A_DENSITY:
        return None
    ordered, chosen, reaches = sorted(distances), None, 0
    # Up to the shortest entry's length the samples lie evenly, and each reach gives the same mean.
    for reach in sorted({ordered[int(share * count)] for share in _DENSITY_SHARES}):
        within = bisect_right(ordered, reach)
        mean = Estimate(reach * count / within, (1 - within / count) / within)
        if chosen and mean.value > chosen.value * (1 + chosen.error / 2):
            break
        chosen, reaches = mean, reaches + 1
    assert chosen
    return chosen._replace(bias=_DENSITY_BIAS / reaches)


def _complete(groups: _Groups) -> bool:
    """Gives each position both ends, unless too many of the groups are uneven or small."""
    lengths = zip(groups, even_lengths([[n for _, n in it] for it in groups.values()]), strict=True)
    sure = {key: it for key, it in lengths if it and it.error < _SURE_LENGTH}
    # Those left out would be the rare ones, which may well be the short ones.
    if sum(len(groups[key]) for key in sure) < _NEARLY_ALL * sum(map(len, groups.values())):
        return False
    longest = max(sure.values(), default=None)
    if longest and all(it._replace(bias=2 * it.bias).agrees_with(longest) for it in sure.values()):
        pooled = even_length([n for key in sure for _, n in groups[key]])
        sure = dict.fromkeys(sure, pooled or longest)
    for key, group in groups.items():
        _give_ends(group, sure.get(key) or Estimate(max(n for _, n in group), 0.0, 1 / len(group)))
    return True


def _give_ends(group: Iterable[tuple[Position, int]], length: Estimate) -> None:
    for position, distance in group:
        if position.trips:
            continue
        rest = round(length.value) - distance
        position.length_doubt = length.bias * (2 if position.counter else 1)
        if position.left is None:
            position.done, position.left, position.counter = distance - 1, rest + 1, None
        else:
            position.done = rest


def _by_sources(positions: Sequence[Position], values: FunctionValues, loop: Region) -> _Groups:
    """For ends that come from a table: entries that read the same place in it are equal.

    Not so for one fixed place, as a caller may put other ends there for each call.
    """
    groups: _Groups = defaultdict(list)
    induction = values.inductions[loop]
    counted = induction.exits[0]
    starts = [induction.starts[it] for it in counted.distance.symbols if it in induction.starts]
    sources = set(_sources([counted.first_distance, *starts], values))
    varying = [form for form in sources if values.symbols.scope_of([form])]
    if not varying:
        return groups
    for position in positions:
        place = position.counter[1] if position.counter else position.done
        if place is not None:
            groups[tuple(map(position.sighting.read, varying))].append((position, place))
    if any(isinstance(key, tuple) and None in key for key in groups):
        return defaultdict(list)
    for group in groups.values():
        first = min(place for _, place in group) if group[0][0].counter else 0
        group[:] = [(position, place - first + 1) for position, place in group]
    return groups


def _sources(forms: Sequence[Form], values: FunctionValues) -> Iterator[Form]:
    """The symbols that these come from, by arithmetic and by loads."""
    for symbol in (symbol for form in forms for symbol in form.symbols):
        definition = values.symbols.definitions[symbol]
        if parts := definition[2:] if definition[0] == "load" else operands_of(definition):
            yield from _sources(parts, values)
        else:
            yield Form(0, ((symbol, 1),))
