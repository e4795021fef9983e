"""Joins a recording's anonymous code to the objects that Numba loaded there."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Self

from profile_codelet.profiler.model.recording import Capture, Recording
from profile_codelet.profiler.runtimes.numba import shortfalls
from profile_codelet.profiler.runtimes.numba.agent.profile_codelet_agent import (
    CACHE_VARIABLE,
    JOURNAL_VARIABLE,
    Agent,
)
from profile_codelet.profiler.runtimes.numba.agent.profile_codelet_agent.journal import SUFFIX
from profile_codelet.profiler.runtimes.numba.catalogue import Catalogue, module_key
from profile_codelet.profiler.runtimes.numba.compile_time import gather_compile_time, has_llvmlite
from profile_codelet.profiler.runtimes.numba.frames import move_frames, shares_by_label
from profile_codelet.profiler.runtimes.numba.journals import Journals
from profile_codelet.profiler.runtimes.numba.objects import JitFunction, JitObject
from profile_codelet.profiler.runtimes.numba.outside import OutsideReader
from profile_codelet.profiler.runtimes.numba.shortfalls import lacks_lines
from profile_codelet.profiler.system.cache import cache_folder

AGENT_FOLDER = Path(__file__).parent / "agent"
_OUTSIDE_RETRY_S = 0.02


class JitCapture:
    """Collects JIT code while a program runs. `folder` joins another process's collection."""

    def __init__(self, folder: Path | None = None) -> None:
        self._owns_folder = folder is None
        self.folder = folder or Path(tempfile.mkdtemp(prefix="profile-codelet-jit-"))
        self._journals = Journals(self.folder)
        self._outside = OutsideReader(self._has_agent)
        self._next_outside_read_s: dict[int, float] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._outside.close()
        if self._owns_folder:
            self.discard()

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        """`base`, and what makes every Python under it load the agent."""
        search_path = filter(None, [str(AGENT_FOLDER), base.get("PYTHONPATH")])
        return {
            **base,
            "PYTHONPATH": os.pathsep.join(search_path),
            JOURNAL_VARIABLE: str(self.folder),
            CACHE_VARIABLE: str(cache_folder("numba", required=False)),
        }

    def agent(self) -> Agent:
        """An agent for this very process, not yet started."""
        return Agent(str(self.folder), str(cache_folder("numba", required=False)))

    def watch(self, pid: int) -> None:
        """Also read the code of this process and its descendants where they lack the agent."""
        self._outside.watch(pid)

    def object_at(self, pid: int, address: int) -> JitObject | None:
        """The object that holds this runtime address. For use while recording, too."""
        found = self._known_object_at(pid, address)
        if found is None:
            self._journals.refresh(pid)
            if time.monotonic() >= self._next_outside_read_s.get(pid, 0.0):
                self._outside.refresh(pid)
                self._next_outside_read_s[pid] = time.monotonic() + _OUTSIDE_RETRY_S
            found = self._known_object_at(pid, address)
        return found

    def shares_without_lines(self, capture: Capture) -> dict[str, float]:
        """The symbols in sampled objects that were compiled before their process had the agent.

        Each has its object's fraction of the CPU time, with callees where those are known. A whole
        object counts, because a callee that is linked into it is optimised anew with the caller.
        """
        located = self._locate(capture.recording)
        owners = {index: each.owner for index, each in located.items() if lacks_lines(each)}
        shares: dict[str, float] = {}
        for loaded, share in shares_by_label(capture.recording, owners).items():
            for function in filter(lacks_lines, loaded.functions):
                shares[function.symbol] = max(share, shares.get(function.symbol, 0.0))
        return shares

    def resolve(self, capture: Capture) -> Capture:
        """Move frames from anonymous modules to `jit` ones, and compilation to a row of its own."""
        recording = capture.recording
        located = self._locate(recording)
        if not (located or has_llvmlite(recording) or self._journals.objects()):
            return capture
        outside = [each for space in list(self._outside.spaces.values()) for each in space.objects]
        catalogue = Catalogue([*self._journals.objects(), *outside], self._journals.twins)
        chosen = {function: catalogue.representative(function) for function in located.values()}
        added = catalogue.modules(chosen.values(), self._journals.sources)
        indices = {key: index for index, key in enumerate(added, len(recording.modules))}
        moves = {}
        for index, function in located.items():
            distance = recording.frames[index].offset - function.address
            moves[index] = indices[module_key(chosen[function])], chosen[function].offset + distance
        recording = replace(
            recording,
            modules=(*recording.modules, *(module for module, _ in added.values())),
            warnings=(*recording.warnings, *self._warnings(recording, located, chosen)),
        )
        recording = gather_compile_time(recording, self._journals.compilations)
        images = {indices[key]: image for key, (_, image) in added.items()}
        return Capture(move_frames(recording, moves), {**capture.images, **images})

    def _has_agent(self, pid: int) -> bool:
        return any(self.folder.glob(f"{pid}-*{SUFFIX}"))

    def _known_object_at(self, pid: int, address: int) -> JitObject | None:
        spaces = [*self._journals.spaces(pid), self._outside.spaces.get(pid)]
        found = (space.object_at(address) for space in spaces if space is not None)
        return next(filter(None, found), None)

    def _locate(self, recording: Recording) -> dict[int, JitFunction]:
        """The function of each frame that lies in known JIT code."""
        self._journals.refresh()
        anonymous = list(_anonymous_frames(recording))
        for pid in {pid for _, pid in anonymous}:
            self._outside.refresh(pid)
        located = {}
        for index, pid in anonymous:
            address = recording.frames[index].offset
            loaded = self._known_object_at(pid, address)
            if function := loaded and loaded.function_at(address):
                located[index] = function
        return located

    def _warnings(
        self,
        recording: Recording,
        located: Mapping[int, JitFunction],
        chosen: Mapping[JitFunction, JitFunction],
    ) -> Iterator[str]:
        journals = self._journals
        yield from shortfalls.agent_failures(journals.failures)
        misses = [at for at in journals.cache_misses_unix_s if at >= recording.started_unix_s]
        yield from shortfalls.cache_misses(misses)
        early: list[JitFunction] = []
        agentless: list[JitFunction] = []
        unknown_pids: set[int] = set()
        for index, pid in _anonymous_frames(recording):
            has_agent = bool(journals.spaces(pid))
            if index not in located:
                unknown_pids.update([] if has_agent else [pid])
            elif lacks_lines(chosen[located[index]]):
                (early if has_agent else agentless).append(located[index])
        if not journals.failures:
            yield from shortfalls.missing_lines(early, shortfalls.COMPILED_EARLIER)
        yield from shortfalls.missing_lines(agentless, shortfalls.NO_AGENT)
        if unknown_pids & self._outside.refused:
            yield shortfalls.UNREADABLE
        elif unknown_pids - set(self._outside.spaces) and has_llvmlite(recording):
            yield shortfalls.UNSEEN


def _anonymous_frames(recording: Recording) -> Iterator[tuple[int, int]]:
    """Each frame's index and process."""
    for index, frame in enumerate(recording.frames):
        module = recording.modules[frame.module]
        if module.kind == "anonymous" and module.pid is not None:
            yield index, module.pid
