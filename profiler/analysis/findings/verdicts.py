"""Gives each hot loop its verdict: a finding, how near it is to a limit, or what is not known."""

from collections.abc import Container, Sequence
from dataclasses import replace

from profile_codelet.profiler.analysis.bounds.wording import NAMES, figure
from profile_codelet.profiler.analysis.findings import safety, vectors
from profile_codelet.profiler.analysis.findings.hot_loop import HotLoop
from profile_codelet.profiler.analysis.findings.program import MeasuredRow, Program
from profile_codelet.profiler.analysis.findings.ranking import Ranking
from profile_codelet.profiler.model.diagnosis import Finding, LoopVerdict

_LEAST_OWN_PCT, _LEAST_INCLUSIVE_PCT = 1.0, 5.0
_NEAR_PCT, _NEAR_TOGETHER_PCT = 60.0, 45.0
_BEYOND_THE_MODEL_PCT = 130.0
_BUSY_INSTRUCTIONS_PER_CYCLE = 3.0
_OWN_SHARE_OF_A_NEST = 0.45
_FEW_TRIPS = 100
_WORTH_NAMING_PCT = 1.0
_RUNTIMES = {"OMP": "OpenMP", "MPI": "MPI"}
_LABELS = {
    "accumulators": "few accumulators",
    "allocation": "allocates",
    "branches": "mispredicts",
    "memory_bandwidth": "memory-bound",
    "layout": "layout unknown",
    "narrow_vectors": "no AVX",
    "outer_loop": "use outer loop",
    "promotion": "float32 promoted",
    "scalar": "not vectorised",
    "tiny_call": "not inlined",
}


def verdicts(
    program: Program, loops: Sequence[HotLoop], ranking: Ranking
) -> tuple[LoopVerdict, ...]:
    analysed = {loop.entry.row.id: loop for loop in loops}
    own: dict[int, LoopVerdict] = {}  # Without the words on how an outer loop came by it.
    found = []
    for entry in reversed(list(filter(_is_hot, program.rows("loop")))):  # Inner loops first.
        verdict = _of_finding(entry, ranking.findings) or _of_runtime(program, entry)
        inner = None if verdict else _speaks_for(program, entry, own)
        loop = analysed.get(entry.row.id)
        own[entry.row.id] = verdict or (
            own[inner.row.id]
            if inner
            else _with_reasons(_of_bound(entry, loop), program, entry, loop, ranking.small)
        )
        found.append(_inherited(entry, inner, own[inner.row.id]) if inner else own[entry.row.id])
    return tuple(reversed(found))


def _is_hot(entry: MeasuredRow) -> bool:
    figures = entry.figures
    whole_pct = figures.with_calls_pct or figures.inclusive_pct
    is_faulting = figures.bound == "page_faults"
    return (
        figures.coverage_pct >= _LEAST_OWN_PCT or whole_pct >= _LEAST_INCLUSIVE_PCT or is_faulting
    )


def _place(entry: MeasuredRow) -> tuple[int, int]:
    function, loop = entry.place
    assert loop is not None
    return function, loop


def _of_finding(entry: MeasuredRow, findings: Sequence[Finding]) -> LoopVerdict | None:
    for index, finding in enumerate(findings):
        if any(finding.concerns(*key) for key in entry.figures.code):
            label = _LABELS.get(finding.kind, finding.kind.replace("_", " "))
            text = f"Finding {index + 1}: {finding.title}."
            return LoopVerdict(*_place(entry), "finding", label, text, index)
    return None


def _of_runtime(program: Program, entry: MeasuredRow) -> LoopVerdict | None:
    if (runtime := _RUNTIMES.get(program.category(entry))) is None:
        return None
    text = (
        f"It is {runtime}'s own, where threads mostly wait for one another. We can't tell for what."
    )
    return LoopVerdict(*_place(entry), "unknown", f"waits in {runtime}", text)


def _speaks_for(program: Program, entry: MeasuredRow, judged: Container[int]) -> MeasuredRow | None:
    """The hottest inner loop of one that spends most of its time in others."""
    figures, inner = entry.figures, program.inner(entry)
    is_mostly_own = figures.coverage_pct >= _OWN_SHARE_OF_A_NEST * figures.inclusive_pct
    if is_mostly_own or not inner or inner[0].row.id not in judged or figures.bound == "calls":
        return None
    return inner[0]


def _inherited(entry: MeasuredRow, inner: MeasuredRow, verdict: LoopVerdict) -> LoopVerdict:
    share = inner.figures.inclusive_pct / (entry.figures.inclusive_pct or 1.0)
    sentences = [f"{share:.0%} of its time is in {inner.row.name}, inside it.", verdict.text]
    has_own_time = entry.figures.coverage_pct >= _LEAST_INCLUSIVE_PCT
    if has_own_time:
        if verdict.kind == "near_bound" and inner.figures.coverage_pct >= _LEAST_INCLUSIVE_PCT:
            sentences[1] = f"That is near its bound ({verdict.label})."
        if inner.trips and inner.trips < _FEW_TRIPS:
            sentences.append(
                f"Its own time includes starting and ending those {inner.trips:.3g} trips."
            )
        sentences.append(_order_of_iterations(entry))
    function, loop = _place(entry)
    text = " ".join(filter(None, sentences))
    return replace(verdict, function=function, loop=loop, text=text, is_inherited=not has_own_time)


