"""The most that a thread can get from the machine that a profile was recorded on."""

from dataclasses import dataclass
from typing import NamedTuple

from profile_codelet.profiler.model.machine import Peak
from profile_codelet.profiler.model.timings import CoreTimings

_USUAL_MISPREDICT_CYCLES = 16.0


@dataclass(frozen=True)
class LevelCeiling:
    """A cache, or memory (the last level, without a size)."""

    name: str
    size_bytes: int | None
    gb_per_s: float  # Sequential reads of each thread, while `Ceilings.threads` of them run.
    latency_ns: float
    write_gb_per_s: float | None = None  # A write includes its line's fetch and write-back.
    scattered_ns: float | None = None  # Per line, for independent loads in random order.
    one_stream_gb_per_s: float | None = None  # Of memory, where `gb_per_s` takes several.

    @property
    def label(self) -> str:
        """As it is named in a sentence."""
        return self.name if self.size_bytes else "memory"


class CeilingShare(NamedTuple):
    """The limit that a loop would meet first if it ran faster, and how much of it is in use."""

    name: str  # `peak`, a narrower one such as `scalar peak`, or a level such as `L2`.
    share_pct: float


@dataclass(frozen=True)
class Ceilings:
    """All rates are per thread. `levels` run from L1 to memory, `peaks` from scalar to widest."""

    clock_ghz: float
    threads: int
    peaks: tuple[Peak, ...]
    levels: tuple[LevelCeiling, ...]
    is_quick: bool = False  # From the quick probe after a run, and not from `probe`.
    # With several `threads`, the levels as one thread has them while the others rest.
    levels_alone: tuple[LevelCeiling, ...] = ()
    ranks_on_node: int | None = 1  # How many ranks shared the machine; None where it is not known.
    timings: CoreTimings | None = None  # Of one thread that has its core to itself.

    @property
    def mispredict_cycles(self) -> float:
        """What a mispredicted branch costs: as measured, or without `timings` a round figure."""
        return self.timings.mispredict_cycles if self.timings else _USUAL_MISPREDICT_CYCLES

    @property
    def is_sound(self) -> bool:
        """Whether an analysis can divide by its figures. A stored file may have any."""
        levels = (*self.levels, *self.levels_alone)
        figures = [self.clock_ghz, self.threads, self.ranks_on_node]
        figures += [it for peak in self.peaks for it in (peak.gflops, peak.vector_bits)]
        for it in levels:
            figures += [it.size_bytes, it.gb_per_s, it.latency_ns, it.write_gb_per_s]
            figures += [it.scattered_ns, it.one_stream_gb_per_s]
        is_memory = [level.size_bytes is None for level in self.levels]
        return (
            bool(self.peaks)
            and is_memory == [False] * (len(is_memory) - 1) + [True]
            and [it.size_bytes is None for it in self.levels_alone] in ([], is_memory)
            and all(figure is None or 1e-6 < figure < 1e15 for figure in figures)
            and (self.timings is None or self.timings.is_sound)
        )

    def peak_gflops(self, element_bits: int, vector_bits: int | None = None) -> float:
        """For elements of that size, in vectors of that width (0: scalar) or else the widest."""
        fitting = [p for p in self.peaks if vector_bits is None or p.vector_bits <= vector_bits]
        if vector_bits == 0 or not fitting:
            return self.peaks[0].gflops
        return fitting[-1].gflops * 32 / (element_bits or 32)
