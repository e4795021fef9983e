"""Charges the time of callees to the rows that called them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from typing import Literal

from profile_codelet.profiler.model.profile import Call, CodeKey, StackNode, Trace
from profile_codelet.profiler.model.recording import UNFOLLOWED

Relation = Literal["callees", "callers", "calling_loops"]
_CallAccount = tuple[Literal["row", "call", "calling_loop"], int | None, int | None]
"""What time is charged to: a row; a function and its caller; or a function and a user's loop."""
_AccountList = tuple[int, "_AccountList"] | None
"""A linked list of the indices of accounts, whose tail a stack shares with its parent."""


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
        row = row_of.get(CodeKey(place.function, place.loop))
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
        self._cpu_s = sum(node.own_s for node in stacks)
        accounts, chains = _accounts_of_stacks(stacks, parents, users_loops)
        charged_s = [0.0] * len(accounts)
        for node, chain in zip(stacks, chains, strict=True):
            if own_s := node.own_s:
                while chain:
                    account, chain = chain
                    charged_s[account] += own_s
        self._with_calls_s: defaultdict[int | None, float] = defaultdict(float)
        self._calls_s: defaultdict[tuple[Relation, int], dict[int, float]] = defaultdict(dict)
        for (kind, row, other), seconds in zip(accounts, charged_s, strict=True):
            if row is None or other is None:
                self._with_calls_s[row] = seconds
            elif seconds and kind == "call":
                self._calls_s["callees", other][row] = seconds
                self._calls_s["callers", row][other] = seconds
            elif seconds:
                self._calls_s["calling_loops", row][other] = seconds

    def with_calls_pct(self, row: int) -> float:
        return self._share_pct(self._with_calls_s[row])

    def unfollowed_pct(self) -> float:
        return self._share_pct(self._with_calls_s[None])

    def calls(self, relation: Relation, row: int) -> tuple[Call, ...]:
        """The largest first."""
        seconds = self._calls_s.get((relation, row), {})
        others = sorted(seconds, key=lambda other: (-seconds[other], other))
        return tuple(Call(other, self._share_pct(seconds[other])) for other in others)

    def _share_pct(self, seconds: float) -> float:
        return 100 * seconds / self._cpu_s if self._cpu_s else 0.0


def _accounts_of_stacks(
    stacks: Sequence[StackNode], parents: Sequence[int | None], users_loops: Set[int]
) -> tuple[list[_CallAccount], list[_AccountList]]:
    """All accounts, and for each stack those that it is charged to. Recursion adds none."""
    children: defaultdict[int | None, list[int]] = defaultdict(list)
    for index, node in enumerate(stacks):
        children[node.parent].append(index)
    accounts: dict[_CallAccount, int] = {}
    chains: list[_AccountList] = [None] * len(stacks)
    on_path: dict[object, None] = {}  # Ordered, so that leaving a node takes off what it added.
    pending: list[tuple[int, int, int | None]] = [(root, 0, None) for root in children[None]]
    while pending:
        index, kept, loop = pending.pop()
        while len(on_path) > kept:
            on_path.popitem()
        row, above = stacks[index].row, stacks[index].parent
        caller, chain = (None, None) if above is None else (stacks[above].row, chains[above])
        found: list[_CallAccount] = [("row", row, None)]
        if row in users_loops:
            loop = row
        elif row is not None and parents[row] is None:
            found += [("call", row, caller)] if caller is not None else []
            found += [("calling_loop", row, loop)] if loop is not None else []
        for account in found:
            # A function has one calling loop on a stack: that of its outermost call from a loop.
            key = account[:2] if account[0] == "calling_loop" else account
            if key not in on_path:
                on_path[key] = None
                chain = (accounts.setdefault(account, len(accounts)), chain)
        chains[index] = chain
        pending += [(child, len(on_path), loop) for child in children.get(index, ())]
    return list(accounts), chains


def functions_in_use(trace: Trace) -> set[int]:
    """The functions that lie on the stack of some sample or amount."""
    frames = trace.recording.frames
    used = [False] * len(frames)
    for sample in trace.recording.samples:
        used[sample.frame] = True
    for amounts in trace.recording.amounts.values():
        for amount in amounts:
            used[amount.frame] = True
    for index in reversed(range(len(frames))):
        if used[index] and frames[index].caller >= 0:
            used[frames[index].caller] = True
    return {place.function for place, on in zip(trace.code.places, used, strict=True) if on}
