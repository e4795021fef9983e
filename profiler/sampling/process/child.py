"""Starts a program, holding it back until a sampler is attached."""

import contextlib
import errno
import os
import resource
import shutil
import signal
from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.system import forks, inherited_signals, procfs
from profile_codelet.profiler.system.descriptors import INHERITED_LIMITS


def allow_tracing_by(pid: int) -> None:
    """Lets `pid` and its descendants use the fallback sampler on this process, in spite of Yama."""
    forks.set_process_option(forks.PR_SET_PTRACER, pid)


def find_program(name: str, env: Mapping[str, str]) -> str:
    if "/" not in name:
        found = shutil.which(name, path=env.get("PATH", os.defpath)) if name else None
        if found:
            return found
        hint = f"write ./{name} for the file here" if os.path.isfile(name) else "check its spelling"
        raise UserError(f"command not found: {name!r} is not on the PATH; {hint}")
    try:
        os.stat(name)
    except FileNotFoundError:
        raise UserError(f"command not found: {name} does not exist; check the path") from None
    except OSError as error:
        raise UserError(
            f"cannot reach {name}: {error.strerror}; check the folders on its path"
        ) from None
    if os.path.isdir(name):
        raise UserError(f"cannot run {name}: it is a folder; name the program in it")
    if not os.access(name, os.X_OK):
        raise UserError(f"cannot run {name}: it is not executable; use chmod +x")
    return name


class HeldChild:
    """A forked process that runs its command on `release`, and never if the parent goes first.

    `fork` may put a process in between, from which this one inherits the program in the end.
    """

    def __init__(
        self, command: Sequence[str], env: Mapping[str, str], fork: Callable[[], int] = os.fork
    ) -> None:
        if not command:
            raise UserError("there is no command to run; name a program")
        self._program = find_program(command[0], env)
        self.exit_status: int | None = None
        self.usage: resource.struct_rusage | None = None
        gate, self._gate = os.pipe()
        self._report, report = os.pipe()
        self._held = True
        # Inherited as ignored, SIGCHLD would make the kernel throw the exit status away.
        if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        profiler = os.getpid()
        self.pid = fork()
        if self.pid == 0:
            self._become(command, env, profiler, gate, report)
        os.close(gate)
        os.close(report)
        os.read(self._report, 1)

    def _become(
        self, command: Sequence[str], env: Mapping[str, str], profiler: int, gate: int, report: int
    ) -> NoReturn:
        try:
            os.close(self._gate)
            inherited_signals.restore_dispositions()
            allow_tracing_by(profiler)
            resource.setrlimit(resource.RLIMIT_NOFILE, INHERITED_LIMITS)
            os.write(report, b"\0")
            if os.read(gate, 1):
                inherited_signals.restore_mask()
                os.execve(self._program, list(command), env)
        except OSError as error:
            os.write(report, bytes([error.errno or errno.EINVAL]))
        finally:
            os._exit(127)

    def release(self) -> None:
        with contextlib.suppress(BrokenPipeError):  # It was killed, as its status will say.
            os.write(self._gate, b"\0")
        failure = os.read(self._report, 1)
        self._close_pipes()
        if failure:
            self.reap(block=True)
            raise UserError(f"cannot run {self._program}: {_exec_failure(failure[0])}")

    def has_ended(self) -> bool:
        """Leaves the zombie, whose clocks can still be read."""
        flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
        try:
            return self.exit_status is not None or os.waitid(os.P_PID, self.pid, flags) is not None
        except ChildProcessError:
            return not procfs.is_running(self.pid)

    def reap(self, block: bool = False) -> int | None:
        """The exit status, if it is to be had."""
        if self.exit_status is not None:
            return self.exit_status
        try:
            pid, status, usage = os.wait4(self.pid, 0 if block else os.WNOHANG)
        except ChildProcessError:
            return None  # The process in between has not yet ended.
        if pid:
            code = os.waitstatus_to_exitcode(status)
            self.exit_status = code if code >= 0 else 128 - code
            self.usage = usage
        return self.exit_status

    def close(self) -> None:
        """A program that was released runs on."""
        never_ran = self._held
        if never_ran:
            os.kill(self.pid, signal.SIGKILL)
            self._close_pipes()
        self.reap(block=never_ran)

    def _close_pipes(self) -> None:
        self._held = False
        os.close(self._gate)
        os.close(self._report)


def _exec_failure(number: int) -> str:
    if number == errno.ENOEXEC:
        return "it is neither an ELF program for this machine nor a script with a #! line"
    if number == errno.ENOENT:
        return "the interpreter that it names (its #! line or its ELF loader) does not exist"
    return os.strerror(number)
