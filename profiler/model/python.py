"""Python's stacks in a recording, and the figures that a run gets from them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

NO_PYTHON = -1
"""In place of an index into `PythonStacks.frames`."""

PICKLED_FILE = "<dynamic-code>"
"""What cloudpickle puts in place of a function's file."""

LEAST_LEADING_PCT = 5.0
"""With less time under its lines, Python only helps another program, and leads no report."""

Role = Literal["own", "library", "import", "compiled", "outside"]
"""The user's code; other code; `importlib`; a function that a JIT compiler is working on; and the
interpreter before its first frame or after its last."""

LineKey = tuple[str, int]
"""A file and a line's number."""


@dataclass(frozen=True)
class PythonPlace:
    """A line of a function. Without `--calls`, a library's functions stand at their first."""

    file: str
    line: int
    function: str
    role: Role

    @property
    def key(self) -> LineKey:
        return self.file, self.line


class PythonFrame(NamedTuple):
    """A node of the tree of Python stacks. Its caller comes before it."""

    place: int
    caller: int
    is_entry: bool = False  # C code called it, so it has a native frame of the interpreter's.


@dataclass(frozen=True)
class PythonStacks:
    """Without `--calls` a stack keeps the user's frames, and two of the others beneath each."""

    places: tuple[PythonPlace, ...]
    frames: tuple[PythonFrame, ...]

    def path(self, frame: int) -> Iterator[PythonFrame]:
        """From the innermost frame outward."""
        while frame != NO_PYTHON:
            yield self.frames[frame]
            frame = self.frames[frame].caller

    def places_on(self, frame: int) -> Iterator[PythonPlace]:
        return (self.places[it.place] for it in self.path(frame))

    def place_of(self, frame: int) -> PythonPlace:
        return self.places[self.frames[frame].place]

    @cached_property
    def own_frames(self) -> list[int]:
        """For each frame, the innermost of the user's on its stack. NO_PYTHON is an index too."""
        found = [NO_PYTHON] * (len(self.frames) + 1)
        for index, frame in enumerate(self.frames):
            found[index] = index if self.place_of(index).role == "own" else found[frame.caller]
        return found

    @cached_property
    def activities(self) -> list[Role]:
        """Likewise, what goes on beneath that frame: the last role that is not `library`."""
        found: list[Role] = ["library"] * (len(self.frames) + 1)
        for index, frame in enumerate(self.frames):
            role = self.place_of(index).role
            found[index] = found[frame.caller] if role == "library" else role
        return found


@dataclass(frozen=True)
class RowShare:
    row: int
    share_pct: float


@dataclass(frozen=True)
class PythonLine:
    """A line of the user's own Python. Shares are of the run's CPU time.

    The three parts add up to `share_pct`, and so do `rows`, each by its own time.
    """

    file: str
    line: int
    function: str
    share_pct: float
    interpreter_pct: float
    native_pct: float
    kernel_pct: float
    rows: tuple[RowShare, ...]
    inclusive_pct: float  # With the user's own functions that it calls.
    elapsed_pct: float
    samples: int
    page_faults: float | None
    text: str | None


@dataclass(frozen=True)
class PackageShare:
    """CPU time in a package's native code or under its Python frames, or in such as `imports`."""

    name: str
    share_pct: float
    interpreter_pct: float
    native_pct: float
    kernel_pct: float


@dataclass(frozen=True)
class Compilation:
    """A JIT compiler's CPU time for one function, without the user's functions that it calls.

    The function is None for the compiler's own set-up, and for the loading of its cache.
    """

    function: str | None
    file: str | None
    cpu_s: float
    share_pct: float


@dataclass(frozen=True)
class PythonFigures:
    """Each list has the largest first. `lines` has those too that only call others."""

    lines: tuple[PythonLine, ...] = ()
    packages: tuple[PackageShare, ...] = ()
    compilations: tuple[Compilation, ...] = ()

    @property
    def own_lines(self) -> list[PythonLine]:
        """Those that were the innermost of the user's on a stack."""
        return [line for line in self.lines if line.share_pct]
