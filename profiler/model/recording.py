"""What a sampler saw, folded so that its size does not follow the length of the run."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeVar

from profile_codelet.profiler.model.python import NO_PYTHON, PythonStacks
from profile_codelet.profiler.model.states import Site, ThreadStates
from profile_codelet.profiler.model.work import WorkCount

ModuleKind = Literal["file", "vdso", "jit", "anonymous", "kernel", "unsampled", "compiler"]

NO_STACK = -1
"""`Frame.caller` where stacks were not asked for, or the time was not sampled."""
OUTERMOST = -2
"""`Frame.caller` of the first frame of a thread."""
UNFOLLOWED = -3
"""`Frame.caller` where the unwinder could go no further."""

NO_THREAD = -1
"""The thread of CPU time that the system accounts to the program but to no known thread."""

PAGE_FAULTS, EVENT_PREFIX = "page_faults", "event:"
"""Names in `Recording.amounts`: faults, and each `--event`."""

AWAKE_S, BLOCKED_S, READY_S = "awake_s", "blocked_s", "ready_s"
"""More of them, which are the whole program's and no frame's: the time in which some thread ran or
was ready to, the rest of the slice, and the sum of the threads' waits for a core."""


@dataclass(frozen=True)
class Module:
    """One version of one file of code, or a place where time went that has no file.

    `anonymous` is executable memory without a file: one module per process (`pid`) while it is
    recorded, and then one for each function that was copied. `jit` is Numba's code. `kernel`
    and `unsampled` hold accounted time; their one frame has offset 0. So has `compiler`, which
    stands for all that threads did inside a JIT compiler.
    """

    name: str
    path: str
    kind: ModuleKind
    build_id: str | None = None
    pid: int | None = None


KERNEL = Module("[kernel]", "", "kernel")
UNSAMPLED = Module("[unsampled]", "", "unsampled")
COMPILER = Module("[JIT compile]", "", "compiler")


class Frame(NamedTuple):
    """A node of the tree of stacks. A frame's caller comes before it in `Recording.frames`.

    `offset` is a FileOffset, except in an anonymous module, where it is a runtime address. In a
    calling frame it is the return address less one, which lies inside the call instruction.
    """

    module: int
    offset: int
    caller: int = NO_STACK
    python: int = NO_PYTHON  # The sample's Python stack. Only a stack's last frame has one.


class SampleGroup(NamedTuple):
    """All the samples of one thread at one frame in one time slice. The first three are indices."""

    thread: int
    slice: int
    frame: int
    hits: int  # How many samples: 0 for time that the system accounted and no sample saw.
    cpu_s: float
    # The share of the wall clock. Each instant is divided among the threads then running, and one
    # that spins in an OpenMP or MPI runtime gets a share only while no thread does anything else.
    elapsed_s: float


class Amount(NamedTuple):
    """A sum of something other than time, for one thread at one frame in one time slice."""

    thread: int
    slice: int
    frame: int
    value: float


Renumbering = Callable[[int, int, int], tuple[int, int, int] | None]
"""From a thread, a slice and a frame to new ones, or to None for what is left out."""


@dataclass(frozen=True)
class Thread:
    """A thread that lived during the recording, sampled or not. Times count from its start."""

    pid: int
    tid: int
    name: str
    started_s: float
    ended_s: float
    rank: int | None = None


@dataclass(frozen=True)
class Pace:
    """How long some fixed work took on the program's CPUs, with its relative standard error."""

    work_ns: float
    error: float


@dataclass(frozen=True)
class PagingTotals:
    """As the system accounts a whole launched program: the largest process, and all the faults."""

    peak_bytes: int
    page_faults: int
    fault_s: float  # What one took on this machine.
    page_bytes: int = 4096


