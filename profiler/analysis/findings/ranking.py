"""Joins the findings that one change mends, drops the small ones, and adds up the gains."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from profile_codelet.profiler.analysis.findings.program import Program
from profile_codelet.profiler.analysis.findings.threads import THREAD_KINDS
from profile_codelet.profiler.model.diagnosis import Finding

LEAST_GAIN_PCT = 3.0
"""Of the time in which the program runs."""
_LEAST_ELAPSED_PCT = 1.0
_SHARED_KINDS = (
    "unoptimised",
    "narrow_vectors",
    "scalar",
    "reduction",
    "few_trips",
    "memory_bandwidth",
    "promotion",
    "divide",
    "layout",
    "cython_checks",
)


class Ranking(NamedTuple):
    """`small` are those that would gain too little, before any joining."""

    findings: tuple[Finding, ...]
    small: tuple[Finding, ...]
    combined_gain_pct: float


def ranked(program: Program, findings: Iterable[Finding]) -> Ranking:
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        groups.setdefault(_cause(program, finding), []).append(finding)
    least_pct = max(_LEAST_ELAPSED_PCT, LEAST_GAIN_PCT * program.running_share)
    kept: list[list[Finding]] = []
    small: list[Finding] = []
    for group in sorted(groups.values(), key=_gain_pct, reverse=True):
        if _gain_pct(group) >= least_pct:
            kept.append(group)
        else:
            small += group
    parts = [finding for group in kept for finding in group]
    return Ranking(tuple(map(_joined, kept)), tuple(small), _together_pct(parts))


def _gain_pct(group: Iterable[Finding]) -> float:
    return sum(finding.estimated_gain_pct for finding in group)


def _cause(program: Program, finding: Finding) -> object:
    """The same advice for one module, or any for the parts and copies of one source loop."""
    if finding.lines and finding.kind in ("page_faults", "object_dtype"):
        return finding.kind, finding.advice
    if finding.function is None or finding.loop is None:
        return finding
    if finding.kind in ("outer_loop", "stride"):  # The advice is on a nest.
        return finding.function, finding.advice
    if finding.kind in _SHARED_KINDS:
        return finding.kind, program.code.functions[finding.function].module, finding.advice
    loop = program.loop(finding.function, finding.loop)
    source = loop.source if loop else None
    return (finding.kind, source.file, source.line) if source else finding


def _joined(group: list[Finding]) -> Finding:
    largest, *others = group = sorted(group, key=lambda it: -it.estimated_gain_pct)
    if not others:
        return largest
    if largest.lines:
        return replace(
            largest,
            evidence=f"{largest.evidence} The gain counts {len(group)} such lines.",
            estimated_gain_pct=_gain_pct(group),
            lines=tuple(line for it in group for line in it.lines),
        )
    # The check of a loop that we can't vouch for must not hide behind that of one that we can.
    checks = [it.check for it in group if it.check]
    return replace(
        largest,
        evidence=f"{largest.evidence} The gain counts {len(group)} such loops.",
        estimated_gain_pct=_gain_pct(group),
        check=max(checks, key=lambda it: ("Make sure" in it, len(it)), default=None),
        loops=tuple(
            (it.function, it.loop)
            for it in group
            if it.function is not None and it.loop is not None
        ),
    )


def _together_pct(findings: Sequence[Finding]) -> float:
    """A loop's time is saved once, and what threads gain is a share of what is then left."""
    by_place: dict[object, float] = {}
    for it in findings:
        if it.kind not in THREAD_KINDS:
            is_elsewhere = it.kind in (
                "page_faults",
                "allocation",
                "scalar_math",
                "jit_compilation",
            )
            place: object = it.kind if is_elsewhere else (it.function, it.loop)
            place = it.lines or place
            by_place[place] = max(by_place.get(place, 0.0), it.estimated_gain_pct)
    of_threads = _gain_pct(it for it in findings if it.kind in THREAD_KINDS)
    return 100 * (
        1 - math.prod(max(0.0, 1 - it / 100) for it in (sum(by_place.values()), of_threads))
    )
