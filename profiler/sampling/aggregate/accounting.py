"""Holds the sampled time against the system's clocks, and names the difference.

The total of a clock is exact to a tick. Its split into user and system time is itself a sample,
taken at the ticks, so the gap that the samples leave is the better measure of time in the kernel
wherever the two agree.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from profile_codelet.profiler.system.procfs import NS_PER_CLOCK_UNIT

# The scheduler's tick at 250 Hz, which most distributions use. A running thread's clock is that
# much behind at most, and system time is counted in whole ticks.
_TICK_NS = 4e6
# A clock is read twice, at the start and at the end, and may lag at either.
_CLOCK_ERROR_NS = 2 * _TICK_NS
# Counted ticks scatter like a Poisson count; within this many deviations, two figures agree.
_AGREEING_DEVIATIONS = 3
# A timer that fires late, as it does when a virtual CPU is descheduled, skips periods. A gap up to
# this share of a thread's time is taken for that, and spread over its samples.
_LATE_TIMER_SHARE = 0.03
# In a short life the clock's error would be much of the time. Spreading it may then inflate a
# thread's samples, and the whole program's, by these shares at most; the rest is `[unsampled]`.
_MOST_THREAD_INFLATION, _MOST_PROGRAM_INFLATION = 0.1, 0.01
# Below five ticks the clock is too coarse to correct the weights of samples by.
_ENOUGH_SAMPLED_NS = 5 * _TICK_NS
# The program's clock lacks children that nobody waited for. Samples prove that time was spent,
# so a clock that says less than this share of them is not believed further.
_LEAST_PROGRAM_SCALE = 0.5
# Every tick may have found a thread in the kernel. Its samples prove that it also ran its own
# code, so they keep this share of their weight and don't vanish from the table.
_LEAST_USER_SHARE = 0.05
# Readings are kept about this many to a run: several for each slice of the recording.
_KEPT_READINGS = 256
_MOST_LATENESS_NS = 50e6


@dataclass
class Account:
    """One clock since the start of the recording, from which its times count."""

    # Each reading's time and CPU time. The first is when the thread or the recording began.
    readings: list[tuple[int, int]] = field(default_factory=lambda: [(0, 0)])
    system_ns: int = 0
    # The weight of the thread's samples, at the last reading.
    sampled_when_read_ns: float = 0.0
    # What the clock showed before the recording began.
    cpu_before_ns: int = 0
    system_before_ns: int = 0
    is_another_clock: bool = False  # From the next reading on.

    @property
    def cpu_ns(self) -> int:
        return self.readings[-1][1]

    def is_ahead_of(self, cpu_ns: int) -> bool:
        """By more than a reading that comes late could explain."""
        return self.cpu_before_ns + self.cpu_ns - cpu_ns > _MOST_LATENESS_NS

    def read(self, time_ns: int, cpu_ns: int, system_ns: int, sampled_ns: float) -> None:
        if time_ns <= 0:
            self.cpu_before_ns, self.system_before_ns = cpu_ns, system_ns
            self.is_another_clock = False
            return
        if self.is_another_clock:
            self.is_another_clock = False
            since_ns = round(sampled_ns - self.sampled_when_read_ns)
            self.cpu_before_ns = cpu_ns - self.cpu_ns - since_ns
            self.system_before_ns = system_ns - self.system_ns
        self.system_ns = max(self.system_ns, system_ns - self.system_before_ns)
        self.sampled_when_read_ns = sampled_ns
        last_ns, last_cpu_ns = self.readings[-1]
        self.readings.append(
            (max(time_ns, last_ns + 1), max(cpu_ns - self.cpu_before_ns, last_cpu_ns))
        )
        if len(self.readings) > 2 * _KEPT_READINGS:
            latest = {each[0] * _KEPT_READINGS // time_ns: each for each in self.readings}
            self.readings[1:] = [each for each in latest.values() if each is not self.readings[0]]

    def cpu_by_slice_ns(self, slice_ns: float, count: int) -> dict[int, float]:
        """The time between two readings is spread evenly. The last slice has all that follows."""
        first, last = (min(int(self.readings[at][0] / slice_ns), count - 1) for at in (0, -1))
        edges = [self._cpu_at_ns(index * slice_ns) for index in range(first + 1, last + 1)]
        pairs = enumerate(pairwise([0, *edges, self.cpu_ns]), first)
        return {index: after - before for index, (before, after) in pairs}

    def _cpu_at_ns(self, time_ns: float) -> float:
        later = min(max(1, bisect_left(self.readings, (time_ns,))), len(self.readings) - 1)
        (start_ns, before_ns), (end_ns, after_ns) = self.readings[later - 1 : later + 1]
        return before_ns + (after_ns - before_ns) * (time_ns - start_ns) / (end_ns - start_ns)


class Settlement(NamedTuple):
    scale: float  # The factor for the weights of the samples.
    kernel_ns: float  # These two are the time that the samples don't cover.
    unsampled_ns: float
    samples_held_kernel: bool = False  # The factor takes time in the kernel out of their weights.


def settle_thread(
    account: Account, total_sampled_ns: float, estimated_weights: bool, samples_lost: bool
) -> Settlement:
    sampled_ns = account.sampled_when_read_ns
    gap_ns = account.cpu_ns - sampled_ns
    kernel_ns = _kernel_time(account, gap_ns, gap_is_exact=not (estimated_weights or samples_lost))
    rest_ns = gap_ns - kernel_ns
    if rest_ns <= 0:
        # The clock of a running thread lags, which matters if it was never read again.
        lag_ns = _TICK_NS if total_sampled_ns > sampled_ns or sampled_ns < _TICK_NS else 0
        correction_ns = min(0.0, rest_ns + lag_ns)
    elif estimated_weights and sampled_ns >= _ENOUGH_SAMPLED_NS and not samples_lost:
        correction_ns = rest_ns
    else:
        noise_ns = min(_MOST_THREAD_INFLATION * sampled_ns, _CLOCK_ERROR_NS)
        noise_ns += 0 if samples_lost else _LATE_TIMER_SHARE * sampled_ns
        correction_ns = rest_ns if rest_ns <= noise_ns else 0.0
    scale = 1 + correction_ns / total_sampled_ns if total_sampled_ns else 1.0
    unsampled_ns = max(0.0, rest_ns - max(0.0, correction_ns))
    return Settlement(scale, kernel_ns, unsampled_ns, kernel_ns > max(0.0, gap_ns))


def settle_program(
    account: Account, sampled_ns: float, kernel_ns: float, unsampled_ns: float, is_exact: bool
) -> Settlement:
    """What is left after the threads were settled: the last moments of each, and short lives."""
    rest_ns = account.cpu_ns - sampled_ns - kernel_ns - unsampled_ns
    if rest_ns <= min(_MOST_PROGRAM_INFLATION * sampled_ns, _CLOCK_ERROR_NS):
        can_scale = sampled_ns >= _ENOUGH_SAMPLED_NS and (is_exact or rest_ns > 0)
        scale = max(_LEAST_PROGRAM_SCALE, 1 + rest_ns / sampled_ns) if can_scale else 1.0
        return Settlement(scale, 0.0, 0.0)
    more_kernel_ns = min(rest_ns, max(0.0, account.system_ns - kernel_ns))
    return Settlement(1.0, more_kernel_ns, rest_ns - more_kernel_ns)


def _kernel_time(account: Account, gap_ns: float, gap_is_exact: bool) -> float:
    system_ns = min(account.system_ns, account.cpu_ns)
    # /proc rounds system time down to its unit.
    scatter_ns = math.sqrt(max(system_ns, gap_ns) * _TICK_NS)
    error_ns = NS_PER_CLOCK_UNIT + _AGREEING_DEVIATIONS * scatter_ns
    if system_ns and gap_is_exact and abs(gap_ns - system_ns) <= error_ns:
        return max(0.0, gap_ns)
    kept_ns = _LEAST_USER_SHARE * min(account.cpu_ns, account.sampled_when_read_ns)
    return min(system_ns, account.cpu_ns - kept_ns)
