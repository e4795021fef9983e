"""Joins a recording's anonymous code to the objects that Numba loaded there."""

import math
import os
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Set
from dataclasses import replace
from operator import itemgetter
from pathlib import Path

from profile_codelet.profiler.model.python import PythonPlace
from profile_codelet.profiler.model.recording import COMPILER, Capture, Recording
from profile_codelet.profiler.model.states import Site
from profile_codelet.profiler.objfile.unwind_rules import Rule
from profile_codelet.profiler.runtimes import marks
from profile_codelet.profiler.runtimes.numba import notes
from profile_codelet.profiler.runtimes.numba.agent.profile_codelet_agent import (
    CACHE_VARIABLE,
    JOURNAL_VARIABLE,
    Agent,
)
from profile_codelet.profiler.runtimes.numba.catalogue import Catalogue, module_key
from profile_codelet.profiler.runtimes.numba.frames import shares_by_label
from profile_codelet.profiler.runtimes.numba.journals import Journals
from profile_codelet.profiler.runtimes.numba.notes import lacks_lines
from profile_codelet.profiler.runtimes.numba.objects import JitFunction, JitObject
from profile_codelet.profiler.runtimes.numba.outside import OutsideReader
from profile_codelet.profiler.runtimes.protocol import Runtime
from profile_codelet.profiler.system.cache import cache_folder

AGENT_FOLDER = Path(__file__).parent / "agent"
_LLVMLITE = "libllvmlite.so"
_LLVM = ("libllvmlite", "libLLVM")
_SET_UP = PythonPlace("", 0, "", "compiled")


