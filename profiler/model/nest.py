"""A row together with the loops inside it."""

from collections.abc import Sequence
from typing import NamedTuple

from profile_codelet.profiler.model.profile import Profile, Row


class Arithmetic(NamedTuple):
    element_bits: int
    vector_bits: int  # 0 for scalar arithmetic.


def nest_of(profile: Profile, row: Row) -> Sequence[Row]:
    """The row and the loops inside it."""
    rows, end = profile.rows, row.id + 1
    while end < len(rows) and rows[end].depth > row.depth:
        end += 1
    return rows[row.id : end]


def main_arithmetic(profile: Profile, row: Row, run: int) -> Arithmetic | None:
    """That of the loop which does most of the row's FLOPs itself."""
    own_flops: dict[int | None, float] = {}
    kinds: dict[int, Arithmetic] = {}
    for inner in nest_of(profile, row):
        if not ((figures := inner.runs[run]) and (work := figures.work)):
            continue
        own_flops[inner.id] = work.flops or 0.0
        own_flops[inner.parent] = own_flops.get(inner.parent, 0.0) - (work.flops or 0.0)
        if work.body and work.body.element_bits:
            kinds[inner.id] = Arithmetic(work.body.element_bits, work.body.vector_bits)
    return kinds[max(kinds, key=own_flops.__getitem__)] if kinds else None
