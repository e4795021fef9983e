"""What loops did: the counts that a recording keeps, and the figures of a row."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Bound = Literal[
    "core", "dependency", "branches", "calls", "cache", "memory", "memory_latency", "page_faults"
]
TOO_FEW_SAMPLES = "too few samples"
AccessPattern = Literal["contiguous", "strided", "indirect", "chase"]


@dataclass(frozen=True)
class ArrayAccess:
    """How a loop's own instructions walk through one array, with run-time values.

    An iteration uses `used_bytes` of the `moved_bytes` of cache lines that it newly touches.
    """

    pattern: AccessPattern
    stride_bytes: int | None  # From one iteration to the next; None unless that is fixed.
    used_bytes: float
    moved_bytes: float
    loads: bool
    stores: bool
    range_bytes: int | None  # What its addresses covered over the run, in one process.
    # The data that a thread's loop nest touches before it comes back to the same lines. None where
    # no loop of the function is known to come back: then the loop's footprint is the best figure.
    reuse_bytes: int | None = None


@dataclass(frozen=True)
class LoopBody:
    """A mean iteration of a loop, without its inner loops and callees."""

    instructions: float
    calls: float
    data_branches: float  # Conditional branches that depend on data and go both ways.
    element_bits: int  # Of most of its FLOPs, as is the next; 0 without any.
    vector_bits: int  # 0 for scalar arithmetic.
    arrays: tuple[ArrayAccess, ...] = ()


class WorkCount(NamedTuple):
    """What a loop, or a function outside its loops, did in one time slice on all threads.

    The first three are as in `SampleGroup`. Inner loops have counts of their own.
    """

    thread: int
    slice: int
    frame: int
    hits: float  # The samples by which the run's count was divided among the slices.
    iterations: float | None  # For a function, its calls.
    # Half the 95% interval of a sum is that of the summed variances, plus the summed biases.
    variance: float
    bias: float
    trips: float | None
    flops: float | None
    bytes: float | None
    footprint_bytes: int | None  # With inner loops.
    unknown: str | None
    own_s: float = 0.0  # The CPU time that all this accounts for: without inner loops,
    cpu_s: float = 0.0  # and with them.
    flops_doubt: float = 0.0  # How far off branches on data may make these two.
    bytes_doubt: float = 0.0
    # Only in the first slice that has one, as it stands for the whole run.
    body: LoopBody | None = None


@dataclass(frozen=True)
class Work:
    """A row's work, inner loops included and callees not. What is unknown is None.

    Rates are over the row's inclusive CPU time, so per thread. `flops` and `bytes` leave out the
    inner loops that could not be counted, which took `uncounted_pct` of the row's time.
    """

    trips: float | None = None
    iterations: float | None = None
    error_pct: float | None = None  # Half the 95% interval of `iterations`.
    cycles_per_iteration: float | None = None
    flops: float | None = None
    bytes: float | None = None
    gflops: float | None = None
    gb_per_s: float | None = None
    footprint_bytes: int | None = None
    unknown: str | None = None  # Why a figure is None or partial, in a few words.
    uncounted_pct: float = 0.0
    flops_error_pct: float | None = None  # Half the 95% interval of `flops`.
    body: LoopBody | None = None
