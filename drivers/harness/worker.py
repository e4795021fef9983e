"""The process that runs a codelet: set-up, check, warm-up, then the timed repetitions."""

import contextlib
import gc
import os
import signal
import statistics
import sys
import threading
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from typing import TypeVar

from profile_codelet.codelets.errors import CodeletError
from profile_codelet.codelets.protocol import Plan
from profile_codelet.codelets.registry import find_codelet
from profile_codelet.codelets.team import Team
from profile_codelet.drivers.harness.messages import (
    Medians,
    Ready,
    Refusal,
    SampledTask,
    Stage,
    Stopped,
    Task,
    Timings,
)
from profile_codelet.drivers.harness.timing import time_repetitions
from profile_codelet.profiler.system.pauses import PauseWatch

LONGEST_WARM_UP_S = 0.1

Made = TypeVar("Made")


def perform(task: Task, harness: Connection) -> Timings | Medians | Refusal:
    stage: Stage = "set-up"
    try:
        codelet = find_codelet(task.codelet)
        plan = codelet.plan(task.request)
        workload = codelet.prepare(plan)
        with Team(plan.parts, task.cpus if isinstance(task, SampledTask) else ()) as team:
            stage = "run"
            repetition = partial(team.run, workload.run)
            (first_s,) = time_repetitions(repetition, 0)
            # After one repetition, since a kernel may add to its own output.
            stage = "check"
            error = workload.check() if isinstance(task, SampledTask) or task.check else None
            stage = "run"
            # A profile's user is not kept waiting for a second repetition longer than the run.
            if not (isinstance(task, SampledTask) and first_s >= task.seconds):
                time_repetitions(repetition, min(LONGEST_WARM_UP_S, task.seconds / 2))
            gc.freeze()
            if isinstance(task, SampledTask):
                return _sampled_run(harness, team, plan, repetition, task.seconds, error)
            runs = (time_repetitions(repetition, task.seconds) for _ in range(task.runs))
            return Medians(tuple(map(statistics.median, runs)), error)
    except CodeletError as failure:
        return Refusal(stage, str(failure))
    except MemoryError:
        return Refusal("run", "the codelet ran out of memory; choose a smaller shape")


def _sampled_run(
    harness: Connection,
    team: Team,
    plan: Plan,
    repetition: Callable[[], None],
    seconds: float,
    relative_error: float | None,
) -> Timings:
    # Imported here, since a search starts a worker for every point and needs neither.
    from profile_codelet.profiler.sampling.counters import ThreadCounter, total_counts
    from profile_codelet.profiler.sampling.process.child import allow_tracing_by

    allow_tracing_by(os.getppid())
    tids = _on_each_thread(team, threading.get_native_id)
    counters = _on_each_thread(team, ThreadCounter)
    harness.send(Ready(tuple(tids), relative_error))
    harness.recv()
    for counter in counters:
        counter.start()
    pauses = PauseWatch()
    durations_s = time_repetitions(repetition, seconds, pauses=pauses)
    counts = [counter.stop() for counter in counters]
    harness.send(Stopped())
    harness.recv()
    # Only now: a kernel's file may set its BLAS's variables, which count when NumPy is loaded.
    import numpy as np

    low_s, median_s, high_s = map(float, np.percentile(durations_s, [25, 50, 75]))
    # Threads that the kernel started itself have no counter.
    totals = None if plan.own_threads else total_counts(counts)
    cycles, instructions = totals or (None, None)
    # The samples and the counters also cover the repetitions that were paused.
    repetitions = len(durations_s) + pauses.noticed
    return Timings(repetitions, (low_s, median_s, high_s), cycles, instructions)


def _on_each_thread(team: Team, make: Callable[[], Made]) -> list[Made]:
    made: dict[int, Made] = {}
    team.run(lambda part: made.update({part: make()}))
    return [made[part] for part in sorted(made)]


def main(descriptor: int) -> None:
    # Ctrl-C reaches the harness too, which decides what becomes of this process.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    harness = Connection(descriptor)
    with contextlib.suppress(EOFError, ConnectionError):  # The harness has gone.
        harness.send(perform(harness.recv(), harness))


if __name__ == "__main__":
    main(int(sys.argv[1]))
