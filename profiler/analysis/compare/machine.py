"""How much of a difference between two runs the machine's own change of speed may explain."""

import math

from profile_codelet.profiler.model.profile import Trace

# Vector code that streams from L2 suffers more from a neighbour than the fixed work does: its time
# was seen to follow that work's to this power. Code bound by latency hardly follows it at all.
MOST_SENSITIVITY = 1.5
WORTH_A_WARNING = 1.1


def machine_factor(before: Trace, after: Trace) -> float:
    """The same code may take from 1 to this many times as long in `after`."""
    return math.pow(_pace_ratio(before, after), MOST_SENSITIVITY)


def machine_warnings(before: Trace, after: Trace) -> tuple[str, ...]:
    ratio, factor = _pace_ratio(before, after), machine_factor(before, after)
    if abs(math.log(factor)) < math.log(WORTH_A_WARNING):
        return ()
    return (
        f"The CPU itself was {'slower' if ratio > 1 else 'faster'} than in run_0 (fixed work took "
        f"{ratio - 1:+.0%}), from its clock or other load on its core. Changes of up to "
        f"{factor - 1:+.0%} count as noise; record both again, with --repeat, to see smaller ones.",
    )


def _pace_ratio(before: Trace, after: Trace) -> float:
    """Between two kinds of CPU, the difference in speed is what the user wants to see."""
    first_ns, second_ns = before.recording.pace_ns, after.recording.pace_ns
    comparable = before.subject.cpu == after.subject.cpu
    return second_ns / first_ns if comparable and first_ns and second_ns else 1.0
