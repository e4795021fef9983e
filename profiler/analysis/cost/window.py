"""The pace of a loop whose iterations are independent, but too long to overlap fully.

A core looks only so far ahead. Once its window is full of instructions that wait for their
operands, it can't reach the next iteration's, however many units are free.
"""

import heapq
from collections.abc import Sequence

from profile_codelet.profiler.analysis.cost.timing import OperationTiming, uses_vector_unit
from profile_codelet.profiler.isa.operation import Operation

_WINDOWS_TO_SETTLE = 4


def window_cycles(
    path: Sequence[Operation], timings: Sequence[OperationTiming], window_instructions: float
) -> float:
    """Per iteration, with endless units. Loads and integer work are taken to run ahead."""
    results = {name for it in path if uses_vector_unit(it) for name in it.writes}
    steps = [
        (
            uses_vector_unit(operation) and (operation.kind != "move" or operation.stores),
            [(name, timing.latency_from(name, operation)) for name in operation.reads],
            timing.latency,
            operation.writes,
        )
        for operation, timing in zip(path, timings, strict=True)
        # A gather clears its mask, and whatever sets that again frees the next from waiting.
        if uses_vector_unit(operation) or not results.isdisjoint(operation.writes)
    ]
    waiting_steps = sum(waits for waits, *_ in steps)
    if not waiting_steps:
        return 0.0
    size = max(1, round(window_instructions))
    half = -(-_WINDOWS_TO_SETTLE * size // waiting_steps)
    ready: dict[str, float] = {}
    starts = [0.0] * size  # A heap of when each instruction in the window leaves it.
    now = settled = 0.0
    for iteration in range(2 * half):
        if iteration == half:
            settled = now
        for waits, reads, latency, writes in steps:
            if waits:
                now = max(now, starts[0])
            done = now + latency
            for name, delay in reads:
                if name in ready and ready[name] + delay > done:
                    done = ready[name] + delay
            if waits:
                heapq.heapreplace(starts, done - latency)
            for name in writes:
                ready[name] = done
    return (now - settled) / half
