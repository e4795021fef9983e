"""Charges the time of callees to the rows that called them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from itertools import pairwise

from profile_codelet.profiler.analysis.tree import CodeKey
from profile_codelet.profiler.model.profile import Call, StackNode, Trace
from profile_codelet.profiler.model.recording import UNFOLLOWED

_Links = defaultdict[int, defaultdict[int, float]]


def stack_tree(
    trace: Trace, row_of: Mapping[CodeKey, int], parents: Sequence[int | None]
) -> tuple[StackNode, ...]:
    """The run's stacks in terms of rows: each frame is its function and the loops around it."""
    nodes: dict[tuple[int | None, int | None], int] = {}

    def enter(caller: int | None, row: int) -> int:
        parent = parents[row]
        above = caller if parent is None else enter(caller, parent)
        return nodes.setdefault((row, above), len(nodes))

    node_of_frame: list[int] = []
    for frame, place in zip(trace.recording.frames, trace.code.places, strict=True):
        caller = node_of_frame[frame.caller] if frame.caller >= 0 else None
        if frame.caller == UNFOLLOWED:
            caller = nodes.setdefault((None, None), len(nodes))
        row = row_of.get((place.function, place.loop))
        # A frame whose function has no row has no sample at or below it either.
        node_of_frame.append(-1 if row is None else enter(caller, row))
    own_s = [0.0] * len(nodes)
    for sample in trace.recording.samples:
        own_s[node_of_frame[sample.frame]] += sample.cpu_s
    return tuple(StackNode(row, above, own_s[index]) for (row, above), index in nodes.items())


class CallGraph:
    """Each stack counts once for a row or a call, however often recursion repeats it."""

    def __init__(
        self, stacks: Sequence[StackNode], parents: Sequence[int | None], users_loops: Set[int]
    ) -> None:
        self._parents, self._users_loops = parents, users_loops
        self._cpu_s = sum(node.own_s for node in stacks)
        self._with_calls_s: defaultdict[int | None, float] = defaultdict(float)
        self._callees_s: _Links = defaultdict(lambda: defaultdict(float))
        self._callers_s: _Links = defaultdict(lambda: defaultdict(float))
        self._calling_loops_s: _Links = defaultdict(lambda: defaultdict(float))
        for node in stacks:
            if node.own_s:
                self._charge(_rows_outward(stacks, node), node.own_s)

    def _charge(self, outward: list[int | None], seconds: float) -> None:
        for row in set(outward):
            self._with_calls_s[row] += seconds
        rows = [row for row in outward if row is not None]
        for callee, caller in set(pairwise(rows)):
            if self._parents[callee] is None:
                self._callees_s[caller][callee] += seconds
                self._callers_s[callee][caller] += seconds
        loop = None
        calling_loop: dict[int, int] = {}
        for row in reversed(rows):
            if row in self._users_loops:
                loop = row
            elif self._parents[row] is None and loop is not None:
                calling_loop.setdefault(row, loop)
        for callee, loop in calling_loop.items():
            self._calling_loops_s[callee][loop] += seconds

    def with_calls_pct(self, row: int) -> float:
        return self._share_pct(self._with_calls_s[row])

    def unfollowed_pct(self) -> float:
        return self._share_pct(self._with_calls_s[None])

    def callees(self, row: int) -> tuple[Call, ...]:
        return self._largest_first(self._callees_s.get(row, {}))

    def callers(self, row: int) -> tuple[Call, ...]:
        return self._largest_first(self._callers_s.get(row, {}))

    def calling_loops(self, row: int) -> tuple[Call, ...]:
        return self._largest_first(self._calling_loops_s.get(row, {}))

    def _largest_first(self, seconds: Mapping[int, float]) -> tuple[Call, ...]:
        rows = sorted(seconds, key=lambda row: (-seconds[row], row))
        return tuple(Call(row, self._share_pct(seconds[row])) for row in rows)

    def _share_pct(self, seconds: float) -> float:
        return 100 * seconds / self._cpu_s if self._cpu_s else 0.0


def _rows_outward(stacks: Sequence[StackNode], node: StackNode) -> list[int | None]:
    rows = [node.row]
    while node.parent is not None:
        node = stacks[node.parent]
        rows.append(node.row)
    return rows


def functions_in_use(trace: Trace) -> set[int]:
    """The functions that lie on the stack of some sample."""
    frames = trace.recording.frames
    used = [False] * len(frames)
    for sample in trace.recording.samples:
        used[sample.frame] = True
    for index in reversed(range(len(frames))):
        if used[index] and frames[index].caller >= 0:
            used[frames[index].caller] = True
    return {place.function for place, on in zip(trace.code.places, used, strict=True) if on}
