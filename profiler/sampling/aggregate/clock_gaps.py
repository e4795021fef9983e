"""Enters the time that no sample covers into the slices in which the clocks ran ahead."""

from collections import defaultdict
from collections.abc import Mapping, Set

from profile_codelet.profiler.model.recording import NO_THREAD
from profile_codelet.profiler.sampling.aggregate.accounting import Settlement
from profile_codelet.profiler.sampling.aggregate.slices import Slice, TimeCell

KERNEL_FRAME, UNSAMPLED_FRAME = -1, -2
"""Stand-ins, until the recording is put together."""

ClockBySlice = Mapping[int, float]


def apply_settlements(
    slices: list[Slice], settlements: Mapping[int, Settlement], clocks: Mapping[int, ClockBySlice]
) -> None:
    """Both mappings are by thread."""
    sampled_ns: defaultdict[int, defaultdict[int, float]] = defaultdict(lambda: defaultdict(float))
    for index, cells in enumerate(slices):
        for (thread, _), cell in cells.items():
            settled = settlements[thread]
            cell.cpu_ns *= settled.scale
            cell.elapsed_ns *= settled.scale if settled.samples_held_kernel else 1
            sampled_ns[thread][index] += cell.cpu_ns
    for thread, clock in clocks.items():
        _enter(slices, thread, settlements[thread], clock, sampled_ns[thread])


def apply_remainder(
    slices: list[Slice], remainder: Settlement, clock: ClockBySlice, thread: int
) -> None:
    """Enters what is left of the whole program's clock under `thread`."""
    for cells in slices:
        for cell in cells.values():
            cell.cpu_ns *= remainder.scale if cell.hits else 1
    entered_ns = {n: sum(cell.cpu_ns for cell in cells.values()) for n, cells in enumerate(slices)}
    _enter(slices, thread, remainder, clock, entered_ns)


def _enter(
    slices: list[Slice], thread: int, found: Settlement, clock: ClockBySlice, entered: ClockBySlice
) -> None:
    gaps_ns = {n: cpu_ns - entered[n] for n, cpu_ns in clock.items() if cpu_ns > entered[n]}
    gaps_ns = gaps_ns or {len(slices) - 1: 1.0}
    total_ns = sum(gaps_ns.values())
    for frame, time_ns in ((KERNEL_FRAME, found.kernel_ns), (UNSAMPLED_FRAME, found.unsampled_ns)):
        if time_ns >= 1:  # Less is a rounding error.
            for index, gap_ns in gaps_ns.items():
                slices[index][thread, frame].cpu_ns += time_ns * gap_ns / total_ns


def slice_lengths_ns(slices: list[Slice], slice_ns: float) -> list[float]:
    """A sample lies whole in one slice, which so may hold time that passed in its neighbours."""
    sampled_ns = [sum(cell.elapsed_ns for cell in cells.values()) for cells in slices]
    lengths_ns = [slice_ns] * len(slices)
    for index, needed_ns in enumerate(sampled_ns):
        for other in sorted(range(len(slices)), key=lambda other: abs(other - index)):
            lent_ns = min(needed_ns - lengths_ns[index], lengths_ns[other] - sampled_ns[other])
            if lent_ns > 0:
                lengths_ns[index] += lent_ns
                lengths_ns[other] -= lent_ns
    return lengths_ns


def share_elapsed(cells: Slice, length_ns: float, waiting_frames: Set[int]) -> float:
    """Gives the time without samples its share of a slice, and returns the gain in serial time.

    When within the slice it passed is not known. It fills the instants that no sample covers. If
    it needs more, it ran beside the sampled threads and takes its proportion from them. A thread
    that mostly waits also waits in the kernel.
    """
    waited_less_worked_ns: defaultdict[int, float] = defaultdict(float)
    # Both by whether the thread waits.
    sampled: dict[bool, list[TimeCell]] = {False: [], True: []}
    accounted: dict[bool, list[TimeCell]] = {False: [], True: []}
    for (thread, frame), cell in cells.items():
        if cell.hits:
            waits = frame in waiting_frames
            sampled[waits].append(cell)
            waited_less_worked_ns[thread] += cell.cpu_ns if waits else -cell.cpu_ns
    for (thread, _), cell in cells.items():
        if not cell.hits:
            accounted[waited_less_worked_ns[thread] > 0].append(cell)
    if not (accounted[False] or accounted[True]):
        return 0.0
    if len(waited_less_worked_ns) == 1 and NO_THREAD not in waited_less_worked_ns:
        length_ns = float("inf")  # One thread cannot overlap itself; any excess is rounding.
    accounted_ns = sum(cell.cpu_ns for cell in accounted[False])
    sampled_ns = sum(cell.elapsed_ns for cell in sampled[False])
    overlap_ns = max(0.0, sampled_ns + accounted_ns - length_ns)
    left_ns = length_ns - _fit(sampled[False], accounted[False], length_ns)
    _fit(sampled[True], accounted[True], max(0.0, left_ns))
    # Where two threads overlap, the time of neither is serial.
    return accounted_ns - 2 * overlap_ns if accounted_ns else 0.0


def _fit(sampled: list[TimeCell], accounted: list[TimeCell], room_ns: float) -> float:
    """Returns the elapsed time that the cells then have."""
    sampled_ns = sum(cell.elapsed_ns for cell in sampled)
    accounted_cpu_ns = accounted_ns = sum(cell.cpu_ns for cell in accounted)
    if sampled_ns + accounted_ns > room_ns:
        proportion = accounted_cpu_ns / (accounted_cpu_ns + sum(cell.cpu_ns for cell in sampled))
        accounted_ns = min(accounted_cpu_ns, max(room_ns - sampled_ns, room_ns * proportion))
        for cell in sampled:
            cell.elapsed_ns *= (room_ns - accounted_ns) / sampled_ns if sampled_ns else 0
        sampled_ns = room_ns - accounted_ns
    for cell in accounted:
        cell.elapsed_ns = cell.cpu_ns * accounted_ns / accounted_cpu_ns
    return sampled_ns + accounted_ns
