"""A source's part: notices CPython in the program's processes, and has their stacks read."""

import errno
import math
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from profile_codelet.profiler.runtimes.cpython import interpreters
from profile_codelet.profiler.runtimes.cpython._watcher import Watcher
from profile_codelet.profiler.runtimes.cpython.interpreters import Interpreter, find_interpreter
from profile_codelet.profiler.sampling.batch import PythonProcess, PythonRecords
from profile_codelet.profiler.sampling.events import Event, Exec, Exit, Fork, Map
from profile_codelet.profiler.sampling.process.description import executable_maps
from profile_codelet.profiler.sampling.process.memory import find_denial
from profile_codelet.profiler.system import procfs
from profile_codelet.profiler.system.descriptors import spare_descriptors

_MOST_OPEN_THREADS = 256
_SHORTEST_PERIOD_S = 0.001
# Snapshots at samples hold the program up. Their number counts, so a long run needs fewer a second.
_THINNING_STEP_S, _MOST_THINNING = 5.0, 4
_OPTIONS_WITH_A_VALUE = ("-W", "-X", "--check-hash-based-pycs")
_WORKER_COMMANDS = ("from multiprocessing.", "from joblib.")
# A new process has no snapshots until we have heard of it, and after a fork an exec may follow.
_BUSY_INTERVAL_S, _BUSY_S = 0.005, 0.05


class _Found(NamedTuple):
    process: PythonProcess
    interpreter: Interpreter
    runtime_address: int


