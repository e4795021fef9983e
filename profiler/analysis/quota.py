"""Whether a cgroup's CPU quota held a run back. Threads that it stops look idle to a sampler."""

from profile_codelet.profiler.model.profile import Trace

# The recorder and other processes of the group use some of the quota too.
_LEAST_USED_SHARE = 0.7
_LEAST_IDLE_SHARE = 0.05


def is_held_by_quota(trace: Trace, cpu_s: float, idle_s: float) -> bool:
    quota, wall_s = trace.subject.cpu_quota, trace.recording.wall_s
    if quota is None or idle_s <= _LEAST_IDLE_SHARE * wall_s:
        return False
    # One thread that waits for input is not held by a quota of one CPU, however much it uses.
    wanted_more = cpu_s > (1 + _LEAST_IDLE_SHARE) * quota * (wall_s - idle_s)
    return wanted_more and cpu_s >= _LEAST_USED_SHARE * quota * wall_s


def quota_warnings(trace: Trace, cpu_s: float, idle_s: float) -> tuple[str, ...]:
    if not is_held_by_quota(trace, cpu_s, idle_s):
        return ()
    return (
        f"The run used {cpu_s / trace.recording.wall_s:.2f} CPUs of its cgroup's CPU quota of "
        f"{trace.subject.cpu_quota:g}. The time in which no thread ran is probably the quota's "
        "doing, and more threads would not help.",
    )
