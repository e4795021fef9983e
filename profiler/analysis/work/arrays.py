"""The arrays of a loop with their run-time strides, and the addresses that they cover."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise
from statistics import median_low

from profile_codelet.profiler.analysis.work.addresses import (
    AccessGroup,
    access_groups,
    levels_outward,
    offset_of,
)
from profile_codelet.profiler.analysis.work.position import Position
from profile_codelet.profiler.analysis.work.region_work import RegionWork
from profile_codelet.profiler.binary.induction.forms import Form
from profile_codelet.profiler.model.states import GOLDEN
from profile_codelet.profiler.model.work import AccessPattern, ArrayAccess

Span = tuple[int, int]
Spans = defaultdict[int, list[Span]]
"""By process."""

_LINE_BYTES, _NEAR_BYTES = 64, 256
_MOST_POSITIONS, _MOST_READINGS, _FEWEST_SCATTERED = 64, 1200, 6
_NEAR_CODE_BYTES = 24  # An address that comes from data is in a register only around its use.
_MOST_ROWS_BEHIND = 4
_LOWEST_ADDRESS, _HIGHEST_ADDRESS = 1 << 16, 1 << 56


@dataclass
class _Array:
    group: AccessGroup
    stride_bytes: int | None = None
    spans: Spans = field(default_factory=lambda: defaultdict(list))
    first_address: dict[int, int] = field(default_factory=dict)  # By sample.
    pieces: list[tuple[int, int, float]] = field(default_factory=list)  # Offset, size, frequency.


class LoopArrays:
    """`spans` is None unless most of the loop's accesses could be placed."""

    def __init__(self, work: RegionWork) -> None:
        self._work = work
        groups = access_groups(work.values, work.region, work.frequencies.of)
        count = min(
            _MOST_POSITIONS, max(_MOST_POSITIONS // 4, _MOST_READINGS // (len(groups) or 1))
        )
        self._positions = spread(work.positions, count)
        self._by_address = sorted(
            (it for it in work.positions if not it.sighting.depth), key=_address
        )
        arrays = _joined([self._regular(it) if it.stride else self._irregular(it) for it in groups])
        self.accesses = tuple(self._described(it, arrays) for it in arrays)
        self.spans_at = {one.instruction: it.spans for it in arrays for one in it.group.accesses}
        self.spans: Spans | None = defaultdict(list)
        for array in arrays:
            for pid, spans in array.spans.items():
                self.spans[pid] += spans
        if 4 * sum(not it.spans for it in arrays) > len(arrays):
            self.spans = None

    def _typical(self, form: Form) -> int | None:
        found = [n for it in self._positions[:5] if (n := it.sighting.read(form)) is not None]
        return median_low(found) if found else None

    def _regular(self, group: AccessGroup) -> _Array:
        first = group.accesses[0]
        assert group.stride
        assert first.address
        pieces = [
            (offset_of(it) - offset_of(first), it.use.size_bytes, it.frequency)
            for it in group.accesses
        ]
        array = _Array(group, self._typical(group.stride), pieces=pieces)
        width = max(offset + size for offset, size, _ in pieces)
        for position in self._positions:
            address, stride = (
                position.sighting.read(first.address),
                position.sighting.read(group.stride),
            )
            if address is not None and stride is not None and is_address(address):
                ends = (
                    address - stride * (position.done or 0),
                    address + stride * ((position.left or 1) - 1),
                )
                ends = (address, address) if self._work.ends_on_data else ends
                array.first_address[position.sighting.sample] = address
                array.spans[pid_of(position)].append((min(ends), max(ends) + width))
        array.spans = _closed(array.spans, 1)
        return array

    def _irregular(self, group: AccessGroup) -> _Array:
        array = _Array(group)
        for access in group.accesses:
            array.pieces.append((offset_of(access), access.use.size_bytes, access.frequency))
            start = bisect_left(
                self._by_address, access.instruction - _NEAR_CODE_BYTES, key=_address
            )
            end = bisect_left(self._by_address, access.instruction + _NEAR_CODE_BYTES, key=_address)
            for position in spread(
                self._by_address[start:end], _MOST_POSITIONS // len(group.accesses) + 2
            ):
                read = map(
                    position.sighting.read, filter(None, [access.address, access.next_address])
                )
                if address := next(filter(is_address, filter(None, read)), None):
                    array.spans[pid_of(position)].append((address, address + access.use.size_bytes))
        array.spans = _closed(array.spans, _FEWEST_SCATTERED)
        return array

    def _described(self, array: _Array, arrays: Sequence[_Array]) -> ArrayAccess:
        used_bytes, moved_bytes = _traffic(array)
        pattern: AccessPattern = "chase" if array.group.is_chase else "indirect"
        if array.group.stride:
            is_dense = array.stride_bytes is not None and _covered(array) >= abs(array.stride_bytes)
            pattern = "contiguous" if is_dense else "strided"
        return ArrayAccess(
            pattern,
            array.stride_bytes,
            used_bytes,
            moved_bytes,
            loads=any(it.use.loads for it in array.group.accesses),
            stores=any(it.use.stores for it in array.group.accesses),
            range_bytes=covered_bytes([array.spans]) if array.spans else None,
            reuse_bytes=self._reuse_bytes(array, arrays),
            instructions=tuple(sorted(it.instruction for it in array.group.accesses)),
        )

    def _reuse_bytes(self, array: _Array, arrays: Sequence[_Array]) -> int | None:
        """A loop around it comes back to the same lines, or to those that another row has had."""
        work, address = self._work, array.group.accesses[0].address
        if not (array.stride_bytes and address and work.trips):
            return None
        iterations = work.trips.value
        for _, _, stride in islice(levels_outward(address, work.region, work.values), 1, None):
            stride_bytes = self._typical(stride)
            if stride_bytes is None:
                return None
            rounds = (
                1 if abs(stride_bytes) < _LINE_BYTES else _rows_behind(array, arrays, stride_bytes)
            )
            if rounds:
                each = [(_traffic(it)[1] * iterations, covered_bytes([it.spans])) for it in arrays]
                touched = rounds * sum(min(moved, whole or moved) for moved, whole in each)
                # Rows of one array are counted once.
                return round(min(touched, covered_bytes(it.spans for it in arrays) or touched))
            assert work.outer
            work = work.outer
            if not work.trips:
                return None
            iterations *= work.trips.value
        return None


def covered_bytes(all_spans: Iterable[Spans]) -> int:
    """In the process that covers most."""
    by_process: Spans = defaultdict(list)
    for spans in all_spans:
        for pid, each in spans.items():
            by_process[pid] += each
    return max((sum(b - a for a, b in _union(it, 0)) for it in by_process.values()), default=0)


def spread(positions: Sequence[Position], count: int) -> list[Position]:
    """Any first few of them are spread over all, too."""
    picks = dict.fromkeys(int((0.5 + n * GOLDEN) % 1 * len(positions)) for n in range(count))
    return [positions[index] for index in picks] if positions else []


def _address(position: Position) -> int:
    return position.sighting.address


def pid_of(position: Position) -> int:
    kept = position.sighting.kept
    return kept.bursts[kept.burst_numbers[position.sighting.sample]].pid


def is_address(number: int) -> bool:
    return _LOWEST_ADDRESS <= number < _HIGHEST_ADDRESS


def _union(spans: Iterable[Span], widest_gap: float) -> Iterator[Span]:
    ordered = iter(sorted(spans))
    start, end = next(ordered)
    for next_start, next_end in ordered:
        if next_start - end > widest_gap:
            yield start, end
            start = next_start
        end = max(end, next_end)
    yield start, end


def _closed(spans: Spans, fewest: int) -> Spans:
    """Fills the gaps that sampling leaves within an array, and not those between two arrays."""
    closed: Spans = defaultdict(list)
    for pid, found in spans.items():
        if len(found) < fewest:
            continue
        gaps = sorted(later[0] - earlier[0] for earlier, later in pairwise(sorted(found)))
        factor = 4 * math.log(len(found) + 1)
        # Among n random points, the widest gap is about log n times the mean one.
        while gaps and gaps[-1] > factor * sum(gaps[: -(len(gaps) // 4 or 1)]) / len(gaps) * 2:
            gaps.pop()
        mean_gap = sum(gaps) // len(gaps) if gaps else 0
        length = median_low(end - start for start, end in found)
        margin = max(0, mean_gap - length)
        closed[pid] = [(a - margin, b + margin) for a, b in _union(found, gaps[-1] if gaps else 0)]
    return closed


def _joined(arrays: Sequence[_Array]) -> list[_Array]:
    """Neighbours in one array may be reached through different registers."""
    kept: list[_Array] = []
    for array in arrays:
        for other in kept:
            distance = _distance(other, array)
            if distance is not None and abs(distance) <= _NEAR_BYTES:
                other.group.accesses += array.group.accesses
                other.pieces += ((at + distance, size, often) for at, size, often in array.pieces)
                for pid, spans in array.spans.items():
                    other.spans[pid] += spans
                break
        else:
            kept.append(array)
    return kept


def _distance(start: _Array, end: _Array) -> int | None:
    """Of two that move together."""
    if not start.stride_bytes or start.stride_bytes != end.stride_bytes:
        return None
    sample = next((it for it in start.first_address if it in end.first_address), None)
    return None if sample is None else end.first_address[sample] - start.first_address[sample]


def _rows_behind(array: _Array, arrays: Sequence[_Array], outer_stride: int) -> int:
    """As in a stencil: how many outer iterations ago another of the arrays was here, or 0."""
    distances = filter(None, (_distance(array, other) for other in arrays))
    rows = (
        round(it / outer_stride)
        for it in distances
        if abs(it - round(it / outer_stride) * outer_stride) <= _NEAR_BYTES
    )
    return min((it for it in rows if 1 <= it <= _MOST_ROWS_BEHIND), default=0)


def _covered(array: _Array) -> int:
    """The bytes of one stride that it touches."""
    period = abs(array.stride_bytes or 0) or 1 << 40
    return min(
        period,
        sum(
            b - a
            for a, b in _union(
                ((at % period, at % period + size) for at, size, _ in array.pieces), 0
            )
        ),
    )


def _traffic(array: _Array) -> tuple[float, float]:
    """The bytes that an iteration uses, and those of the lines that it newly touches."""
    frequency = max(it for _, _, it in array.pieces)
    if array.group.stride:
        lines = len(
            {
                at // _LINE_BYTES
                for start, size, _ in array.pieces
                for at in (start, start + size - 1)
            }
        )
        moved = min(abs(array.stride_bytes or 1 << 40), lines * _LINE_BYTES)
        return frequency * _covered(array), min(moved, frequency * lines * _LINE_BYTES)
    accesses = array.group.accesses
    places = {
        (it.address and it.address.terms, offset_of(it) // _LINE_BYTES): it for it in accesses
    }
    used = sum(it.frequency * it.use.size_bytes for it in accesses)
    return used, sum(it.frequency * it.use.lanes * _LINE_BYTES for it in places.values())
