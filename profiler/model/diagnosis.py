"""Why loops are slow: the analysis of hot innermost loops, and the findings drawn from it."""

from dataclasses import dataclass

from profile_codelet.profiler.model.cost import LoopCost

SHOWN_FINDINGS = 3


@dataclass(frozen=True)
class Finding:
    """One piece of advice on a function of the CodeMap, on one of its loops, or on the whole run.

    `caveat` says what could make the gain smaller than the estimate.
    """

    kind: str
    function: int | None
    loop: int | None
    title: str
    evidence: str
    advice: str
    estimated_gain_pct: float
    caveat: str | None = None


@dataclass(frozen=True)
class Processor:
    """What the recording machine offers. `mca_model` is llvm-mca's name for it, where known."""

    architecture: str
    vector_bits: int
    cores: int
    mca_model: str | None = None


@dataclass(frozen=True)
class LoopAnalysis:
    """A hot innermost loop. `on_path_pct` of its time lies on the path that `cost` describes."""

    function: int
    loop: int
    elapsed_pct: float
    on_path_pct: float
    cost: LoopCost


@dataclass(frozen=True)
class Heat:
    """A function's CPU time by instruction, moved back to the one that held the sample up."""

    function: int
    addresses: tuple[int, ...]
    cpu_s: tuple[float, ...]


@dataclass(frozen=True)
class Roofline:
    """A codelet's place under the probe's ceilings, for the threads that it ran on.

    Rates count the FLOPs really executed. `level` is the nearest one that holds all its data.
    """

    flops_per_byte: float
    gflops: float
    peak_gflops: float
    level: str
    bandwidth_gb_s: float

    @property
    def ceiling_gflops(self) -> float:
        return min(self.peak_gflops, self.flops_per_byte * self.bandwidth_gb_s)


@dataclass(frozen=True)
class Diagnosis:
    """`findings` are ranked by their estimated gain in the whole program's elapsed time.

    Reports show the first `SHOWN_FINDINGS`. `notes` say what is missing, and how to get it.
    """

    findings: tuple[Finding, ...] = ()
    loops: tuple[LoopAnalysis, ...] = ()
    heat: tuple[Heat, ...] = ()
    processor: Processor | None = None
    roofline: Roofline | None = None
    notes: tuple[str, ...] = ()
