"""Puts Python's frames into the native stacks, in the place of the interpreter's own."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise

from profile_codelet.profiler.analysis.python.lines import seconds_by_frame
from profile_codelet.profiler.model.profile import CodeKey, StackNode, Trace
from profile_codelet.profiler.model.python import PythonStacks
from profile_codelet.profiler.model.recording import UNFOLLOWED

_EVALUATORS = ("_PyEval_EvalFrameDefault", "_TAIL_CALL_")
_Step = tuple[int | None, int | None]  # A row, or else a Python place; neither if not followed.


def spliced_stacks(
    trace: Trace,
    stacks: PythonStacks,
    row_of: Mapping[CodeKey, int],
    parents: Sequence[int | None],
) -> tuple[StackNode, ...]:
    splicer = _Splicer(trace, stacks, row_of, parents)
    nodes: dict[tuple[_Step, int | None], int] = {}
    own_s: dict[int | None, float] = {}
    for frame, seconds in seconds_by_frame(trace).items():
        node = None
        for step in splicer.steps(frame):
            node = nodes.setdefault((step, node), len(nodes))
        own_s[node] = own_s.get(node, 0.0) + seconds
    return tuple(
        StackNode(row, above, own_s.get(index, 0.0), place)
        for ((row, place), above), index in nodes.items()
    )


class _Splicer:
    def __init__(
        self,
        trace: Trace,
        stacks: PythonStacks,
        row_of: Mapping[CodeKey, int],
        parents: Sequence[int | None],
    ) -> None:
        self._frames, self._places = trace.recording.frames, trace.code.places
        self._stacks, self._row_of, self._parents = stacks, row_of, parents
        functions, modules = trace.code.functions, trace.recording.modules
        self._evaluates = [it.function.symbol.startswith(_EVALUATORS) for it in functions]
        # An anonymous caller of the evaluator is a stub of `-X perf`.
        self._is_stub = [
            modules[it.module].kind == "anonymous" and not it.function.ranges for it in functions
        ]
        self._is_interpreter = [it.category == "Python" for it in functions]
        self._is_users = [it.category == "Exe" for it in functions]
        self._groups, self._nest = cache(self._groups_of), cache(self._nest_of)

    def steps(self, leaf: int) -> list[_Step]:
        """Outermost first. From the leaf on, each evaluator runs the frames up to an entry.

        What called the outermost evaluator is left out if it is only the program's or a thread's
        start, so that all of Python's stacks have their roots in Python.
        """
        groups = list(self._groups(self._frames[leaf].python))
        steps: list[_Step] = []
        frame, python_end, after_evaluator, is_embedded = leaf, 0, False, False
        while frame >= 0:
            function = self._places[frame].function
            evaluates = self._evaluates[function] and bool(groups)
            is_stub = after_evaluator and self._is_stub[function]
            is_plumbing = python_end and (self._is_interpreter[function] or is_stub)
            if frame == leaf or not (is_plumbing or evaluates):
                steps += self._nest(CodeKey(function, self._places[frame].loop))
                is_embedded |= self._is_users[function]
            if evaluates:
                steps += groups.pop()
                python_end, is_embedded = len(steps), False
            frame, after_evaluator = self._frames[frame].caller, evaluates
        if python_end and not (is_embedded or (groups and frame == UNFOLLOWED)):
            del steps[python_end:]
        elif frame == UNFOLLOWED:
            steps.append((None, None))
        for group in reversed(groups):
            steps += group
        return steps[::-1]

    def _groups_of(self, stack: int) -> list[list[_Step]]:
        """Outermost first, but each from its innermost frame."""
        path = list(self._stacks.path(stack))
        ends = [at + 1 for at, frame in enumerate(path) if frame.is_entry or at == len(path) - 1]
        groups = [path[start:end] for start, end in pairwise([0, *ends])]
        return [[(None, frame.place) for frame in group] for group in reversed(groups)]

    def _nest_of(self, key: CodeKey) -> list[_Step]:
        return [(row, None) for row in self._rows_outward(self._row_of[key])]

    def _rows_outward(self, row: int | None) -> Iterator[int]:
        while row is not None:
            yield row
            row = self._parents[row]