@dataclass(frozen=True)
class Recording:
    """One run as a sampler saw it. The samples' `cpu_s` add up to all its CPU time.

    Slice `i` covers `i * slice_s` to `(i + 1) * slice_s`, cut off at `wall_s`. `serial_s` has one
    entry per slice: the time during which exactly one thread worked. A slice's `elapsed_s` add up
    to the time during which any thread ran. `delay_s` is how long the program had run before
    the recording began.
    """

    sampler: str
    event: str
    frequency_hz: float
    started_unix_s: float
    wall_s: float
    slice_s: float
    serial_s: tuple[float, ...]
    modules: tuple[Module, ...]
    threads: tuple[Thread, ...]
    frames: tuple[Frame, ...]
    samples: tuple[SampleGroup, ...]
    has_stacks: bool = False
    delay_s: float = 0.0
    lost: int = 0
    throttled: int = 0
    warnings: tuple[str, ...] = ()
    pace: Pace | None = None
    # By the name that its aggregator gave it. These follow the samples through merges and windows.
    amounts: Mapping[str, tuple[Amount, ...]] = field(default_factory=dict)
    # None where work was not measured. Its frames lie at the start of a loop or a function.
    work: tuple[WorkCount, ...] | None = None
    paging: PagingTotals | None = None  # Of the first rank or repeat; None for a part of a run.
    python: PythonStacks | None = None

    def renumbered(self, renumber: Renumbering) -> "Recording":
        """With other indices in its samples and amounts; the caller replaces what they index."""
        amounts = {name: _renumbered(each, renumber) for name, each in self.amounts.items()}
        samples, work = _renumbered(self.samples, renumber), self.work
        work = work and _renumbered(work, renumber)
        return replace(self, samples=samples, amounts=amounts, work=work)

    def with_stand_in(self, module: Module) -> tuple["Recording", int]:
        """With the one frame of a module such as `KERNEL`, and that frame's index."""
        modules = self.modules if module in self.modules else (*self.modules, module)
        frame = Frame(modules.index(module), 0)
        frames = self.frames if frame in self.frames else (*self.frames, frame)
        return replace(self, modules=modules, frames=frames), frames.index(frame)

    def with_moved_frames(self, moves: Mapping[int, tuple[int, int]]) -> "Recording":
        """Gives frames another module and offset. Equal frames merge, and those out of use go."""
        used = {it.frame for it in self.samples}
        used.update(it.frame for amounts in self.amounts.values() for it in amounts)
        for index in reversed(range(len(self.frames))):
            if index in used:
                used.add(self.frames[index].caller)
        frames: dict[Frame, int] = {}
        numbers: dict[int, int] = {}
        for index, old in enumerate(self.frames):
            if index in used:
                module, offset = moves.get(index, (old.module, old.offset))
                frame = Frame(module, offset, numbers.get(old.caller, old.caller), old.python)
                numbers[index] = frames.setdefault(frame, len(frames))
        moved = self.renumbered(lambda thread, part, frame: (thread, part, numbers[frame]))
        merged: dict[tuple[int, ...], SampleGroup] = {}
        for new in moved.samples:
            if (known := merged.setdefault(new[:3], new)) is not new:
                merged[new[:3]] = known._replace(
                    hits=known.hits + new.hits,
                    cpu_s=known.cpu_s + new.cpu_s,
                    elapsed_s=known.elapsed_s + new.elapsed_s,
                )
        return replace(moved, frames=tuple(frames), samples=tuple(merged.values()))


_Sum = TypeVar("_Sum", SampleGroup, Amount, WorkCount)


def _renumbered(sums: Iterable[_Sum], renumber: Renumbering) -> tuple[_Sum, ...]:
    kept = []
    for each in sums:
        if indices := renumber(each.thread, each.slice, each.frame):
            fields: tuple[Any, ...] = indices + each[len(indices) :]
            kept.append(type(each)(*fields))
    return tuple(kept)


class SearchPaths(NamedTuple):
    """Folders that the user has named for source files and debug files."""

    sources: tuple[str, ...] = ()
    debug: tuple[str, ...] = ()


NO_SEARCH = SearchPaths()


@dataclass(frozen=True)
class ModuleImage:
    """The ELF file that a module was when it ran. Never saved.

    `content` is a path that can be opened (perhaps a held descriptor under /proc, or a copy), or
    the bytes. `path` is where the program found the file, the place to look for debug files. A JIT
    compiler's knowledge rides along: `function_names` maps symbols to the names to show,
    `function_files` maps symbols to the real source file where DWARF says `<string>`, and
    `sources` holds the text of files that are not on disk, such as notebook cells.
    """

    content: str | bytes
    path: str
    function_names: Mapping[str, str] = field(default_factory=dict)
    function_files: Mapping[str, str] = field(default_factory=dict)
    sources: Mapping[str, str] = field(default_factory=dict)
    # Tells this file from all others that have been at its path; empty where that is not known.
    version: tuple[int, ...] = ()
    root: str = ""  # A path to the program's root folder, if that is not ours.
    working_folder: str = ""
    search: SearchPaths = NO_SEARCH
    is_generated: bool = False  # Its symbols are a JIT compiler's names, and no linker's.
    why_from_memory: str = ""  # What became of the file, if this is only what was loaded of it.


@dataclass(frozen=True)
class Capture:
    """A recording with its modules' images, by module index. A module that is lost has none."""

    recording: Recording
    images: Mapping[int, ModuleImage]
    states: ThreadStates | None = None  # None unless the samples carry registers for work.
    # The text of Python code that has no file, such as a notebook's cells, by its name.
    python_texts: Mapping[str, str] = field(default_factory=dict)
    # By module: why its code has no names or loops, to follow "40% of the time is in ".
    gaps: Mapping[int, str] = field(default_factory=dict)
    # By module: the name of the one function that it stands for, whose code is not known.
    bare_names: Mapping[int, str] = field(default_factory=dict)

    def with_moved_sites(self, move: Callable[[Site], Site | None]) -> "Capture":
        """Moves its frames, and those of its states. A frame stays where the answer is None."""
        frames = (move(Site(it.module, it.offset)) for it in self.recording.frames)
        moves = {index: site for index, site in enumerate(frames) if site}
        states = self.states
        if states:
            states = replace(states, sites=tuple(site and move(site) for site in states.sites))
        return replace(self, recording=self.recording.with_moved_frames(moves), states=states)

    def searching(self, search: SearchPaths) -> "Capture":
        images = {module: replace(image, search=search) for module, image in self.images.items()}
        return replace(self, images=images)
