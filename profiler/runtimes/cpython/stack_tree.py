"""Folds Python stacks into a tree, which stays bounded."""

from collections.abc import Iterable, Iterator

from profile_codelet.profiler.model.python import (
    NO_PYTHON,
    PICKLED_FILE,
    PythonFrame,
    PythonPlace,
    PythonStacks,
)
from profile_codelet.profiler.runtimes.cpython import ownership

# Beyond this, new stacks are shortened as they are without `--calls`.
_MOST_WHOLE_FRAMES = 50_000
_IMPORTING = -2

Line = tuple[int, int]
"""The place of a stack's innermost own frame, and a number for an import or a compilation in it."""


class StackTree:
    """A stack is the index of its innermost frame, or NO_PYTHON."""

    def __init__(self, keeps_whole_stacks: bool) -> None:
        self.keeps_whole_stacks = keeps_whole_stacks
        self._places: list[PythonPlace] = []
        self._place_numbers: dict[PythonPlace, int] = {}
        self._frames: list[PythonFrame] = []
        self._edges: dict[tuple[int, int, bool], int] = {}
        self._grafts: dict[tuple[int, int], int] = {}
        self._lines: dict[int, Line] = {NO_PYTHON: (NO_PYTHON, NO_PYTHON)}
        self.waiting: set[int] = set()
        """The stacks that end in code that waits for workers."""

    def place(self, place: PythonPlace) -> int:
        number = self._place_numbers.setdefault(place, len(self._places))
        if number == len(self._places):
            self._places.append(place)
        return number

    def push(self, stack: int, place: int, is_entry: bool = False) -> int:
        key = stack, place, is_entry
        if (found := self._edges.get(key)) is None:
            found = self._edges[key] = self._pushed(stack, place, is_entry)
        return found

    def graft(self, base: int, stack: int) -> int:
        """A worker's stack, on top of that of the thread that waits for it."""
        if (base, stack) not in self._grafts:
            top = base
            for frame in reversed(list(self._path(stack))):
                top = self._callee(top, self._frames[frame].place, self._frames[frame].is_entry)
            self._grafts[base, stack] = top
        return self._grafts[base, stack]

    def line_of(self, stack: int) -> Line:
        return self._lines[stack]

    def has_own_line(self, stack: int) -> bool:
        """A pickled function may yet turn out to be a library's."""
        own = self._lines[stack][0]
        return own != NO_PYTHON and self._places[own].file != PICKLED_FILE

    def export(self, used: Iterable[int]) -> tuple[PythonStacks, dict[int, int]]:
        """Only those stacks, and the new index of each."""
        numbers, places = {NO_PYTHON: NO_PYTHON}, dict[int, int]()
        frames: list[PythonFrame] = []
        for stack in used:
            new = []
            while stack not in numbers:
                new.append(stack)
                stack = self._frames[stack].caller
            for index in reversed(new):
                place, caller, is_entry = self._frames[index]
                numbers[index] = len(frames)
                place = places.setdefault(place, len(places))
                frames.append(PythonFrame(place, numbers[caller], is_entry))
        return PythonStacks(tuple(self._places[it] for it in places), tuple(frames)), numbers

    def _pushed(self, stack: int, place: int, is_entry: bool) -> int:
        where = self._places[place]
        if stack != NO_PYTHON and ownership.starts_worker_process(where.file, where.function):
            return self.push(NO_PYTHON, place, is_entry)
        return self._callee(stack, place, is_entry)

    def _callee(self, stack: int, place: int, is_entry: bool) -> int:
        if self.keeps_whole_stacks and len(self._frames) < _MOST_WHOLE_FRAMES:
            return self._node(stack, place, is_entry)
        role = self._places[place].role
        if role == "own":
            for frame in self._path(stack):
                if self._frames[frame].place == place:  # A recursion comes back to its first.
                    return frame
        elif role != "compiled" and self._role(stack) == "import":
            return stack
        caller = NO_PYTHON if stack == NO_PYTHON else self._frames[stack].caller
        is_second = caller != NO_PYTHON and "own" not in (self._role(stack), self._role(caller))
        return self._node(caller if is_second else stack, place, False)

    def _node(self, caller: int, place: int, is_entry: bool) -> int:
        key = caller, ~place, is_entry  # Apart from the keys of `push`.
        if key not in self._edges:
            node = self._edges[key] = len(self._frames)
            self._frames.append(PythonFrame(place, caller, is_entry))
            where = self._places[place]
            own, activity = self._lines[caller]
            if where.role != "library":
                own = place if where.role == "own" else own
                activity = {"own": NO_PYTHON, "import": _IMPORTING}.get(where.role, place)
            self._lines[node] = own, activity
            if where.role == "library" and ownership.waits_for_workers(where.file):
                self.waiting.add(node)
        return self._edges[key]

    def _role(self, stack: int) -> str | None:
        return None if stack == NO_PYTHON else self._places[self._frames[stack].place].role

    def _path(self, stack: int) -> Iterator[int]:
        while stack != NO_PYTHON:
            yield stack
            stack = self._frames[stack].caller
