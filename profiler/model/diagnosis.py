"""Why loops are slow: the analysis of hot loops, and the findings and verdicts drawn from it."""

from dataclasses import dataclass
from typing import Literal

from profile_codelet.profiler.model.cost import LoopCost
from profile_codelet.profiler.model.python import PythonPlace

SHOWN_FINDINGS = 3
LEAST_ADVISED_SAMPLES = 30
"""With fewer, shares are too uncertain to give advice on."""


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
    check: str | None = None  # How results may change, or what the user must make sure of.
    # Where many loops share the cause: the function and id of each, the one above first.
    loops: tuple[tuple[int, int], ...] = ()
    lines: tuple[PythonPlace, ...] = ()  # Of the user's Python, the one that matters most first.

    def concerns(self, function: int, loop: int | None) -> bool:
        return (function, loop) in ((self.function, self.loop), *self.loops)


@dataclass(frozen=True)
class LoopVerdict:
    """The last word on a hot loop: there is a finding, it is near a limit, or we cannot tell."""

    function: int
    loop: int
    kind: Literal["finding", "near_bound", "unknown"]
    label: str  # For a table's cell: at most 24 characters, such as `82% of memory`.
    text: str  # In sentences, with the figures.
    finding: int | None = None  # An index into `Diagnosis.findings`.
    is_inherited: bool = False  # It only repeats an inner loop's.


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
    # The instructions that hardly ever run. None in a profile that was saved without them.
    cold: tuple[int, ...] | None = None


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
    verdicts: tuple[LoopVerdict, ...] = ()
    combined_gain_pct: float | None = None  # Of all findings, with each loop's time saved once.
