"""Works out which kinds of vector instruction share units, from their speed alone and in pairs.

Two kinds that run side by side no faster than one after the other have the same units. Each kind
gets as many as it starts per cycle, and those that explain its mixes with the other kinds best.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from profile_codelet.profiler.model.timings import MOST_UNITS

_MOST_OF_A_KIND = 6
_REVISIONS = 2


class Mix(NamedTuple):
    """Independent instructions of two kinds, which took `cycles` together."""

    kind: str
    own_count: int
    other: str
    other_count: int
    cycles: float


def infer_units(
    issue_cycles: Mapping[str, float], mixes: Sequence[Mix], dispatch_per_cycle: float
) -> dict[str, tuple[int, ...]]:
    """The numbers of each mixed kind's units. They say nothing of the maker's names for them."""
    mixed = {kind for mix in mixes for kind in (mix.kind, mix.other)}
    kinds = [kind for kind in issue_cycles if kind in mixed]
    units: dict[str, frozenset[int]] = {}

    def misfit(kind: str, own: frozenset[int], its_mixes: Sequence[Mix]) -> float:
        total = 0.0
        for mix in its_mixes:
            first, second = (own if it == kind else units[it] for it in (mix.kind, mix.other))
            alone = (
                mix.own_count * issue_cycles[mix.kind],
                mix.other_count * issue_cycles[mix.other],
            )
            shared = (alone[0] * len(first) + alone[1] * len(second)) / len(first | second)
            dispatch = (mix.own_count + mix.other_count) / dispatch_per_cycle
            error = math.log(max(*alone, shared, dispatch) / mix.cycles)
            # A core may schedule a mix badly, but it never beats what its units allow.
            total += error * error * (4 if error > 0 else 1)
        return total

    # Kinds with few units come first, as their mixes say the most.
    for kind in sorted(kinds, key=lambda kind: -round(issue_cycles[kind], 1)) * _REVISIONS:
        units.pop(kind, None)
        its_mixes = [it for it in mixes if {it.kind, it.other} - units.keys() == {kind}]
        count = min(_MOST_OF_A_KIND, max(1, round(1 / issue_cycles[kind])))
        choices = _choices(frozenset().union(*units.values()), count)
        units[kind] = min(choices, key=lambda own: misfit(kind, own, its_mixes))
    numbers = list(dict.fromkeys(unit for kind in kinds for unit in sorted(units[kind])))
    return {kind: tuple(sorted(map(numbers.index, units[kind]))) for kind in kinds}


def _choices(used: frozenset[int], count: int) -> list[frozenset[int]]:
    """Those with the fewest new units first, which settles a tie."""
    unused = sorted(set(range(MOST_UNITS)) - used)
    return [
        frozenset((*old, *unused[:new]))
        for new in range(min(count, len(unused)) + 1)
        for old in combinations(sorted(used), count - new)
    ]
