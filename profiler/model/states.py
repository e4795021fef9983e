"""The registers and stacks of some samples, on their way to the analysis of work.

They may hold the user's secrets. No type that is saved or exported refers to these.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

GOLDEN, SILVER = 0.6180339887498949, 0.41421356237309515
"""For choosing among states: any first few multiples of these spread evenly between 0 and 1."""


class Site(NamedTuple):
    """A place in the code, as in `Frame`."""

    module: int
    offset: int


class FrameState(NamedTuple):
    """A function's registers. Those of a caller are as its callee will leave them."""

    site: int  # An index into `ThreadStates.sites`.
    registers: bytes  # 64-bit words by DWARF register number, and then the program counter.


class ThreadState(NamedTuple):
    """One sample."""

    time_s: float  # Since the start of the recording.
    weight_s: float
    # The CPU time since the thread's previous sample. None if that can't be told, as when the
    # thread has been off its CPU.
    gap_s: float | None
    frames: tuple[FrameState, ...]  # From the sampled function outward; empty without registers.
    stack: bytes  # From the first frame's stack pointer upward.


class Burst(NamedTuple):
    """All the samples of one thread for a while, in order of time."""

    thread: int
    pid: int
    states: tuple[ThreadState, ...]
    is_first: bool  # The thread has no earlier sample,
    is_last: bool  # or no later one and has ended.


@dataclass(frozen=True)
class ThreadStates:
    """A long run keeps bursts that were picked at random, `kept_share` of all its samples."""

    sites: tuple[Site | None, ...] = ()  # None in a module that the recording lacks.
    bursts: tuple[Burst, ...] = field(default=(), repr=False)
    kept_share: float = 1.0
