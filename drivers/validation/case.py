"""One loop, predicted and ready to be timed."""

from collections.abc import Callable
from typing import NamedTuple

from profile_codelet.profiler.model.cost import LoopCost


class Case(NamedTuple):
    """`run` makes `trips` iterations of the machine code that `cost` describes.

    `warm` brings its data back into the caches. `predicted_cycles` is per iteration.
    """

    name: str
    cost: LoopCost
    predicted_cycles: float
    trips: float
    run: Callable[[], None]
    warm: Callable[[], None]
