"""Holds the sampled time against the system's clocks, and names the difference.

The total of a clock is exact to a tick. Its split into user and system time is itself a sample,
taken at the ticks, so the gap that the hits leave is the better measure of time in the kernel
wherever the two agree.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

_TICK_NS = 4e6
_SYSTEM_TIME_STEP_NS = 10e6
# A timer that fires late, as it does when a virtual CPU is descheduled, skips periods.
_LATE_TIMER_SHARE = 0.03
_ENOUGH_SAMPLED_NS = 20e6


@dataclass
class Account:
    """One clock since the start of the recording, and the hits' weight when it was last read."""

    cpu_ns: int = 0
    system_ns: int = 0
    read_at_ns: int = 0
    sampled_when_read_ns: float = 0.0
    sampled_ns: float = 0.0
    cpu_before_ns: int = 0
    system_before_ns: int = 0

    def read(self, time_ns: int, cpu_ns: int, system_ns: int) -> int:
        """Returns the CPU time since the last reading. One before time 0 sets the baseline."""
        if time_ns <= 0:
            self.cpu_before_ns, self.system_before_ns = cpu_ns, system_ns
            return 0
        gained_ns = max(0, cpu_ns - self.cpu_before_ns - self.cpu_ns)
        self.cpu_ns += gained_ns
        self.system_ns = max(self.system_ns, system_ns - self.system_before_ns)
        self.read_at_ns = time_ns
        self.sampled_when_read_ns = self.sampled_ns
        return gained_ns


class Settlement(NamedTuple):
    """The factor for the weights of the hits, and the time that they don't cover.

    `hits_held_kernel`: the factor takes out time in the kernel that the hits were charged with.
    """

    scale: float
    kernel_ns: float
    unsampled_ns: float
    hits_held_kernel: bool = False


def settle_thread(account: Account, estimated_weights: bool, hits_missing: bool) -> Settlement:
    sampled_ns = account.sampled_when_read_ns
    gap_ns = account.cpu_ns - sampled_ns
    kernel_ns = _kernel_time(account, gap_ns, gap_is_exact=not (estimated_weights or hits_missing))
    rest_ns = gap_ns - kernel_ns
    if rest_ns <= 0:
        # The clock of a running thread lags, which matters if it was never read again.
        lag_ns = _TICK_NS if account.sampled_ns > sampled_ns or sampled_ns < _TICK_NS else 0
        correction_ns = min(0.0, rest_ns + lag_ns)
    elif estimated_weights and sampled_ns >= _ENOUGH_SAMPLED_NS and not hits_missing:
        correction_ns = rest_ns
    else:
        noise_ns = min(sampled_ns / 10, 2 * _TICK_NS)
        noise_ns += 0 if hits_missing else _LATE_TIMER_SHARE * sampled_ns
        correction_ns = rest_ns if rest_ns <= noise_ns else 0.0
    scale = 1 + correction_ns / account.sampled_ns if account.sampled_ns else 1.0
    unsampled_ns = max(0.0, rest_ns - max(0.0, correction_ns))
    return Settlement(scale, kernel_ns, unsampled_ns, kernel_ns > max(0.0, gap_ns))


def settle_program(
    account: Account, sampled_ns: float, kernel_ns: float, unsampled_ns: float, is_exact: bool
) -> Settlement:
    """What is left after the threads were settled: the last moments of each, and short lives."""
    rest_ns = account.cpu_ns - sampled_ns - kernel_ns - unsampled_ns
    if rest_ns <= min(sampled_ns / 100, 2 * _TICK_NS):
        can_scale = sampled_ns >= _ENOUGH_SAMPLED_NS and (is_exact or rest_ns > 0)
        return Settlement(max(0.5, 1 + rest_ns / sampled_ns) if can_scale else 1.0, 0.0, 0.0)
    more_kernel_ns = min(rest_ns, max(0.0, account.system_ns - kernel_ns))
    return Settlement(1.0, more_kernel_ns, rest_ns - more_kernel_ns)


def _kernel_time(account: Account, gap_ns: float, gap_is_exact: bool) -> float:
    system_ns = min(account.system_ns, account.cpu_ns)
    error_ns = _SYSTEM_TIME_STEP_NS + 3 * math.sqrt(max(system_ns, gap_ns) * _TICK_NS)
    if system_ns and gap_is_exact and abs(gap_ns - system_ns) <= error_ns:
        return max(0.0, gap_ns)
    # Each thread keeps some time for the hits that it has.
    return min(system_ns, account.cpu_ns - min(account.cpu_ns, account.sampled_when_read_ns) / 20)
