"""The most that a thread can get from the machine that a profile was recorded on."""

from dataclasses import dataclass

from profile_codelet.profiler.model.machine import Peak


@dataclass(frozen=True)
class LevelCeiling:
    """A cache, or memory (the last level, without a size)."""

    name: str
    size_bytes: int | None
    gb_per_s: float  # Sequential reads of each thread, while `Ceilings.threads` of them run.
    latency_ns: float


@dataclass(frozen=True)
class Ceilings:
    """All rates are per thread. `levels` run from L1 to memory, `peaks` from scalar to widest."""

    clock_ghz: float
    threads: int
    peaks: tuple[Peak, ...]
    levels: tuple[LevelCeiling, ...]
    is_quick: bool = False  # From the quick probe after a run, and not from `probe`.

    def peak_gflops(self, element_bits: int, vector_bits: int | None = None) -> float:
        """For elements of that size, in vectors of that width (0: scalar) or else the widest."""
        fitting = [p for p in self.peaks if vector_bits is None or p.vector_bits <= vector_bits]
        if vector_bits == 0 or not fitting:
            return self.peaks[0].gflops
        return fitting[-1].gflops * 32 / (element_bits or 32)
