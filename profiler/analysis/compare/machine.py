"""How much of a difference between two runs the machine's own change of speed may explain."""

import math

from profile_codelet.profiler.model.profile import Trace

STANDARD_ERRORS = 2
# The most sensitive loop measured, a short vector loop, follows the fixed work to this power.
MOST_SENSITIVITY = 1.2
WORTH_A_WARNING = 1.1

RatioBounds = tuple[float, float]


def machine_bounds(before: Trace, after: Trace) -> RatioBounds:
    """The least and the most times as long that the same code may take in `after`.

    They always include 1, since code that is bound by latency hardly feels a neighbour. Between
    two kinds of CPU, the difference in speed is what the user wants to see.
    """
    first, second = before.recording.pace, after.recording.pace
    if not (first and second) or before.subject.cpu != after.subject.cpu:
        return 1.0, 1.0
    ratio = math.pow(second.work_ns / first.work_ns, MOST_SENSITIVITY)
    doubt = math.exp(STANDARD_ERRORS * math.hypot(first.error, second.error))
    least, most = min(1.0, ratio / doubt), max(1.0, ratio * doubt)
    return min(least, 1 / _disturbance(before)), max(most, _disturbance(after))


def _disturbance(trace: Trace) -> float:
    """A codelet's own repetitions also show a neighbour that takes its caches or vector units."""
    codelet = trace.subject.codelet
    if codelet is None or not codelet.quartiles_s[0]:
        return 1.0
    return codelet.quartiles_s[1] / codelet.quartiles_s[0]


def machine_warnings(before: Trace, after: Trace) -> tuple[str, ...]:
    least, most = machine_bounds(before, after)
    if most / least < WORTH_A_WARNING:
        return ()
    return (
        "The CPU's own speed was not the same as in run_0, from its clock or other load on its "
        f"core. That alone may explain {least - 1:+.0%} to {most - 1:+.0%}, which counts as noise. "
        "To see smaller changes, record again on a quieter machine or with --repeat.",
    )
