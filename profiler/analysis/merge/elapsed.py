"""Divides elapsed time among ranks that were recorded apart.

A rank's file says for how long it worked in each slice, but not when. Ranks meet at every
exchange, start the next step together and wait for the last: so within a slice their work is
taken to begin at the same moment.
"""

from collections.abc import Sequence

from profile_codelet.profiler.model.recording import Recording


class RankClock:
    """One rank's time on the slices of the whole job. `spins` says which frames only wait."""

    def __init__(
        self,
        recording: Recording,
        spins: Sequence[bool],
        offset_s: float,
        slice_s: float,
        slices: int,
    ) -> None:
        self.recording, self.spins, self.offset_s = recording, spins, offset_s
        own_slices = range(len(recording.serial_s))
        self._overlaps = [self._overlap(index, slice_s, slices) for index in own_slices]
        work_s, wait_s, cpu_s = ([0.0] * len(own_slices) for _ in range(3))
        for sample in recording.samples:
            if spins[sample.frame]:
                wait_s[sample.slice] += sample.elapsed_s
            else:
                work_s[sample.slice] += sample.elapsed_s
                cpu_s[sample.slice] += sample.cpu_s
        self.work_s = self._spread(work_s, slices)
        self.wait_s = self._spread(wait_s, slices)
        self.work_cpu_s = self._spread(cpu_s, slices)
        self.serial_s = self._spread(recording.serial_s, slices)
        # How much of its own elapsed time the rank keeps in the job, working and waiting.
        self.kept = [[0.0, 0.0] for _ in range(slices)]

    def _overlap(self, index: int, slice_s: float, slices: int) -> list[tuple[int, float]]:
        """The job's slices are no shorter than the rank's, so one touches at most two."""
        own_s = self.recording.slice_s
        start_s = self.offset_s + index * own_s
        end_s = self.offset_s + min((index + 1) * own_s, self.recording.wall_s)
        first = min(int(start_s / slice_s + 1e-9), slices - 1)
        inside_s = (first + 1) * slice_s - start_s
        if first == slices - 1 or end_s - start_s <= inside_s:
            return [(first, 1.0)]
        share = inside_s / (end_s - start_s)
        return [(first, share), (first + 1, 1 - share)]

    def _spread(self, seconds: Sequence[float], slices: int) -> list[float]:
        spread = [0.0] * slices
        for amount, overlap in zip(seconds, self._overlaps, strict=True):
            for index, share in overlap:
                spread[index] += amount * share
        return spread

    def nearest_slices(self) -> list[int]:
        return [max(overlap, key=lambda pair: pair[1])[0] for overlap in self._overlaps]

    def factors(self) -> list[list[float]]:
        """By the rank's own slice, what to multiply its working and waiting elapsed time by."""
        return [
            [sum(self.kept[index][kind] * share for index, share in overlap) for kind in (0, 1)]
            for overlap in self._overlaps
        ]


def share_elapsed(clocks: Sequence[RankClock], slices: int) -> tuple[float, ...]:
    """Fills in each clock's `kept`, and returns the job's serial time by slice."""
    return tuple(_share_slice(clocks, index) for index in range(slices))


def _share_slice(clocks: Sequence[RankClock], index: int) -> float:
    working = [it for it in clocks if it.work_s[index] > 0 and it.work_cpu_s[index] > 0]
    working.sort(key=lambda clock: clock.work_s[index])
    threads = [clock.work_cpu_s[index] / clock.work_s[index] for clock in working]
    still_working = sum(threads)
    reached_s = per_thread_s = alone_s = 0.0
    for clock, count in zip(working, threads, strict=True):
        alone_s = clock.work_s[index] - reached_s
        per_thread_s += alone_s / max(still_working, count)
        reached_s = clock.work_s[index]
        clock.kept[index][0] = per_thread_s * count / reached_s
        still_working -= count
    all_waiting_s = max(it.work_s[index] + it.wait_s[index] for it in clocks) - reached_s
    waited_s = sum(clock.wait_s[index] for clock in clocks)
    for clock in clocks:
        clock.kept[index][1] = all_waiting_s / waited_s if waited_s else 0.0
    return alone_s * min(1.0, working[-1].serial_s[index] / reached_s) if working else 0.0