def _of_bound(entry: MeasuredRow, loop: HotLoop | None) -> LoopVerdict:
    figures, place = entry.figures, _place(entry)
    reason = figures.bound_reason or _why_unjudged(entry)
    ceiling, bound = figures.ceiling, figures.bound
    if bound in ("calls", "page_faults"):
        label = "time in callees" if bound == "calls" else "page faults"
        return LoopVerdict(*place, "unknown", label, reason)
    # The core and the data may hold a loop back together, so that neither is quite reached.
    is_streaming = bound == "memory" and ceiling is not None and ceiling.name == "memory"
    if ceiling and ceiling.share_pct >= (_NEAR_TOGETHER_PCT if is_streaming else _NEAR_PCT):
        limit = f"the {ceiling.name}" if "peak" in ceiling.name else f"{ceiling.name}'s bandwidth"
        text = f"Near its bound, at {ceiling.share_pct:.0f}% of {limit}."
        label = f"{ceiling.share_pct:.0f}% of {ceiling.name}"
        return LoopVerdict(*place, "near_bound", label, f"{text} {reason}" if bound else text)
    if loop and (near := _near_the_core(loop) or _near_overlapped_misses(loop)):
        return LoopVerdict(*place, "near_bound", *near)
    if bound is None:
        return LoopVerdict(*place, "unknown", "unknown", reason)
    text = f"Bound by {NAMES[bound]}, and we can't tell how far that could be lifted. {reason}"
    return LoopVerdict(*place, "unknown", f"{bound.removeprefix('memory_')}, room unknown", text)


def _why_unjudged(entry: MeasuredRow) -> str:
    if entry.figures.work is None:
        return "Unknown, because its work was not measured."
    return "Unknown, because it has too few samples."


def _near_the_core(loop: HotLoop) -> tuple[str, str] | None:
    measured = loop.measured
    if loop.bound not in ("core", "dependency") or not measured.cycles:
        return None
    share_pct = 100 * measured.core_cycles / measured.cycles
    if not _NEAR_PCT <= share_pct <= _BEYOND_THE_MODEL_PCT:
        # The hot path says little of a loop that takes many ways.
        rate = measured.body.instructions / measured.cycles
        text = (
            f"Near its bound: it runs {rate:.1f} instructions per cycle, so only fewer would help."
        )
        return (f"{rate:.1f} instr./cycle", text) if rate >= _BUSY_INSTRUCTIONS_PER_CYCLE else None
    name, limit = ("chain", "its dependency chain") if measured.is_chained else ("core", None)
    text = (
        f"Near its bound: an iteration takes {figure(measured.cycles)} cycles, and "
        f"{limit or 'these instructions'} need{'s' if limit else ''} an estimated "
        f"{figure(measured.core_cycles)}{'' if limit else f' (limit: {loop.cost.limit})'}."
    )
    return f"at {name} limit" if share_pct > 100 else f"{share_pct:.0f}% of {name} limit", text


def _near_overlapped_misses(loop: HotLoop) -> tuple[str, str] | None:
    measured = loop.measured
    misses = measured.traffic.misses() if measured.cycles else None
    if loop.bound not in ("cache", "memory_latency") or misses is None or not loop.is_innermost:
        return None
    share_pct = 100 * misses.least_ns / measured.ns
    text = (
        f"Near its bound: its scattered loads miss the cache, and overlap well. An iteration takes "
        f"{figure(measured.ns)} ns, and overlapping loads from {misses.level.name} took "
        f"{figure(misses.least_ns)} in the probe. Only a better order of the data would help."
    )
    label = "at miss limit" if share_pct > 100 else f"{share_pct:.0f}% of miss limit"
    return (label, text) if share_pct >= _NEAR_PCT else None


def _with_reasons(
    verdict: LoopVerdict,
    program: Program,
    entry: MeasuredRow,
    loop: HotLoop | None,
    small: Sequence[Finding],
) -> LoopVerdict:
    """Says why there is no advice."""
    lesser = [it for it in small if any(it.concerns(*key) for key in entry.figures.code)]
    if cause := program.why_no_advice(entry.place[0]):
        reason = f"{cause}, so it gets no advice."
    elif lesser and lesser[0].estimated_gain_pct >= _WORTH_NAMING_PCT:
        reason = (
            f"Too small for a finding: {lesser[0].title} ({lesser[0].estimated_gain_pct:.1f}%)."
        )
    elif loop and loop.bound == "memory":
        reason = "Only moving fewer bytes would help."
    elif loop and loop.is_innermost and loop.is_scalar and (obstacle := vectors.obstacle(loop)):
        reason = f"It is scalar, and hard to vectorise: {obstacle}."
        reason += vectors.compilers_reason(loop) if loop.remarks else ""
    else:
        reason = _order_of_iterations(entry)
    return replace(verdict, text=f"{verdict.text} {reason}".strip())


def _order_of_iterations(entry: MeasuredRow) -> str:
    tie = entry.dependence
    return (
        f"Its iterations must keep their order: {safety.TIES[tie.kind]}."
        if tie and tie.is_seen
        else ""
    )
