"""Why loops are slow: the analysis of hot innermost loops, and the findings drawn from it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """One piece of advice on a function of the CodeMap, or on one of its loops."""

    kind: str
    function: int
    loop: int | None
    title: str
    evidence: str
    advice: str
    estimated_gain_pct: float


@dataclass(frozen=True)
class Diagnosis:
    """`findings` are ranked by their estimated gain in the whole program's elapsed time."""

    findings: tuple[Finding, ...] = ()
