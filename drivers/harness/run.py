"""One sampled run of a codelet."""

import time
from dataclasses import replace

from profile_codelet.codelets.protocol import Plan
from profile_codelet.codelets.registry import names_user_kernel
from profile_codelet.drivers import profiles
from profile_codelet.drivers.ceilings import with_ceilings
from profile_codelet.drivers.harness.launch import Worker, started_worker, worker_environment
from profile_codelet.drivers.harness.messages import (
    GO,
    Ready,
    SampledTask,
    Stopped,
    Timings,
)
from profile_codelet.drivers.harness.resources import crowding_notes
from profile_codelet.drivers.progress import progress
from profile_codelet.profiler.model.profile import CodeletRun, Subject, Trace
from profile_codelet.profiler.sampling.session import Session
from profile_codelet.profiler.sampling.settings import Settings

REDRAW_S = 0.2


def run_codelet(
    task: SampledTask, plan: Plan, settings: Settings, with_source: bool = True
) -> Trace:
    """`plan` is what the task's request comes to."""
    environment = worker_environment(task.codelet)
    # The built-in codelets have no Python of the user's, and their timing should pay for none.
    settings = replace(settings, python=names_user_kernel(task.codelet))
    with (
        Session(settings) as session,
        started_worker(session.runtimes.environment(environment)) as worker,
    ):
        worker.connection.send(task)
        with progress("Setting up and checking", None) as advance:
            while not worker.connection.poll(REDRAW_S):
                advance(0)
        ready = worker.receive(Ready)
        _sample(session, worker, task.seconds)
        session.stop()
        worker.receive(Stopped)
        worker.connection.send(GO)
        subject = _subject(task, plan, ready, worker.receive(Timings))
        trace = profiles.trace_of(session.capture(), subject, with_source)
    return with_ceilings(trace)


def _sample(session: Session, worker: Worker, seconds: float) -> None:
    connection = worker.connection
    with progress("Sampling", seconds) as advance:
        session.attach(worker.process.pid)
        connection.send(GO)
        drawn = time.monotonic()
        while not (session.wait(REDRAW_S, connection.fileno()) or connection.poll()):
            now = time.monotonic()
            advance(now - drawn)
            drawn = now


def _subject(task: SampledTask, plan: Plan, ready: Ready, timings: Timings) -> Subject:
    threads = task.request.threads
    tuned = (
        {"Tuning": "the parameters that `tune` found for this CPU and shape"} if plan.tuned else {}
    )
    pinned = f", pinned to CPUs {', '.join(map(str, task.cpus))}" if task.cpus else ""
    low_s, median_s, high_s = timings.quartiles_s
    codelet = CodeletRun(
        name=task.codelet,
        facts={**plan.facts, **tuned, "Threads": f"{threads}{pinned}"},
        threads=threads,
        worker_tids=ready.tids,
        repetitions_by_repeat=(timings.repetitions,),
        median_s=median_s,
        quartiles_s=(low_s, high_s),
        flops=plan.flops,
        executed_flops=plan.executed_flops,
        data_bytes=plan.data_bytes,
        checked=ready.relative_error is not None,
        relative_error=ready.relative_error,
        cycles=timings.cycles,
        instructions=timings.instructions,
    )
    return profiles.subject(task.codelet, codelet=codelet, notes=crowding_notes(threads))
