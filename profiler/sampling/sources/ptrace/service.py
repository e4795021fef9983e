"""The tracer's process. It answers each byte on one pipe with a batch on another.

It is apart from the profiler so that no thread ever waits for an analysis, a full pipe or a
profiler that was stopped or killed.
"""

import contextlib
import gc
import os
import pickle
import signal
import threading
from typing import BinaryIO, NoReturn

from profile_codelet.profiler.sampling.sources.ptrace.outbox import Outbox
from profile_codelet.profiler.sampling.sources.ptrace.tracer import Tracer

DRAIN, STOP = b"d", b"s"


def serve(
    pid: int, at_exec: bool, period_s: float, stack_bytes: int, questions: int, answers: int
) -> NoReturn:
    """Runs in a fresh fork. The first answer, unasked, is 0 or the errno of a refusal."""
    try:
        _leave_the_profiler(keep=(questions, answers))
        outbox = Outbox(stack_bytes)
        tracer = Tracer(outbox, period_s, stack_bytes)
        channel = os.fdopen(answers, "wb")
        try:
            tracer.attach(pid, at_exec)
        except OSError as error:
            _send(channel, error.errno)
        else:
            _send(channel, 0)
            answering = threading.Thread(target=_answer, args=(questions, channel, outbox, tracer))
            answering.start()
            tracer.run()
    finally:
        os._exit(0)


def _leave_the_profiler(keep: tuple[int, int]) -> None:
    """Signals meant for the job must not stop the tracer, nor must it hold the job's pipes open."""
    gc.freeze()  # The profiler's garbage would close descriptors whose numbers are in use again.
    os.setpgid(0, 0)
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - set(keep):
        with contextlib.suppress(OSError):
            os.close(descriptor)


def _answer(questions: int, channel: BinaryIO, outbox: Outbox, tracer: Tracer) -> None:
    with contextlib.suppress(OSError):
        while os.read(questions, 1) == DRAIN:
            _send(channel, outbox.take())
    tracer.is_sampling = False
    os.kill(os.getpid(), signal.SIGCHLD)


def _send(channel: BinaryIO, answer: object) -> None:
    pickle.dump(answer, channel, pickle.HIGHEST_PROTOCOL)
    channel.flush()
