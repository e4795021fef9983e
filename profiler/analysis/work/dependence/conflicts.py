"""Whether one iteration touches what another one stores."""

from collections.abc import Iterator
from typing import NamedTuple

from profile_codelet.profiler.analysis.work.arrays import Span
from profile_codelet.profiler.analysis.work.dependence.lattice import Multiples, can_reach
from profile_codelet.profiler.analysis.work.dependence.reaches import Iteration, Reach
from profile_codelet.profiler.model.work import DependenceKind


class Conflict(NamedTuple):
    """`allows_swap` is about the loop and the one inside it, and None where that is not known."""

    kind: DependenceKind
    instruction: int
    allows_swap: bool | None = None
    is_sum: bool = False


def conflicts(iteration: Iteration) -> Iterator[Conflict]:
    stores = [it for it in iteration.reaches if it.stores]
    for store in stores:
        if store.is_indexed:
            yield Conflict("indexed_write", store.instruction)
        elif not _is_placed(store):
            yield Conflict("unread", store.instruction)
    placed = [(it, _extent(it, *iteration.most)) for it in iteration.reaches if _is_placed(it)]
    for store, (low, high) in (it for it in placed if it[0].stores):
        for other, (other_low, other_high) in placed:
            overlaps = low < other_high and other_low < high
            if overlaps and not (store.is_fixed and other.is_fixed):
                yield from _between(store, other, iteration)
        surely_stored = _extent(store, *iteration.fewest)
        for other in iteration.reaches:
            if not (_is_placed(other) or other.stores or other.is_fixed):
                yield from _with_unplaced(surely_stored, (low, high), other)


def _is_placed(reach: Reach) -> bool:
    return reach.start is not None and reach.step_bytes is not None


def _extent(reach: Reach, before: int, after: int) -> Span:
    start, step = reach.start or 0, reach.step_bytes or 0
    moves = [(-step * before, step * after)]
    moves += [(0, it.stride_bytes * (it.most_trips - 1)) for it in reach.inner]
    return start + sum(map(min, moves)), start + sum(map(max, moves)) + reach.size_bytes


def _with_unplaced(surely_stored: Span, maybe_stored: Span, load: Reach) -> Iterator[Conflict]:
    """Where the loop's length is in doubt, its stores may seem to cover a table next to them."""
    if _reads_within(surely_stored, load):
        if load.is_indexed:
            yield Conflict("indexed_read", load.instruction, False)
        else:
            yield Conflict("overlap", load.instruction)
    elif _reads_within(maybe_stored, load) or not (load.spans or load.start):
        yield Conflict("unread", load.instruction)


def _reads_within(stored: Span, load: Reach) -> bool:
    low, high = stored
    shared = sum(max(0, min(high, end) - max(low, start)) for start, end in load.spans)
    covered = sum(end - start for start, end in load.spans)
    # The ends of a span are estimates, and may reach into the array next to it.
    return 2 * shared > min(covered, high - low) or low <= (load.start or 0) < (low + high) / 2


def _between(store: Reach, other: Reach, iteration: Iteration) -> Iterator[Conflict]:
    if seen := _seen(store, other, *iteration.fewest):
        yield seen
    elif _may_meet(store, other, *iteration.most):
        yield Conflict("overlap", other.instruction)


def _seen(store: Reach, other: Reach, before: int, after: int) -> Conflict | None:
    """Between the sampled iteration and another. Accesses that move in step meet in any."""
    is_in_step = store.step_bytes == other.step_bytes
    if is_in_step:
        before = after = before + after
    is_exact = all(it.trips for it in (*store.inner, *other.inner))
    inner = _inner(store, other, widest=False)
    # The sampled iteration may be the very one that stores what all the others read.
    meets_now = other.is_fixed and not is_in_step and before + after and _touch(store, other, inner)
    if not (is_exact and (meets_now or _meet(store, other, before, after, inner))):
        return None
    if other.is_fixed and not other.stores:
        return Conflict("fixed_element", other.instruction, False)
    keeps_order = _keeps_order_if_swapped(store, other, after)
    is_sum = store.accumulates and other.accumulates and not keeps_order
    if is_in_step and not store.step_bytes:
        kind: DependenceKind = "local_array" if store.is_on_stack else "same_elements"
        return Conflict(kind, store.instruction, keeps_order or is_sum, is_sum)
    return Conflict("array", other.instruction, keeps_order or is_sum, is_sum)


def _may_meet(store: Reach, other: Reach, before: int, after: int) -> bool:
    """Between any two iterations, with the longest inner loops that were seen."""
    terms = _inner(store, other, widest=True)
    store_step, other_step = store.step_bytes or 0, other.step_bytes or 0
    if store_step == other_step:
        return _meet(store, other, before + after, before + after, terms) is not False
    terms += Multiples(store_step, -before, after), Multiples(-other_step, -before, after)
    return _touch(store, other, terms) is not False


def _inner(store: Reach, other: Reach, widest: bool) -> list[Multiples]:
    return [
        Multiples(sign * it.stride_bytes, 0, (it.most_trips if widest else it.trips) - 1)
        for sign, reach in ((1, store), (-1, other))
        for it in reach.inner
    ]


def _meet(
    store: Reach, other: Reach, before: int, after: int, terms: list[Multiples]
) -> bool | None:
    """With the store in an earlier or a later iteration."""
    step = store.step_bytes or 0
    earlier = _touch(store, other, [*terms, Multiples(step, -before, -1)])
    later = earlier or _touch(store, other, [*terms, Multiples(step, 1, after)])
    return later or (None if None in (earlier, later) else False)


def _touch(store: Reach, other: Reach, terms: list[Multiples]) -> bool | None:
    gap = (other.start or 0) - (store.start or 0)
    return can_reach(terms, gap - store.size_bytes + 1, gap + other.size_bytes - 1)


def _keeps_order_if_swapped(store: Reach, other: Reach, farthest: int) -> bool:
    """It does unless the two meet at a later outer and an earlier inner iteration."""
    if store.step_bytes != other.step_bytes or store.inner != other.inner or len(store.inner) != 1:
        return False
    step, (walk,) = store.step_bytes or 0, store.inner
    crossings = (
        [
            Multiples(sign * step, 1, farthest),
            Multiples(-sign * walk.stride_bytes, 1, walk.trips - 1),
        ]
        for sign in (1, -1)
    )
    return all(_touch(store, other, terms) is False for terms in crossings)
