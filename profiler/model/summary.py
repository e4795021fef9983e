"""A whole run in a few figures. What is unknown is None."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ElapsedSplit:
    """Where the elapsed time went. The parts add up to 100."""

    user_loops_pct: float = 0.0
    user_other_pct: float = 0.0  # The user's functions, outside their loops.
    interpreter_pct: float = 0.0  # Python's.
    jit_compile_pct: float = 0.0
    libraries_pct: float = 0.0
    kernel_pct: float = 0.0
    unsampled_pct: float = 0.0
    runtime_pct: float = 0.0  # Every running thread was inside OpenMP or MPI.
    idle_pct: float = 0.0  # No thread ran.

    @property
    def waiting_pct(self) -> float:
        return self.runtime_pct + self.idle_pct


@dataclass(frozen=True)
class VectorShare:
    """Of the time in floating-point loops, the part in loops whose arithmetic is mostly vectors."""

    vectorised_pct: float | None  # None if no loop is known to do such arithmetic.
    # Shares of the CPU time: loops that do, and loops of which it is not known.
    floating_point_pct: float
    unknown_pct: float


@dataclass(frozen=True)
class FlopRate:
    """The mean rate of one thread over `counted_pct` of the CPU time, and the most it could be."""

    gflops: float
    counted_pct: float
    peak_gflops: float | None  # In the widest vectors, for the precisions in use.
    element_bits: int | None  # None for a mix of precisions.
    is_declared: bool = False  # From the FLOPs that a codelet states, and not from samples.

    @property
    def peak_pct(self) -> float | None:
        return 100 * self.gflops / self.peak_gflops if self.peak_gflops else None


@dataclass(frozen=True)
class Summary:
    elapsed: ElapsedSplit | None
    # CPU time inside OpenMP or MPI, most of which threads spin away while others work.
    runtime_cpu_pct: float | None
    vectors: VectorShare | None
    rate: FlopRate | None