class NumbaRuntime(Runtime):
    """Agents keep their journals in `folder`. A process without one is read from outside."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._journals = Journals(folder)
        self._outside = OutsideReader()
        self._pids_with_llvmlite: set[int] = set()
        self._compiled_until_ns = -math.inf

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        """`base`, and what makes every Python under it load the agent."""
        search_path = filter(None, [str(AGENT_FOLDER), base.get("PYTHONPATH")])
        return {
            **base,
            "PYTHONPATH": os.pathsep.join(search_path),
            JOURNAL_VARIABLE: str(self._folder),
            CACHE_VARIABLE: str(cache_folder("numba", required=False)),
        }

    def agent(self) -> Agent:
        """An agent for this very process, not yet started."""
        return Agent(str(self._folder), str(cache_folder("numba", required=False)))

    def catch_up(self, file_names: Mapping[int, Set[str]]) -> None:
        pids = {pid for pid, names in file_names.items() if _LLVMLITE in names}
        self._pids_with_llvmlite.difference_update(file_names)
        self._pids_with_llvmlite |= pids
        if not pids:
            return
        self._journals.refresh(pids)
        for pid in pids:
            if not self._journals.loaded(pid):
                self._outside.refresh(pid)
        self._compiled_until_ns = max(
            math.inf if len(times_ns) % 2 else times_ns[-1]
            for times_ns in ([0, 0], *self._journals.compiler_times_ns.values())
            if times_ns
        )

    def has_compiled_since(self, time_ns: int) -> bool:
        return self._compiled_until_ns >= time_ns

    def compiling(self, pid: int, tid: int, time_ns: int) -> PythonPlace | None:
        times_ns = self._journals.compiler_times_ns.get((pid, tid), ())
        entered = bisect_right(times_ns, time_ns)
        if pid not in self._pids_with_llvmlite or entered % 2 == 0:
            return None
        functions = self._journals.compiled_functions.get((pid, tid), ())
        index = bisect_right(functions, time_ns, key=itemgetter(0)) - 1
        is_named = index >= 0 and functions[index][0] >= times_ns[entered - 1]
        return functions[index][1] if is_named else _SET_UP

    def owns(self, pid: int, address: int) -> bool:
        return self._object_at(pid, address) is not None

    def unwind_rule(self, pid: int, address: int) -> Rule | None:
        address, _ = marks.split(address)
        loaded = self._object_at(pid, address)
        row = loaded and loaded.unwind_row(address)
        return Rule(row) if row else None

    def read_journals(self) -> None:
        self._journals.refresh()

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
        """Moves frames from anonymous modules to `jit` ones, and LLVM's time to the compiler's."""
        recording = capture.recording
        located = self._locate(recording)
        if not (located or _has_llvmlite(recording) or self._journals.objects()):
            return capture
        outside = [each for loaded in self._outside.loaded.values() for each in loaded.objects]
        catalogue = Catalogue([*self._journals.objects(), *outside], self._journals.recompiled)
        chosen = {function: catalogue.representative(function) for function in located.values()}
        added = catalogue.modules(chosen.values(), self._journals.sources)
        indices = {key: index for index, key in enumerate(added, len(recording.modules))}

        def moved(site: Site) -> Site | None:
            pid = recording.modules[site.module].pid
            if pid is None or (function := self._function_at(pid, site.offset)) is None:
                return site
            copy = chosen.get(function) or catalogue.representative(function)
            module, offset = indices.get(module_key(copy)), site.offset - function.address
            return None if module is None else Site(module, copy.offset + offset)

        recording = replace(
            recording,
            modules=(*recording.modules, *(module for module, _ in added.values())),
            warnings=(*recording.warnings, *self._warnings(recording, located, chosen)),
        )
        recording = _with_llvm_as_compiler(recording)
        images = {indices[key]: image for key, (_, image) in added.items()}
        capture = replace(capture, recording=recording, images={**capture.images, **images})
        return capture.with_moved_sites(moved)

    def _object_at(self, pid: int, address: int) -> JitObject | None:
        candidates = [*self._journals.loaded(pid), self._outside.loaded.get(pid)]
        found = (loaded.object_at(address) for loaded in candidates if loaded is not None)
        return next(filter(None, found), None)

    def _function_at(self, pid: int, address: int) -> JitFunction | None:
        loaded = self._object_at(pid, address)
        return loaded.function_at(address) if loaded else None

    def _locate(self, recording: Recording) -> dict[int, JitFunction]:
        """The function of each frame that lies in known JIT code."""
        self._journals.refresh()
        located = {}
        for index, pid in _anonymous_frames(recording):
            if function := self._function_at(pid, marks.split(recording.frames[index].offset)[0]):
                located[index] = function
        return located

    def _warnings(
        self,
        recording: Recording,
        located: Mapping[int, JitFunction],
        chosen: Mapping[JitFunction, JitFunction],
    ) -> Iterator[str]:
        journals = self._journals
        yield from notes.agent_failures(journals.failures)
        misses = [at for at in journals.cache_misses_unix_s if at >= recording.started_unix_s]
        yield from notes.cache_misses(misses)
        early: list[JitFunction] = []
        agentless: list[JitFunction] = []
        unknown_pids: set[int] = set()
        for index, pid in _anonymous_frames(recording):
            has_agent = bool(journals.loaded(pid))
            if index not in located:
                unknown_pids.update([] if has_agent else [pid])
            elif lacks_lines(chosen[located[index]]):
                (early if has_agent else agentless).append(located[index])
        if not journals.failures:
            yield from notes.missing_lines(early, notes.COMPILED_EARLIER)
        yield from notes.missing_lines(agentless, notes.NO_AGENT)
        if unknown_pids & self._outside.refused:
            yield notes.UNREADABLE
        elif (unknown_pids & self._pids_with_llvmlite) - set(self._outside.loaded):
            yield notes.ENDED_UNREAD


def _anonymous_frames(recording: Recording) -> Iterator[tuple[int, int]]:
    """Each frame's index and process."""
    for index, frame in enumerate(recording.frames):
        module = recording.modules[frame.module]
        if module.kind == "anonymous" and module.pid is not None:
            yield index, module.pid


def _has_llvmlite(recording: Recording) -> bool:
    return any(module.name == _LLVMLITE for module in recording.modules)


def _with_llvm_as_compiler(recording: Recording) -> Recording:
    """Without an agent to say when a thread compiles, LLVM's own samples are all that tell."""
    is_llvm = [module.name.startswith(_LLVM) for module in recording.modules]
    if not any(is_llvm):
        return recording
    moved = {index for index, frame in enumerate(recording.frames) if is_llvm[frame.module]}
    recording, compiler = recording.with_stand_in(COMPILER)
    frames = list(recording.frames)
    for index in moved:
        frames.append(frames[compiler]._replace(python=frames[index].python))
    numbers = dict(zip(moved, range(len(recording.frames), len(frames)), strict=True))
    return replace(recording, frames=tuple(frames)).renumbered(
        lambda thread, part, frame: (thread, part, numbers.get(frame, frame))
    )
