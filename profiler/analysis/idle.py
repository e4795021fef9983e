"""Splits the time in which no thread ran."""

from profile_codelet.profiler.model.profile import Trace
from profile_codelet.profiler.model.recording import READY_S


def split_idle(trace: Trace, idle_s: float) -> tuple[float | None, float | None]:
    """The seconds preempted and the seconds blocked; unknown unless the scheduler told."""
    if (waits := trace.recording.amounts.get(READY_S)) is None:
        return None, None
    preempted_s = min(idle_s, sum(wait.value for wait in waits))
    return preempted_s, idle_s - preempted_s
