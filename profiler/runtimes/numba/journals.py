"""Reads the agents' journals as they grow."""

import os
from collections import defaultdict
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.python import PythonPlace
from profile_codelet.profiler.runtimes.numba.agent.profile_codelet_agent import clock, journal
from profile_codelet.profiler.runtimes.numba.agent.profile_codelet_agent.symbols import unwrap
from profile_codelet.profiler.runtimes.numba.objects import JitFunction, JitObject, LoadedObjects


class Failure(NamedTuple):
    """A part of the agent that did not work with this version of Numba."""

    feature: str
    reason: str
    numba: str


@dataclass
class _Progress:
    """`object_ends` are the places in the journal at which its own objects end."""

    pid: int
    read_bytes: int = 0
    clock_lag_ns: int = 0  # Behind ours, in another time namespace.
    object_ends: list[int] = field(default_factory=list)


class Journals:
    """What the agents have written so far.

    `recompiled` maps an unwrapped symbol to the same function's second compilations, with lines.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._progress: dict[str, _Progress] = {}
        self._loaded: dict[str, LoadedObjects] = defaultdict(LoadedObjects)
        self._names_by_pid: dict[int, list[str]] = defaultdict(list)
        # By pid and tid: when the thread entered the compiler, left it, entered it again and so on.
        self.compiler_times_ns: dict[tuple[int, int], list[int]] = {}
        # Likewise, since when it has worked on which of the user's functions.
        self.compiled_functions: dict[tuple[int, int], list[tuple[int, PythonPlace]]] = {}
        self.failures: list[Failure] = []
        self.cache_misses_unix_s: list[float] = []
        self.sources: dict[str, str] = {}
        self.recompiled: dict[tuple[str, str], list[JitFunction]] = defaultdict(list)

    def refresh(self, pids: Container[int] | None = None) -> None:
        with suppress(OSError):  # The program may have cleared the temporary folder.
            for name in sorted(os.listdir(self._folder)):
                pid = name.partition("-")[0]
                if name.endswith(journal.SUFFIX) and (pids is None or int(pid) in pids):
                    self._read(name)

    def loaded(self, pid: int) -> list[LoadedObjects]:
        """Newest first. A pid has several after an exec, or when the system used it again."""
        return [
            self._loaded[name] for name in sorted(self._names_by_pid.get(pid, ()), reverse=True)
        ]

    def objects(self) -> list[JitObject]:
        return list(dict.fromkeys(o for process in self._loaded.values() for o in process.objects))

    def _read(self, name: str) -> None:
        if name not in self._progress:
            self._progress[name] = _Progress(int(name.partition("-")[0]))
            self._names_by_pid[self._progress[name].pid].append(name)
        progress = self._progress[name]
        start = progress.read_bytes
        try:
            with (self._folder / name).open("rb") as file:
                file.seek(start)
                data = file.read()
        except OSError:
            return
        for fields, payload, end in journal.read_records(data):
            progress.read_bytes = start + end
            self._take(name, fields.pop("kind"), fields, payload)

    def _take(self, name: str, kind: str, fields: dict[str, Any], payload: bytes) -> None:
        progress = self._progress[name]
        match kind:
            case "process":
                self._begin(name, fields)
            case "object":
                self._loaded[name].add(JitObject(payload))
                progress.object_ends.append(progress.read_bytes)
            case "compiler":
                times_ns = self.compiler_times_ns.setdefault((progress.pid, fields["tid"]), [])
                if fields["is_entering"] == (len(times_ns) % 2 == 0):
                    times_ns.append(fields["time_ns"] + progress.clock_lag_ns)
            case "function":
                place = PythonPlace(fields["file"], 0, fields["name"], "compiled")
                functions = self.compiled_functions.setdefault((progress.pid, fields["tid"]), [])
                functions.append((fields["time_ns"] + progress.clock_lag_ns, place))
            case "failure":
                self.failures.append(Failure(**fields))
            case "cache_miss":
                self.cache_misses_unix_s.append(fields["unix_s"])
            case "source":
                self.sources[fields["name"]] = fields["text"]
            case "recompiled":
                self._pair_recompiled(self._loaded[name], fields["symbols"])

    def _pair_recompiled(self, process: LoadedObjects, new_symbols: dict[str, str]) -> None:
        old_symbols = {new: old for old, new in new_symbols.items()}
        for function in (each for loaded in process.objects for each in loaded.functions):
            wrapped, role = unwrap(function.symbol)
            if function.origin is not None and wrapped in old_symbols:
                self.recompiled[old_symbols[wrapped], role].append(function)

    def _begin(self, name: str, fields: dict[str, Any]) -> None:
        if fields["version"] > journal.VERSION:
            raise UserError(
                f"The Numba agent wrote format {fields['version']}, and this profile-codelet reads "
                f"up to {journal.VERSION}. Was it upgraded during the run? Record again."
            )
        lag_ns = clock.clock_offset_ns() - fields.get("clock_offset_ns", 0)
        self._progress[name].clock_lag_ns = lag_ns
        if fields["inherited"] is not None:
            parent, size_bytes = fields["inherited"]
            self._read(parent)
            later = sum(end > size_bytes for end in self._progress[parent].object_ends)
            objects = self._loaded[parent].objects
            for loaded in objects[: len(objects) - later]:
                self._loaded[name].add(loaded)
