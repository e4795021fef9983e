"""How the work of a whole call is divided, and the choice among the ways."""

import array
from collections.abc import Iterable
from typing import NamedTuple

from profile_codelet.codelets.calls.grids import Grid
from profile_codelet.codelets.layouts import ceil_div
from profile_codelet.codelets.shapes import ConvShape

# All costs are rough counts of cycles on a core with two FMA units, fitted on Zen 5.
SHARED_CACHE_FLOATS_PER_CYCLE = 4.0
HELPER_CYCLES = 15_000
# Threads differ in speed and start apart, so the last item is left to one for this part of it.
LAST_ITEM_SHARE = 0.2


class TaskPlan(NamedTuple):
    """A task by name, and its `struct plan`; native/task.h explains those fields.

    `cycles` is the estimate for all items, and `serial_cycles` for what the caller does alone.
    """

    task: str
    shape: ConvShape
    grid: Grid
    in_block: int
    out_block: int
    items: int
    cycles: float
    serial_cycles: float = 0.0
    parts: int = 1
    variant: bool = False
    tile: int = 0

    def packed(self) -> bytes:
        blocks = self.parts, self.in_block, self.out_block, self.variant, self.tile
        sizes = _as_forward(self.shape) if self.tile and self.variant else self.shape.sizes
        return array.array("q", (*sizes, *self.grid.whole, *self.grid.step, *blocks)).tobytes()

    def described(self) -> dict[str, int | str]:
        algorithm = f"winograd{self.tile}x{self.tile}" if self.tile else "direct"
        region = "x".join(map(str, self.grid.step))
        return {"algorithm": algorithm, "task": self.task, "region": region, "items": self.items}

    def elapsed_cycles(self, threads: int) -> float:
        threads = min(threads, self.items)
        if threads == 1:
            return self.cycles + self.serial_cycles
        turns = ceil_div(self.items, threads) + LAST_ITEM_SHARE
        return turns * self.cycles / self.items + self.serial_cycles + HELPER_CYCLES

    def useful_threads(self, threads: int) -> int:
        is_worth_it = self.elapsed_cycles(threads) < self.elapsed_cycles(1)
        return min(threads, self.items) if is_worth_it else 1


def _as_forward(shape: ConvShape) -> tuple[int, ...]:
    """At stride 1 the backward-data pass is a forward one, whose padding may be negative."""
    taps = shape.filter_height, shape.filter_width
    source = shape.out_channels, shape.in_channels, shape.out_height, shape.out_width
    return *source, *taps, 1, taps[0] - 1 - shape.pad, shape.height, shape.width


def fastest(plans: Iterable[TaskPlan], threads: int) -> TaskPlan:
    return min(plans, key=lambda plan: plan.elapsed_cycles(plan.useful_threads(threads)))


def splits(threads: int) -> list[int]:
    """The numbers of pieces worth trying along one dimension."""
    halvings = (8 * threads >> power for power in range((8 * threads).bit_length()))
    return sorted({1, *halvings}) if threads > 1 else [1]


def visits(regions: int, blocks: int, threads: int) -> float:
    """How often a region's input is prepared, if items on one thread can share that."""
    return min(blocks, 1 + 2 * (threads - 1) / regions)


def merge_cycles(shape: ConvShape, parts: int) -> float:
    """Of adding up the parts of the weights pass, which come from other cores."""
    filters = shape.out_channels * shape.in_channels * shape.taps
    return (parts - 1) * (5 * filters / SHARED_CACHE_FLOATS_PER_CYCLE + 8000)