class PythonWatch:
    """`started` gets the watcher, which is made for the first Python process."""

    def __init__(
        self,
        is_wanted: bool,
        period_s: float,
        started: Callable[[Watcher], object],
        clock_offset_ns: int = 0,
    ) -> None:
        self._is_wanted, self._started = is_wanted, started
        self._period_s, self._clock_offset_ns = max(period_s, _SHORTEST_PERIOD_S), clock_offset_ns
        self._watcher: Watcher | None = None
        self._files: dict[tuple[str, int, int], Interpreter | None] = {}
        self._found: dict[int, _Found] = {}  # By pid.
        self._searched: set[int] = set()
        self._watched: dict[int, PythonProcess] = {}  # By key.
        self._new: list[PythonRecords] = []
        self._key_count = 0
        self._busy_until_s = self._began_s = 0.0
        self.births: int | None = None
        """A descriptor that is readable when there may be a new process."""

    @property
    def interval_s(self) -> float:
        """How soon it would like to hear of events."""
        return _BUSY_INTERVAL_S if time.monotonic() < self._busy_until_s else math.inf

    def observe(self, events: Iterable[Event]) -> None:
        """In order of time."""
        for event in events if self._is_wanted else ():
            match event:
                case Map(pid=pid) if pid not in self._found:
                    self._look_into(event)
                case Fork(_, pid, _, parent) if pid != parent and parent in self._found:
                    if pid not in self._found:
                        self._begin(pid, self._found[parent], is_fork=True)
                case Exec(_, pid):
                    self._end(pid)
                case Exit(_, pid, tid) if pid == tid:
                    self._end(pid)

    def take(self) -> list[PythonRecords]:
        if self.births is not None:
            with suppress(BlockingIOError):
                os.eventfd_read(self.births)
        if self._watcher:
            steps = int((time.monotonic() - self._began_s) / _THINNING_STEP_S)
            self._watcher.thin_out(min(1 + steps, _MOST_THINNING))
        taken, self._new = self._new, []
        for key, records, error, is_last in self._watcher.take() if self._watcher else ():
            process = self._watched.pop(key) if is_last else self._watched[key]
            trouble = _explain(process.pid, error) if error else None
            if records or trouble or is_last:
                taken.append(PythonRecords(process, records, trouble, is_last))
        return taken

    def stop(self) -> list[PythonRecords]:
        """Returns the rest. May be called twice."""
        self._is_wanted = False
        if self._watcher:
            self._watcher.stop()
        if self.births is not None:
            os.close(self.births)
            self.births = None
        return self.take()

    def _look_into(self, mapping: Map) -> None:
        name = os.path.basename(mapping.path).removesuffix(" (deleted)")
        if interpreters.PROGRAM_NAME.match(name) or interpreters.LIBRARY_NAME.match(name):
            self._try(mapping)
        elif interpreters.EXTENSION_NAME.match(name) and mapping.pid not in self._searched:
            # A program of another name has the interpreter linked in.
            self._searched.add(mapping.pid)
            for first in executable_maps(mapping.pid, mapping.pid, mapping.time_ns)[:1]:
                self._try(first)

    def _try(self, mapping: Map) -> None:
        pid, key = mapping.pid, (mapping.path, mapping.device, mapping.inode)
        if key not in self._files:
            process = procfs.folder(pid)
            paths = (f"{process}/root{mapping.path}", mapping.path, f"{process}/exe")
            if (path := next(filter(os.path.isfile, paths), None)) is None:
                return
            self._files[key] = find_interpreter(path)
        if interpreter := self._files[key]:
            address = interpreter.runtime_in(mapping.start, mapping.offset) or 0
            self._begin(pid, _Found(_describe(pid), interpreter, address), is_fork=False)

    def _begin(self, pid: int, found: _Found, is_fork: bool) -> None:
        self._key_count += 1
        process = found.process._replace(key=self._key_count, pid=pid)
        process = process._replace(starts_afresh=process.starts_afresh and not is_fork)
        self._found[pid] = found._replace(process=process)
        trouble, layout = None, found.interpreter.layout
        if layout is None:
            trouble = found.interpreter.refusal
        elif watcher := self._running_watcher():
            listed = 0 if procfs.is_listed_as_it_knows_itself(pid) else procfs.listed_id(pid)
            watcher.watch(process.key, pid, found.runtime_address, layout.packed(), listed)
            self._watched[process.key] = process
            self._busy_until_s = time.monotonic() + _BUSY_S * is_fork
        else:
            trouble = "no thread could be started to read its stacks; raise `ulimit -u` and `-n`"
        self._new.append(PythonRecords(process, b"", trouble, False))

    def _end(self, pid: int) -> None:
        self._searched.discard(pid)
        if self._found.pop(pid, None) and self._watcher:
            self._watcher.forget(pid)

    def _running_watcher(self) -> Watcher | None:
        if self._watcher is None:
            descriptors = spare_descriptors(2 * _MOST_OPEN_THREADS) // 2
            try:
                self.births = self.births or os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK)
                period_ns = round(self._period_s * 1e9)
                self._watcher = Watcher(period_ns, self._clock_offset_ns, descriptors, self.births)
            except OSError:
                return None
            self._began_s = time.monotonic()
            self._started(self._watcher)
        return self._watcher


def _describe(pid: int) -> PythonProcess:
    try:
        folder, program = (os.readlink(f"{procfs.folder(pid)}/{it}") for it in ("cwd", "exe"))
    except OSError:
        folder, program = "", ""
    is_python = bool(interpreters.PROGRAM_NAME.match(os.path.basename(program)))
    words = os.fsdecode(procfs.read(f"{procfs.folder(pid)}/cmdline")).split("\0")
    return PythonProcess(0, pid, folder, _command(words[1:]) if is_python else None, is_python)


def _command(arguments: list[str]) -> str | None:
    """The text after `-c`, unless it only starts a worker."""
    words = iter(arguments)
    for word in words:
        if word in _OPTIONS_WITH_A_VALUE:
            next(words, None)
        elif not word.startswith("-") or word.startswith("-m"):
            break
        elif word[1:2] not in "WX-" and "c" in word:
            text = word.partition("c")[2] or next(words, "")
            return None if text.startswith(_WORKER_COMMANDS) else text
    return None


def _explain(pid: int, error: int) -> str | None:
    """A process that has ended, or has called exec, is no trouble."""
    if error not in (errno.EPERM, errno.ENOSYS):
        return None
    if denial := find_denial(pid, pid):
        return "; ".join(denial)
    return (
        "the system call process_vm_readv is denied here; start the container with "
        "`--cap-add SYS_PTRACE`"
    )
