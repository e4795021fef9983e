"""What loops did: the counts that a recording keeps, and the figures of a row."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Bound = Literal[
    "core", "dependency", "branches", "calls", "cache", "memory", "memory_latency", "page_faults"
]
TOO_FEW_SAMPLES = "too few samples"
AccessPattern = Literal["contiguous", "strided", "indirect", "chase"]
DependenceKind = Literal[
    # Those that were seen come first.
    "recurrence",  # A variable's next value is made from its last, in an order that matters.
    "array",  # An iteration touches an element that another one stores.
    "fixed_element",  # All iterations read one element, which one of them stores.
    "indexed_read",  # It reads through an index from the array that it stores to.
    "same_elements",  # All iterations store to the same elements.
    # Those that can't be ruled out.
    "indexed_write",
    "call",
    "overlap",  # It stores within the range that it reads, in another pattern.
    "local_array",  # As `same_elements`, but on the stack, where each may have its own.
    "passed_on",  # A value goes to the next iteration, which may be the compiler's doing.
    "unread",  # The samples did not give all its addresses.
    # Those that leave the order free.
    "reduction",
    "none",
]
_SEEN = ("recurrence", "array", "fixed_element", "indexed_read", "same_elements")


@dataclass(frozen=True)
class Dependence:
    """The worst of what ties a loop's iterations together, its inner loops included."""

    kind: DependenceKind
    instruction: int | None = None  # The access that shows it.
    allows_swap: bool | None = None  # With the loop inside it. None where that is not known.
    has_reduction: bool = False

    @property
    def is_seen(self) -> bool:
        return self.kind in _SEEN

    @property
    def is_free(self) -> bool:
        return self.kind in ("reduction", "none")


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
    instructions: tuple[int, ...] = ()


@dataclass(frozen=True)
class LoopBody:
    """A mean iteration of a loop, without its inner loops and callees."""

    instructions: float
    calls: float
    data_branches: float  # Conditional branches that depend on data and go both ways.
    element_bits: int  # Of most of its FLOPs, as is the next; 0 without any.
    vector_bits: int  # 0 for scalar arithmetic.
    arrays: tuple[ArrayAccess, ...] = ()
    dependence: Dependence | None = None  # None for a loop that is too large or too cold.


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
