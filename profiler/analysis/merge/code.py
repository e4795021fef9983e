"""The union of several traces' modules, functions, frames and sources."""

from dataclasses import replace

from profile_codelet.profiler.model.code import (
    CodeMap,
    Function,
    Instruction,
    Place,
    SampledFunction,
    SourceFile,
)
from profile_codelet.profiler.model.profile import Trace
from profile_codelet.profiler.model.python import NO_PYTHON, PythonFrame, PythonPlace, PythonStacks
from profile_codelet.profiler.model.recording import Frame, Module


class CodeUnion:
    """Code that is the same in two traces becomes one entry, wherever it was loaded."""

    def __init__(self) -> None:
        self._modules: dict[object, tuple[int, Module]] = {}
        self._function_indices: dict[tuple[int, Function], int] = {}
        self._functions: list[tuple[SampledFunction, dict[int, Instruction]]] = []
        self._frame_indices: dict[tuple[Place, int, int], int] = {}
        self._python_places: dict[PythonPlace, int] = {}
        self._python_frames: dict[PythonFrame, int] = {}
        self._frames: list[Frame] = []
        self._lines: dict[str, dict[int, str]] = {}
        self._stale: set[str] = set()
        self._warnings: dict[str, None] = {}

    def add(self, trace: Trace) -> list[int]:
        """Returns the index in the union of each of the trace's frames."""
        modules = [self._add_module(module) for module in trace.recording.modules]
        functions = [self._add_function(it, modules[it.module]) for it in trace.code.functions]
        python = self._add_python(trace.recording.python)
        indices: list[int] = []
        for frame, place in zip(trace.recording.frames, trace.code.places, strict=True):
            caller = indices[frame.caller] if frame.caller >= 0 else frame.caller
            stack = python[frame.python]
            key = (Place(functions[place.function], place.address, place.loop), caller, stack)
            indices.append(self._frame_indices.setdefault(key, len(self._frames)))
            if indices[-1] == len(self._frames):
                self._frames.append(Frame(modules[frame.module], frame.offset, caller, stack))
        for path, source in trace.code.sources.items():
            self._lines.setdefault(path, {}).update(source.lines)
            if source.stale:
                self._stale.add(path)
        self._warnings.update(dict.fromkeys(trace.code.warnings))
        return indices

    def _add_python(self, stacks: PythonStacks | None) -> dict[int, int]:
        numbers = {NO_PYTHON: NO_PYTHON}
        if stacks:
            known, frames = self._python_places, self._python_frames
            places = [known.setdefault(it, len(known)) for it in stacks.places]
            for index, (place, caller, is_entry) in enumerate(stacks.frames):
                frame = PythonFrame(places[place], numbers[caller], is_entry)
                numbers[index] = frames.setdefault(frame, len(frames))
        return numbers

    def _add_module(self, module: Module) -> int:
        identity = (module.kind, module.name, module.build_id or module.path)
        return self._modules.setdefault(identity, (len(self._modules), module))[0]

    def _add_function(self, sampled: SampledFunction, module: int) -> int:
        index = self._function_indices.setdefault((module, sampled.function), len(self._functions))
        if index == len(self._functions):
            self._functions.append((replace(sampled, module=module), {}))
        earlier, listing = self._functions[index]
        listing.update((it.address, it) for it in sampled.listing)
        earlier = replace(earlier, cython=tuple(dict.fromkeys(earlier.cython + sampled.cython)))
        self._functions[index] = earlier, listing
        if sampled.remarks is not None:
            # Each trace has the remarks of the loops that it sampled.
            covered = {it.loop for it in earlier.remarks or ()}
            added = [it for it in sampled.remarks if it.loop not in covered]
            remarks = (*(earlier.remarks or ()), *added)
            self._functions[index] = replace(earlier, remarks=remarks), listing
        return index

    @property
    def modules(self) -> tuple[Module, ...]:
        return tuple(module for _, module in self._modules.values())

    @property
    def frames(self) -> tuple[Frame, ...]:
        return tuple(self._frames)

    @property
    def python(self) -> PythonStacks | None:
        stacks = PythonStacks(tuple(self._python_places), tuple(self._python_frames))
        return stacks if stacks.frames else None

    def code_map(self) -> CodeMap:
        return CodeMap(
            functions=tuple(
                replace(sampled, listing=tuple(listing[address] for address in sorted(listing)))
                for sampled, listing in self._functions
            ),
            places=tuple(place for place, *_ in self._frame_indices),
            sources={
                path: SourceFile(lines, path in self._stale) for path, lines in self._lines.items()
            },
            warnings=tuple(self._warnings),
        )
