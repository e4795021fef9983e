"""Adds the probe's memory figures to the core model. Nothing here is fitted to any loop.

The core and the caches work at the same time, so the slower of the two sets the pace. Only a
pointer chase cannot overlap: its loads are links of the dependency chain.
"""

from collections.abc import Iterable
from typing import NamedTuple

from profile_codelet.profiler.analysis.cost.streams import LINE_BYTES
from profile_codelet.profiler.model.cost import LoopCost, Stream
from profile_codelet.profiler.model.machine import Level, Machine


class Prediction(NamedTuple):
    """`core_cycles` is the core model's part, `memory_cycles` that of moving data from `level`."""

    cycles: float
    core_cycles: float
    memory_cycles: float
    level: str


def predict(cost: LoopCost, machine: Machine, working_set_bytes: float) -> Prediction:
    """Cycles per iteration of a loop that passes again and again over all of a working set."""
    level = machine.level_holding(working_set_bytes)
    core_cycles = cost.cycles
    if cost.chain and cost.chain.kind == "chase":
        waiting = cost.chain.loads * level.latency_cycles - cost.chain.load_cycles
        core_cycles = max(cost.throughput_cycles, cost.chain.cycles + waiting)
    # The core model already counts the accesses to L1.
    memory_cycles = 0.0 if level is machine.levels[0] else traffic_cycles(cost.streams, level)
    return Prediction(max(core_cycles, memory_cycles), core_cycles, memory_cycles, level.name)


def predict_work(core_cycles: float, machine: Machine, data_bytes: float) -> Prediction:
    """Cycles for a blocked kernel that keeps the core busy so long, and fetches each byte once."""
    level = machine.level_holding(data_bytes)
    memory_cycles = data_bytes / level.read_bytes_per_cycle
    return Prediction(max(core_cycles, memory_cycles), core_cycles, memory_cycles, level.name)


def traffic_cycles(streams: Iterable[Stream], level: Level) -> float:
    """Cycles per iteration to bring the streams' lines in from a level, and write them back."""
    moving = [stream for stream in streams if stream.pattern != "chase"]
    in_order = [_stream_cycles(it, level) for it in moving if _is_in_order(it)]
    scattered = sum(_stream_cycles(it, level) for it in moving if not _is_in_order(it))
    # Prefetchers serve several streams side by side, and so faster than one after the other.
    overlap = max(1.0, (level.streams_bytes_per_cycle or 0) / level.read_bytes_per_cycle)
    return scattered + max([sum(in_order) / overlap, *in_order])


def _is_in_order(stream: Stream) -> bool:
    return stream.stride_bytes is not None and stream.moved_bytes >= abs(stream.stride_bytes)


def _stream_cycles(stream: Stream, level: Level) -> float:
    rate = level.write_bytes_per_cycle if stream.stores else level.read_bytes_per_cycle
    sequential_cycles = stream.moved_bytes / rate
    if _is_in_order(stream):
        return sequential_cycles
    return max(sequential_cycles, stream.moved_bytes / LINE_BYTES * level.scattered_cycles)
