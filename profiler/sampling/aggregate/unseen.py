"""Enters the time that no hit covers into the slices in which the clocks ran ahead of the hits."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from profile_codelet.profiler.model.recording import NO_THREAD
from profile_codelet.profiler.sampling.aggregate.accounting import Settlement
from profile_codelet.profiler.sampling.aggregate.timeline import Cell, Slice

KERNEL_FRAME, UNSAMPLED_FRAME = -1, -2
"""Stand-ins, until the recording is put together."""


def apply_settlements(slices: list[Slice], settlements: Mapping[int, Settlement]) -> None:
    """`settlements` is by thread."""
    gaps_ns: defaultdict[int, dict[int, float]] = defaultdict(dict)
    for index, part in enumerate(slices):
        seen_ns: defaultdict[int, float] = defaultdict(float)
        for (thread, _), cell in part.cells.items():
            settled = settlements[thread]
            cell.cpu_ns *= settled.scale
            cell.elapsed_ns *= settled.scale if settled.hits_held_kernel else 1
            seen_ns[thread] += cell.cpu_ns
        for thread, accounted_ns in part.accounted_ns.items():
            if thread != NO_THREAD and accounted_ns > seen_ns[thread]:
                gaps_ns[thread][index] = accounted_ns - seen_ns[thread]
    for thread, settlement in settlements.items():
        _enter(slices, thread, settlement, gaps_ns[thread])


def apply_remainder(slices: list[Slice], remainder: Settlement, thread: int) -> None:
    """Enters what is left of the whole program's clock under `thread`."""
    gaps_ns = {}
    for index, part in enumerate(slices):
        for cell in part.cells.values():
            cell.cpu_ns *= remainder.scale if cell.hits else 1
        seen_ns = sum(cell.cpu_ns for cell in part.cells.values())
        if part.accounted_ns[NO_THREAD] > seen_ns:
            gaps_ns[index] = part.accounted_ns[NO_THREAD] - seen_ns
    _enter(slices, thread, remainder, gaps_ns)


def _enter(slices: list[Slice], thread: int, found: Settlement, gaps_ns: dict[int, float]) -> None:
    gaps_ns = gaps_ns or {len(slices) - 1: 1.0}
    total_ns = sum(gaps_ns.values())
    for frame, time_ns in ((KERNEL_FRAME, found.kernel_ns), (UNSAMPLED_FRAME, found.unsampled_ns)):
        if time_ns >= 1:
            for index, gap_ns in gaps_ns.items():
                slices[index].cells[thread, frame].cpu_ns += time_ns * gap_ns / total_ns


def share_elapsed(part: Slice, length_ns: float, frame_waits: Callable[[int], bool]) -> None:
    """Gives unseen time its share of a slice. When within the slice it passed is not known.

    It fills the instants that no hit covers. If it needs more, it ran beside the sampled threads
    and takes its proportion from them. A thread that mostly waits also waits in the kernel.
    """
    balance_ns: defaultdict[int, float] = defaultdict(float)
    seen: dict[bool, list[Cell]] = {False: [], True: []}
    for (thread, frame), cell in part.cells.items():
        if cell.hits:
            seen[frame_waits(frame)].append(cell)
            balance_ns[thread] += cell.cpu_ns if frame_waits(frame) else -cell.cpu_ns
    unseen: dict[bool, list[Cell]] = {False: [], True: []}
    for (thread, _), cell in part.cells.items():
        if not cell.hits:
            unseen[balance_ns[thread] > 0].append(cell)
    if not (unseen[False] or unseen[True]):
        return
    if len(balance_ns) == 1 and NO_THREAD not in balance_ns:
        length_ns = float("inf")  # One thread cannot overlap itself; any excess is rounding.

    unseen_ns = sum(cell.cpu_ns for cell in unseen[False])
    wanted_ns = sum(cell.elapsed_ns for cell in seen[False]) + unseen_ns
    if unseen_ns:
        overlap_ns = max(0.0, wanted_ns - length_ns)
        part.serial_ns = max(0.0, part.serial_ns + unseen_ns - 2 * overlap_ns)
    left_ns = length_ns - _fit(seen[False], unseen[False], length_ns)
    _fit(seen[True], unseen[True], max(0.0, left_ns))


def _fit(seen: list[Cell], unseen: list[Cell], room_ns: float) -> float:
    """Returns the elapsed time that the cells then have."""
    seen_ns = sum(cell.elapsed_ns for cell in seen)
    unseen_cpu_ns = unseen_ns = sum(cell.cpu_ns for cell in unseen)
    if seen_ns + unseen_ns > room_ns:
        proportion = unseen_cpu_ns / (unseen_cpu_ns + sum(cell.cpu_ns for cell in seen))
        unseen_ns = min(unseen_cpu_ns, max(room_ns - seen_ns, room_ns * proportion))
        for cell in seen:
            cell.elapsed_ns *= (room_ns - unseen_ns) / seen_ns if seen_ns else 0
        seen_ns = room_ns - unseen_ns
    for cell in unseen:
        cell.elapsed_ns = cell.cpu_ns * unseen_ns / unseen_cpu_ns
    return seen_ns + unseen_ns
