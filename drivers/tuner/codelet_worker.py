"""Times one point of a codelet, in a process of its own that may crash or hang.

The arguments are the Job as JSON, and the file to write the Outcome to.
"""

import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import msgspec

from profile_codelet.codelets.errors import CodeletError
from profile_codelet.codelets.protocol import Request, Workload
from profile_codelet.codelets.registry import find_codelet
from profile_codelet.codelets.team import Team

WARM_UP_S = 0.03
RUN_S = 0.06


@dataclass(frozen=True)
class Job:
    codelet: str
    request: Request
    runs: int
    check: bool


@dataclass(frozen=True)
class Outcome:
    """`seconds` has each run's median repetition. `unchecked` means that there is no check."""

    status: str = "ok"
    detail: str = ""
    seconds: list[float] = field(default_factory=list)
    unchecked: bool = False


def perform(job: Job) -> Outcome:
    codelet = find_codelet(job.codelet)
    failure = "build_failed"
    try:
        plan = codelet.plan(job.request)
        workload = codelet.prepare(plan)
        with Team(plan.parts) as team:
            failure = "failed"
            team.run(workload.run)
            # After one repetition, since a kernel may add to its own output.
            failure = "wrong_output"
            unchecked = job.check and workload.check() is None
            failure = "failed"
            _median_repetition_s(team, workload, WARM_UP_S)
            seconds = [_median_repetition_s(team, workload, RUN_S) for _ in range(job.runs)]
    except CodeletError as error:
        return Outcome(failure, str(error))
    return Outcome(seconds=seconds, unchecked=unchecked)


def _median_repetition_s(team: Team, workload: Workload, least_s: float) -> float:
    times_s = []
    deadline = (start := time.perf_counter()) + least_s
    while start < deadline:
        team.run(workload.run)
        times_s.append(time.perf_counter() - start)
        start = time.perf_counter()
    return median(times_s)


if __name__ == "__main__":
    outcome = perform(msgspec.json.decode(sys.argv[1], type=Job))
    Path(sys.argv[2]).write_bytes(msgspec.json.encode(outcome))
