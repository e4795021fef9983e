"""The process that runs a codelet: set-up, check, warm-up, then the timed repetitions."""

import gc
import os
import signal
import sys
import threading
from array import array
from collections.abc import Callable
from multiprocessing.connection import Connection
from time import perf_counter
from typing import TypeVar

import numpy as np

from profile_codelet.codelets.errors import CodeletError
from profile_codelet.codelets.protocol import Workload
from profile_codelet.codelets.registry import find_codelet
from profile_codelet.codelets.team import Team
from profile_codelet.drivers.harness.messages import Job, Ready, Refusal, Summary, Timed
from profile_codelet.profiler.sampling.counters import ThreadCounter, total_counts
from profile_codelet.profiler.sampling.process.child import allow_tracing_by

WARM_UP_S = 0.1

Made = TypeVar("Made")


def serve(harness: Connection) -> None:
    job: Job = harness.recv()
    codelet = find_codelet(job.codelet)
    plan = codelet.plan(job.request)
    workload = codelet.prepare(plan)
    with Team(plan.parts, job.cpus) as team:
        first_s = _repeat(team, workload, 0)[0]
        relative_error = workload.check()
        if first_s < job.seconds:
            _repeat(team, workload, min(WARM_UP_S, job.seconds))
        tids = _on_each_thread(team, threading.get_native_id)
        counters = _on_each_thread(team, ThreadCounter)
        gc.freeze()
        harness.send(Ready(tuple(tids), relative_error))
        harness.recv()
        for counter in counters:
            counter.start()
        durations_s = _repeat(team, workload, job.seconds)
        counts = [counter.stop() for counter in counters]
        harness.send(Timed())
        harness.recv()
    low_s, median_s, high_s = map(float, np.percentile(durations_s, [25, 50, 75]))
    # Threads that the kernel started itself have no counter.
    totals = None if plan.own_threads else total_counts(counts)
    cycles, instructions = totals or (None, None)
    harness.send(Summary(len(durations_s), (low_s, median_s, high_s), cycles, instructions))


def _on_each_thread(team: Team, make: Callable[[], Made]) -> list[Made]:
    made: dict[int, Made] = {}
    team.run(lambda part: made.update({part: make()}))
    return [made[part] for part in sorted(made)]


def _repeat(team: Team, workload: Workload, seconds: float) -> "array[float]":
    """At least once."""
    durations_s = array("d")
    began = previous = perf_counter()
    while not durations_s or previous - began < seconds:
        team.run(workload.run)
        now = perf_counter()
        durations_s.append(now - previous)
        previous = now
    return durations_s


def main(descriptor: int) -> None:
    # Ctrl-C reaches the harness too, which decides what becomes of this process.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    allow_tracing_by(os.getppid())
    harness = Connection(descriptor)
    try:
        serve(harness)
    except CodeletError as error:
        harness.send(Refusal(str(error)))
    except MemoryError:
        harness.send(Refusal("the codelet ran out of memory; choose a smaller shape"))
    except (EOFError, ConnectionError):
        pass  # The harness has gone.


if __name__ == "__main__":
    main(int(sys.argv[1]))
