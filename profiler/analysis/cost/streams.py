"""Sorts a loop's accesses into arrays and spills."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from profile_codelet.profiler.analysis.cost.addresses import NEAR_BYTES, AddressHistory, distance
from profile_codelet.profiler.isa.operation import (
    FRAME_POINTER,
    STACK_POINTER,
    Access,
    Operation,
)
from profile_codelet.profiler.model.code import Architecture
from profile_codelet.profiler.model.cost import Chain, Pattern, Stream

LINE_BYTES = 64
_SAME_ARRAY_BYTES = 256
"""Neighbours this close, as in a stencil, find each other's lines in L1."""


class _Member(NamedTuple):
    start: int
    access: Access
    operation: Operation
    history: AddressHistory


def find_spills(
    path: Sequence[Operation], histories: Mapping[int, AddressHistory], architecture: Architecture
) -> frozenset[int]:
    """The indices of the operations that touch a fixed place on the stack."""
    spills = set()
    for index, history in histories.items():
        access = path[index].access
        if access is None or history.step_bytes != 0:
            continue
        # x86 code often uses rbp as an ordinary pointer; only a frame's slots lie below it.
        offset = distance(0, sum(term for term, names in access.address if not names))
        in_frame = access.registers == {FRAME_POINTER} and (offset < 0 or architecture != "x86_64")
        if in_frame or access.registers == {STACK_POINTER}:
            spills.add(index)
    return frozenset(spills)


def find_streams(
    path: Sequence[Operation], histories: Mapping[int, AddressHistory], chain: Chain | None
) -> tuple[Stream, ...]:
    by_step: dict[int | None, list[_Member]] = {}
    for index, history in histories.items():
        operation, step = path[index], history.step_bytes
        if operation.access is not None and (step != 0 or operation.kind == "gather"):
            member = _Member(history.addresses[-1], operation.access, operation, history)
            by_step.setdefault(None if operation.kind == "gather" else step, []).append(member)
    streams = [
        _stream(step, group, chain)
        for step, members in by_step.items()
        for group in _neighbours(step, members)
    ]
    return tuple(sorted(streams, key=lambda stream: stream.addresses))


def _is_constant(step: int | None) -> bool:
    return step is not None and abs(step) < NEAR_BYTES


def _neighbours(step: int | None, members: list[_Member]) -> Iterator[list[_Member]]:
    reach = max(_SAME_ARRAY_BYTES, abs(step) if step and _is_constant(step) else 0)
    group: list[_Member] = []
    for member in sorted(members, key=lambda member: member.start):
        if group and member.start - group[-1].start > reach:
            yield group
            group = []
        group.append(member)
    yield group


def _stream(step: int | None, group: list[_Member], chain: Chain | None) -> Stream:
    period = abs(step) if step and _is_constant(step) else NEAR_BYTES
    used = {
        (member.start - group[0].start + byte) % period
        for member in group
        for byte in range(member.access.size_bytes)
    }
    lines = len({byte // LINE_BYTES for byte in used})
    lanes = max(member.operation.lanes for member in group)
    if group[0].operation.kind == "gather":
        lines = lanes
    addresses = tuple(sorted(member.operation.address for member in group))
    return Stream(
        pattern=_pattern(step, len(used), group, chain),
        stride_bytes=step if _is_constant(step) else None,
        used_bytes=len(used),
        moved_bytes=min(period, lines * LINE_BYTES),
        access_bytes=max(member.access.size_bytes for member in group),
        loads=any(member.access.loads for member in group),
        stores=any(member.access.stores for member in group),
        addresses=addresses,
    )


def _pattern(
    step: int | None, used_bytes: int, group: list[_Member], chain: Chain | None
) -> Pattern:
    if step is not None:
        if not _is_constant(step):
            return "runtime_stride"
        return "contiguous" if used_bytes >= abs(step) else "strided"
    chased = chain.addresses if chain and chain.kind == "chase" else ()
    if any(member.operation.address in chased for member in group):
        return "chase"
    indirect = any(member.history.loaded or member.operation.kind == "gather" for member in group)
    return "indirect" if indirect else "irregular"
