"""Shares the kernel's time, which has no samples, among Python's stacks.

The watcher's rounds find a running thread in the kernel and outside alike, and samples only
outside. What a line has more of the first than of the second is its time in the kernel.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace

from profile_codelet.profiler.model.python import NO_PYTHON
from profile_codelet.profiler.model.recording import Recording, SampleGroup
from profile_codelet.profiler.sampling.aggregate._timeline import Timeline
from profile_codelet.profiler.sampling.aggregate.slices import MOST_CELLS, amounts
from profile_codelet.profiler.sampling.batch import Visits

_Cell = tuple[int, int]  # A thread and a slice.
_ByStack = dict[int, float]

_FITTING_ROUNDS = 6
# A line that seems to have none still gets the time of a slice that holds no other line.
_LEAST_KERNEL_SHARE = 1e-4
_LEAST_PART = 0.002  # Of a cell's kernel time, for a stack to get a sample group.


class KernelShares:
    def __init__(self) -> None:
        self._visited = Timeline(MOST_CELLS)

    def add(self, start_ns: int, visits: Visits) -> None:
        self._visited.add(start_ns, *visits)

    def shared_out(
        self, recording: Recording, wall_ns: int, line_of: Callable[[int], Hashable]
    ) -> Recording:
        """`line_of` names the group of stacks whose differences are added up, against noise."""
        frames = {frame: index for index, frame in enumerate(recording.frames)}
        in_kernel = [recording.modules[it.module].kind == "kernel" for it in recording.frames]
        sampled: defaultdict[_Cell, _ByStack] = defaultdict(lambda: defaultdict(float))
        kernel_s: defaultdict[_Cell, float] = defaultdict(float)
        for it in recording.samples:
            if it.hits:
                sampled[it.thread, it.slice][recording.frames[it.frame].python] += it.cpu_s
            elif in_kernel[it.frame]:
                kernel_s[it.thread, it.slice] += it.cpu_s
        visited: defaultdict[_Cell, _ByStack] = defaultdict(lambda: defaultdict(float))
        for thread, part, stack, span_ns in amounts(
            self._visited, wall_ns, len(recording.serial_s)
        ):
            if kernel_s.get((thread, part)):
                visited[thread, part][stack] += span_ns
        weights = _fitted(visited, sampled, kernel_s, line_of)
        groups: list[SampleGroup] = []
        added = list(recording.frames)
        for it in recording.samples:
            if it.hits or not in_kernel[it.frame]:
                groups.append(it)
                continue
            by_stack = weights.get((it.thread, it.slice)) or _nearest(sampled, it.thread, it.slice)
            for stack, share in _shares(by_stack).items():
                frame = recording.frames[it.frame]._replace(python=stack)
                if frames.setdefault(frame, len(added)) == len(added):
                    added.append(frame)
                groups.append(
                    it._replace(
                        frame=frames[frame], cpu_s=it.cpu_s * share, elapsed_s=it.elapsed_s * share
                    )
                )
        return replace(recording, frames=tuple(added), samples=tuple(groups))


def _fitted(
    visited: Mapping[_Cell, _ByStack],
    sampled: Mapping[_Cell, _ByStack],
    kernel_s: Mapping[_Cell, float],
    line_of: Callable[[int], Hashable],
) -> dict[_Cell, _ByStack]:
    """Each cell keeps its kernel time, and each line comes near its excess over the whole run."""
    excess_s: defaultdict[Hashable, float] = defaultdict(float)
    weights: dict[_Cell, _ByStack] = {}
    for cell, spans in visited.items():
        in_user_mode = sampled.get(cell, {})
        # A visit also finds a thread that only waits for a core.
        weights[cell] = _scaled(spans, sum(in_user_mode.values()) + kernel_s[cell])
        for sign, seconds_by_stack in ((1, weights[cell]), (-1, in_user_mode)):
            for stack, seconds in seconds_by_stack.items():
                excess_s[line_of(stack)] += sign * seconds
    for _ in range(_FITTING_ROUNDS):
        given_s: defaultdict[Hashable, float] = defaultdict(float)
        for by_stack in weights.values():
            for stack, seconds in by_stack.items():
                given_s[line_of(stack)] += seconds
        factors = {
            line: max(excess_s[line] / seconds, _LEAST_KERNEL_SHARE) if seconds else 1.0
            for line, seconds in given_s.items()
        }
        for cell, by_stack in weights.items():
            corrected = {stack: it * factors[line_of(stack)] for stack, it in by_stack.items()}
            weights[cell] = _scaled(corrected, kernel_s[cell])
    return weights


def _nearest(sampled: Mapping[_Cell, _ByStack], thread: int, part: int) -> _ByStack:
    """A thread that no round visits, as in a native pool, goes by its samples."""
    cells = ((thread, part), (thread, part - 1), (thread, part + 1))
    return next((sampled[it] for it in cells if it in sampled), {})


def _shares(weights: _ByStack) -> _ByStack:
    least = _LEAST_PART * max(weights.values(), default=0.0)
    return _scaled({stack: it for stack, it in weights.items() if it > least}, 1) or {NO_PYTHON: 1}


def _scaled(weights: _ByStack, total: float) -> _ByStack:
    factor = total / (sum(weights.values()) or 1)
    return {stack: weight * factor for stack, weight in weights.items()}
