"""Runs one command under the launcher (see launcher.c), and keeps a bounded part of its output."""

import importlib.util
import os
import selectors
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.tuning import OK
from profile_codelet.profiler.system.shortages import explain_shortage

KEPT_BYTES = 4 << 20
_CHUNK_BYTES = 1 << 20  # The most that a pipe holds.
_QUOTED_CHARACTERS = 200

# Launchers that stay with what their commands left running, kept to be reaped when they end.
_staying: list[subprocess.Popen[bytes]] = []


@dataclass(frozen=True)
class Outcome:
    """`status` is ok, failed, crashed or timeout; `cause` puts any of the last three in words."""

    status: str
    cause: str = ""
    wall_s: float = 0.0
    cpu_s: float = 0.0
    peak_memory_bytes: int = 0
    stdout: str = ""
    stderr: str = ""

    @property
    def detail(self) -> str:
        """The cause, and the line of output that is most likely to explain it."""
        lines = (self.stderr.strip() or self.stdout.strip()).splitlines()
        telling = [line for line in lines if "error:" in line.lower()][:1] or lines[-1:]
        return ": ".join([self.cause, *(line.strip()[:_QUOTED_CHARACTERS] for line in telling)])


class _BoundedOutput:
    """The start and the end of a stream, so that endless output cannot fill the memory."""

    def __init__(self) -> None:
        self._head, self._tail = bytearray(), bytearray()
        self._has_gap = False

    def add(self, chunk: bytes) -> None:
        (self._head if len(self._head) < KEPT_BYTES else self._tail).extend(chunk)
        if len(self._tail) > KEPT_BYTES:
            del self._tail[:-KEPT_BYTES]
            self._has_gap = True

    def text(self) -> str:
        head, tail = self._head, self._tail
        if self._has_gap:
            # Half a line might hold half a number.
            head, tail = head[: head.rfind(b"\n") + 1], tail[tail.find(b"\n") + 1 :]
        # As arguments are decoded, so that a --metric can match any bytes.
        return os.fsdecode(bytes(head + tail))


def run_command(
    argv: Sequence[str], limit_s: float, variables: Mapping[str, str], pass_fds: Sequence[int] = ()
) -> Outcome:
    """No shell is involved. `variables` are added to the environment; the input is empty."""
    environment = {**os.environ, **variables}
    report_fd, launcher_fd = os.pipe()
    with open(report_fd, "rb") as report:
        try:
            launcher = _start_launcher(argv, limit_s, environment, launcher_fd, pass_fds)
        except OSError as error:
            return Outcome("failed", _cannot_run(argv[0], error))
        finally:
            os.close(launcher_fd)
        assert launcher.stdout
        assert launcher.stderr
        with launcher.stdout, launcher.stderr:
            try:
                pipes = (launcher.stdout.fileno(), launcher.stderr.fileno())
                stdout, stderr = _read_until_reported(pipes, report_fd)
                fields = report.read().split()
            except BaseException:
                launcher.terminate()
                launcher.wait()
                raise
    if not fields and launcher.wait() >= 0:
        raise UserError(
            f"the tuner's launcher could not be loaded into {sys.executable} ({stderr.strip()}); "
            "use a Python that is dynamically linked against glibc"
        )
    if not fields:
        return Outcome("crashed", f"its launcher got {_signal_name(-launcher.returncode)}")
    exec_errno, timed_out, stays, wait_status = map(int, fields[:4])
    if not stays:
        launcher.wait()
    _staying[:] = [each for each in (*_staying, launcher) if each.poll() is None]
    status, cause = _judge(exec_errno, timed_out, wait_status, argv[0], limit_s)
    wall_s, cpu_s, peak_kib = map(float, fields[4:])
    return Outcome(status, cause, wall_s, cpu_s, int(peak_kib) * 1024, stdout, stderr)


def _start_launcher(
    argv: Sequence[str],
    limit_s: float,
    environment: Mapping[str, str],
    report_fd: int,
    pass_fds: Sequence[int],
) -> subprocess.Popen[bytes]:
    spec = importlib.util.find_spec(f"{__package__}._launcher")
    if spec is None or spec.origin is None:
        raise UserError("the tuner's launcher was not compiled; install profile-codelet again")
    settings = (report_fd, limit_s, os.getpid(), environment.get("LD_PRELOAD", ""))
    # By descriptor, because LD_PRELOAD cannot hold a path with a space or a colon.
    with open(spec.origin, "rb") as library:
        return subprocess.Popen(
            [sys.executable, "--version", *map(str, settings), *argv],
            env={**environment, "LD_PRELOAD": f"/proc/self/fd/{library.fileno()}"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=(report_fd, library.fileno(), *pass_fds),
            start_new_session=True,
        )


def _read_until_reported(pipes: Sequence[int], report_fd: int) -> list[str]:
    """Waiting for the pipes to close would wait for any daemon that inherited them."""
    outputs = {pipe: _BoundedOutput() for pipe in pipes}
    with selectors.DefaultSelector() as selector:
        for descriptor in (*pipes, report_fd):
            selector.register(descriptor, selectors.EVENT_READ)
        reported = False
        while not reported:
            ready = [key.fd for key, _ in selector.select()]
            if reported := report_fd in ready:
                ready = [key.fd for key, _ in selector.select(0) if key.fd != report_fd]
            for pipe in ready:
                if chunk := os.read(pipe, _CHUNK_BYTES):
                    outputs[pipe].add(chunk)
                else:
                    selector.unregister(pipe)
    return [output.text() for output in outputs.values()]


def _cannot_run(program: str, error: OSError) -> str:
    return f"cannot run {program}: {explain_shortage(error) or error.strerror}"


def _judge(
    exec_errno: int, timed_out: int, wait_status: int, program: str, limit_s: float
) -> tuple[str, str]:
    if exec_errno:
        return "failed", _cannot_run(program, OSError(exec_errno, os.strerror(exec_errno)))
    if timed_out:
        return "timeout", f"stopped at the limit of {limit_s:.4g} s"
    code = os.waitstatus_to_exitcode(wait_status)
    if code < 0:
        return "crashed", f"killed by {_signal_name(-code)}"
    return ("failed", f"exit status {code}") if code else (OK, "")


def _signal_name(number: int) -> str:
    return next((each.name for each in signal.Signals if each == number), f"signal {number}")
