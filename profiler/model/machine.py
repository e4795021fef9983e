"""The machine as the system describes it, and as the probe measures it.

Cycles are core cycles of a measured clock, never ticks of a time-stamp counter. Rates are those of
one thread on one core. What is unknown is None.
"""

from dataclasses import dataclass
from typing import Literal

from profile_codelet.profiler.model.timings import CoreTimings

LatencyUnit = Literal["cycles", "ns"]


@dataclass(frozen=True)
class ReportedCache:
    """A data or unified cache as the system reports it; a hypervisor may make it up."""

    level: int
    size_bytes: int
    line_bytes: int | None = None
    shared_by: int | None = None


@dataclass(frozen=True)
class Cpu:
    """`vector_bits` is the widest floating-point vector; `cores` those this process may use."""

    name: str
    architecture: str
    vector_bits: int
    vector_isa: str
    has_fma: bool
    cores: int
    caches: tuple[ReportedCache, ...] = ()
    signature: str = ""
    """Vendor, family and model: tells CPUs apart that a hypervisor gives one name."""

    @property
    def line_bytes(self) -> int:
        return next((cache.line_bytes for cache in self.caches if cache.line_bytes), 64)


@dataclass(frozen=True)
class Level:
    """A cache, or memory (the last level, without a size).

    The latency is that of a load that depends on the one before. Reads and writes are sequential,
    and count the bytes that the program moves: a write's cost includes fetching and writing back
    its line. `scattered_cycles` is the cost per line of independent loads in random order, which
    overlap but cannot be prefetched.
    """

    name: str
    size_bytes: int | None
    latency_cycles: float
    latency_ns: float
    read_bytes_per_cycle: float
    write_bytes_per_cycle: float
    scattered_cycles: float
    # Of memory: reads of four streams side by side, which prefetchers serve better than one.
    streams_bytes_per_cycle: float | None = None


@dataclass(frozen=True)
class Peak:
    """The best rate of single-precision multiply-adds, at two FLOPs each. 32 bits is scalar."""

    vector_bits: int
    gflops: float
    flops_per_cycle: float


@dataclass(frozen=True)
class Curve:
    """Latency against working set. Sizes rise strictly."""

    sizes_bytes: tuple[int, ...]
    latencies: tuple[float, ...]
    unit: LatencyUnit


@dataclass(frozen=True)
class Machine:
    """A whole probe of a CPU. `levels` run from L1 to memory, `peaks` from scalar to widest."""

    cpu: Cpu
    clock_ghz: float
    levels: tuple[Level, ...]
    peaks: tuple[Peak, ...]
    line_bytes: int | None = None
    huge_pages: bool = False
    curve: Curve | None = None
    warnings: tuple[str, ...] = ()
    timings: CoreTimings | None = None

    def level_holding(self, working_set_bytes: float) -> Level:
        """The nearest level that a working set fits in."""
        return next(
            level
            for level in self.levels
            if level.size_bytes is None or working_set_bytes <= level.size_bytes
        )
