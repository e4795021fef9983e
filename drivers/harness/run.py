"""One sampled run of a codelet."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from multiprocessing.connection import Connection, Pipe
from typing import TypeVar

from profile_codelet.codelets.protocol import Plan
from profile_codelet.drivers import pipeline
from profile_codelet.drivers.harness.messages import GO, Job, Ready, Refusal, Summary, Timed
from profile_codelet.drivers.progress import progress
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.profile import CodeletRun, Subject, Trace
from profile_codelet.profiler.runtimes.numba import JitCapture
from profile_codelet.profiler.sampling.session import Session, Settings, attach

REDRAW_S = 0.2
# The check multiplies matrices, after which a BLAS's own threads would spin into the samples.
QUIET_BLAS = {"OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}

Message = TypeVar("Message")


class Worker:
    def __init__(self, process: "subprocess.Popen[bytes]", connection: Connection) -> None:
        self.process, self.connection = process, connection

    def receive(self, kind: type[Message]) -> Message:
        try:
            message = self.connection.recv()
        except (EOFError, ConnectionError):
            raise UserError(f"the codelet {self._fate()}") from None
        if isinstance(message, Refusal):
            raise UserError(message.message)
        assert isinstance(message, kind)
        return message

    def _fate(self) -> str:
        status = self.process.wait()
        if status == -signal.SIGKILL:
            return "was killed, perhaps for lack of memory; try a smaller shape"
        if status < 0:
            return f"crashed: {signal.strsignal(-status)}"
        return f"ended early with status {status}"


def run_codelet(job: Job, plan: Plan, settings: Settings, with_source: bool = True) -> Trace:
    """`plan` is what the job's request comes to."""
    users_own = ".py:" in job.codelet
    environment = dict(os.environ) if users_own else {**os.environ, **QUIET_BLAS}
    with JitCapture() as jit, _started_worker(jit.environment(environment)) as worker:
        worker.connection.send(job)
        with progress("Setting up and checking", None) as advance:
            while not worker.connection.poll(REDRAW_S):
                advance(0)
        ready = worker.receive(Ready)
        settings = replace(settings, jit_objects=jit.object_at)
        with attach(worker.process.pid, settings) as session:
            _sample(session, worker, job.seconds)
            capture = session.finish()
            worker.receive(Timed)
            worker.connection.send(GO)
            subject = _subject(job, plan, ready, worker.receive(Summary))
            return pipeline.trace_of(jit.resolve(capture), subject, with_source)


@contextmanager
def _started_worker(environment: Mapping[str, str]) -> Iterator[Worker]:
    ours, theirs = Pipe()
    # -P: a file in the user's folder must not stand in for a module of ours.
    module = "profile_codelet.drivers.harness.worker"
    command = [sys.executable, "-P", "-u", "-m", module, str(theirs.fileno())]
    with ours, subprocess.Popen(command, env=environment, pass_fds=[theirs.fileno()]) as process:
        theirs.close()
        try:
            yield Worker(process, ours)
        finally:
            process.kill()


def _sample(session: Session, worker: Worker, seconds: float) -> None:
    connection = worker.connection
    with progress("Sampling", seconds) as advance:
        session.start()
        connection.send(GO)
        drawn = time.monotonic()
        while not (session.wait(REDRAW_S, connection.fileno()) or connection.poll()):
            now = time.monotonic()
            advance(now - drawn)
            drawn = now


def _subject(job: Job, plan: Plan, ready: Ready, summary: Summary) -> Subject:
    threads = job.request.threads
    tuned = (
        {"Tuning": "the parameters that `tune` found for this CPU and shape"} if plan.tuned else {}
    )
    pinned = f", pinned to CPUs {', '.join(map(str, job.cpus))}" if job.cpus else ""
    low_s, median_s, high_s = summary.quartiles_s
    codelet = CodeletRun(
        name=job.codelet,
        facts={**plan.facts, **tuned, "Threads": f"{threads}{pinned}"},
        threads=threads,
        worker_tids=ready.tids,
        repetitions_by_repeat=(summary.repetitions,),
        median_s=median_s,
        quartiles_s=(low_s, high_s),
        flops=plan.flops,
        executed_flops=plan.executed_flops,
        data_bytes=plan.data_bytes,
        checked=ready.relative_error is not None,
        relative_error=ready.relative_error,
        cycles=summary.cycles,
        instructions=summary.instructions,
    )
    cpus = len(os.sched_getaffinity(0))
    crowded = f"{threads} threads share {cpus} CPUs, so they wait for one another's turn."
    return pipeline.subject(job.codelet, codelet=codelet, notes=(crowded,) * (threads > cpus))
