"""Judges when a running thread is outside a system call, which Linux does not tell.

A stop wakes a call as a signal does, and a call that has moved a part of its data then returns.
Calls of that kind sleep, so a thread is left alone unless it has run for a while since it slept.
That while is its probation.
"""

import math

_RESTLESS_S = 1.0
_SHORTEST_RESPITE_S, _LONGEST_RESPITE_S = 0.0125, 0.05
_WAIVER_S, _MISSES_BEFORE_WAIVER = 0.1, 2
_MOST_CALLS_IN_A_ROW = 2

Evidence = tuple[int, int, int]


class Caution:
    def __init__(self) -> None:
        self.misses = 0
        """Visits in a row at which the thread had slept too lately."""
        self.evidence: Evidence = (0, 0, 0)
        """For `_hold.visit`."""
        self._restless_until_s = self._respite_until_s = self._waived_until_s = -math.inf
        self._respite_s = 0.0
        self._calls_in_a_row = 0
        self._is_first_visit = True
        self._transfers = False
        self._times_ns = (0, 0)  # User and system time, when the latest respite began.

    def is_waived(self, now_s: float) -> bool:
        return now_s < self._waived_until_s

    def is_restless(self, now_s: float) -> bool:
        """Such a thread is stopped from its own CPU, which costs more.

        It cannot enter a call meanwhile, and most kernels let it finish one, or fall asleep in it,
        before they give us its CPU.
        """
        return now_s < self._restless_until_s or self._transfers

    @property
    def may_take_cpu(self) -> bool:
        """A scheduler may let us in only at a system call, and would then never give a sample."""
        return self._calls_in_a_row < _MOST_CALLS_IN_A_ROW

    def has_respite(self, now_s: float) -> bool:
        return now_s < self._respite_until_s

    def is_busy_transferring(self, user_ns: int, system_ns: int, now_s: float) -> bool:
        """After a respite: whether it has mostly been in the kernel since the one before."""
        if not self._respite_s:
            return False
        (user_before_ns, system_before_ns), self._times_ns = self._times_ns, (user_ns, system_ns)
        self._respite_until_s = now_s + self._respite_s
        return system_ns - system_before_ns >= user_ns - user_before_ns

    @property
    def needs_waiver(self) -> bool:
        """Work in bursts shorter than the probation, as in a pool of threads, would go unseen."""
        return self.misses >= _MISSES_BEFORE_WAIVER and not self._transfers

    def note_sleep(self, is_in_transfer: bool, now_s: float) -> None:
        """For a thread that needs a waiver. It gets one while it sleeps in harmless calls only."""
        self._transfers = is_in_transfer
        self._waived_until_s = -math.inf if is_in_transfer else now_s + _WAIVER_S
        self.evidence, self.misses = (0, 0, 0), 0

    def note_visit(self, evidence: Evidence, has_slept: bool, missed: bool, now_s: float) -> None:
        if has_slept and not self._is_first_visit:
            self._restless_until_s = now_s + _RESTLESS_S
        self.evidence, self._is_first_visit = evidence, False
        self.misses = self.misses + 1 if missed else 0

    def note_stop(self, was_in_call: bool) -> None:
        self._calls_in_a_row = self._calls_in_a_row + 1 if was_in_call else 0

    def back_off(self, now_s: float) -> None:
        """From now on the thread gets a respite after each visit, and a longer one each time."""
        self._respite_s = min(max(2 * self._respite_s, _SHORTEST_RESPITE_S), _LONGEST_RESPITE_S)
        self._respite_until_s = now_s + _LONGEST_RESPITE_S
        self._transfers, self._waived_until_s, self._calls_in_a_row = True, -math.inf, 0
