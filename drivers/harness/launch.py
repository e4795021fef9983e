"""Starts the worker, in the same environment whether its codelet is profiled or tuned."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from multiprocessing.connection import Connection, Pipe
from typing import TypeVar

from profile_codelet.codelets.registry import names_user_kernel
from profile_codelet.drivers.harness.messages import Medians, Refusal, TimedTask
from profile_codelet.drivers.harness.timing import QUIET_BLAS
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.tuning import OK
from profile_codelet.profiler.system.files import nameless_file
from profile_codelet.profiler.tuning.process import Outcome, run_command

Message = TypeVar("Message")


def worker_environment(codelet: str) -> dict[str, str]:
    """A user's kernel may be a BLAS call, so it gets the threads that it has in their program."""
    return {**os.environ, **({} if names_user_kernel(codelet) else QUIET_BLAS)}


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


@contextmanager
def started_worker(environment: Mapping[str, str]) -> Iterator[Worker]:
    """A worker to converse with. It has this process's input and output."""
    ours, theirs = Pipe()
    command = _command(theirs.fileno())
    with ours, subprocess.Popen(command, env=environment, pass_fds=[theirs.fileno()]) as process:
        theirs.close()
        try:
            yield Worker(process, ours)
        finally:
            process.kill()


def run_worker(task: TimedTask, limit_s: float) -> tuple[Outcome, Medians | Refusal | None]:
    """Runs a worker to its end or to the limit. Gives how it ended, and its answer if any.

    They converse through a file, where an answer of any length can wait until the worker is gone.
    """
    with nameless_file() as file, Connection(os.dup(file.fileno())) as connection:
        descriptor = connection.fileno()
        connection.send(task)
        task_bytes = os.fstat(descriptor).st_size
        os.lseek(descriptor, 0, os.SEEK_SET)
        environment = worker_environment(task.codelet)
        outcome = run_command(_command(descriptor), limit_s, environment, [descriptor])
        os.lseek(descriptor, task_bytes, os.SEEK_SET)
        answered = outcome.status == OK and os.fstat(descriptor).st_size > task_bytes
        return outcome, connection.recv() if answered else None


def _command(descriptor: int) -> list[str]:
    # -P: a file in the user's folder must not stand in for a module of ours.
    module = "profile_codelet.drivers.harness.worker"
    return [sys.executable, "-P", "-u", "-m", module, str(descriptor)]
