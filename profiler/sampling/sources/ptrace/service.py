"""The tracer's process. It answers each byte on one pipe with a batch on another.

It is apart from the profiler so that no thread ever waits for an analysis, a full pipe or a
profiler that was stopped.
"""

import contextlib
import os
import pickle
import signal
import threading
from typing import BinaryIO, NamedTuple, NoReturn

from profile_codelet.profiler.sampling.python.watch import PythonWatch
from profile_codelet.profiler.sampling.sources.ptrace import _hold
from profile_codelet.profiler.sampling.sources.ptrace.family import Family
from profile_codelet.profiler.sampling.sources.ptrace.outbox import Outbox
from profile_codelet.profiler.sampling.sources.ptrace.refusal import find_refusal
from profile_codelet.profiler.sampling.sources.ptrace.tracer import (
    LONGEST_SLEEP_S,
    Rounds,
    Tracer,
    collect_ended,
)
from profile_codelet.profiler.system import forks, procfs

DRAIN, STOP = b"d", b"s"


class Task(NamedTuple):
    """The first question. Its answer is None, or what keeps the tracer from starting."""

    pid: int
    at_exec: bool
    rounds: Rounds
    mark: bytes
    reads_python: bool


def serve(questions_fd: int, answers_fd: int, child: int | None) -> NoReturn:
    """Runs in a fresh fork. As the parent of the program, `child`, it stays to its end."""
    try:
        forks.leave_the_profiler(keep=(questions_fd, answers_fd))
        forks.leave_the_job()
        _trace(os.fdopen(questions_fd, "rb"), os.fdopen(answers_fd, "wb"), child)
        while child is not None and procfs.is_running(child):
            _hold.release_stopped(0)
            collect_ended(child)
            _hold.feed_watchdog()
            signal.sigtimedwait({signal.SIGCHLD}, LONGEST_SLEEP_S)
    finally:
        os._exit(0)


def _trace(questions: BinaryIO, answers: BinaryIO, child: int | None) -> None:
    try:
        task: Task = pickle.load(questions)
        for tid in procfs.thread_ids(task.pid)[-1:]:
            if refusal := find_refusal(task.pid, tid):
                raise refusal
        python = PythonWatch(
            task.reads_python,
            task.rounds.period_s,
            lambda watcher: _hold.set_stop_hook(watcher.stop_hook()),
        )
        outbox = Outbox(task.rounds.stack_bytes, python)
        family = Family(task.pid, task.at_exec, task.mark, outbox)
        tracer = Tracer(family, outbox, task.rounds, child)
        threading.Thread(target=_answer, args=(questions, answers, tracer), daemon=True).start()
        _hold.prepare()
    except Exception as error:
        with contextlib.suppress(OSError):
            _send(answers, error)
        return
    _send(answers, None)
    tracer.run()
    outbox.close()


def _answer(questions: BinaryIO, answers: BinaryIO, tracer: Tracer) -> None:
    with contextlib.suppress(Exception), answers:
        while questions.read(1) == DRAIN:
            _send(answers, tracer.take())
    tracer.is_sampling = False
    os.kill(os.getpid(), signal.SIGCHLD)


def _send(answers: BinaryIO, answer: object) -> None:
    pickle.dump(answer, answers, pickle.HIGHEST_PROTOCOL)
    answers.flush()
