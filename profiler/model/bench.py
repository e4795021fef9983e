"""Convolution codelets timed beside their peers."""

from collections.abc import Mapping
from dataclasses import dataclass, field

PASSES = ("fp", "bp", "wu")

# What a codelet is held against, apart from the peers, which go by their own names.
AGAINST_C = "C"
AGAINST_ONE_THREAD = "one thread"
AGAINST_FMA_SCALING = "FMA scaling"
AGAINST_PEAK = "FMA peak"
AGAINST_PEAK_3X3 = "FMA peak, 3×3 stride 1"


@dataclass(frozen=True)
class Spread:
    """The median over the rounds, between its quartiles."""

    median: float
    low: float
    high: float

    @property
    def half_width_pct(self) -> float:
        return 50 * (self.high - self.low) / self.median


@dataclass(frozen=True)
class Entrant:
    """A codelet or a whole call in one implementation, or a peer, whose `impl` is None."""

    name: str
    impl: str | None
    threads: int


@dataclass(frozen=True)
class BenchResult:
    """One entrant on one pass of one layer.

    `gflops` counts as for direct convolution. Each ratio is this entrant's speed over another's
    in the same round; that to the FMA peak counts only the FLOPs really executed. `kernel` is a
    codelet's parameters, a whole call's plan or the code that a peer chose. `seconds` is one
    repetition's, in the median round.
    """

    layer: str
    shape: Mapping[str, int]
    pass_name: str
    entrant: Entrant
    rounds: int
    gflops: Spread
    kernel: str | None = None
    tuned: bool = False
    ratios: Mapping[str, Spread] = field(default_factory=dict)
    seconds: float | None = None


@dataclass(frozen=True)
class BenchSummary:
    """An entrant's ratios of one kind, over the layers that have one."""

    entrant: Entrant
    against: str
    layers: int
    geometric_mean: float
    lowest: float
    lowest_layer: str


@dataclass(frozen=True)
class Benchmark:
    """`peers` maps names to versions; `peak_gflops` is one core's, over the whole run."""

    cpu: str
    isa: str
    peers: Mapping[str, str]
    peak_gflops: Spread
    results: tuple[BenchResult, ...]
    summaries: tuple[BenchSummary, ...]
    notes: tuple[str, ...] = ()
