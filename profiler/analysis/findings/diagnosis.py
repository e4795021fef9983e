"""Runs every rule on a profile, and ranks what they find."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from profile_codelet.profiler.analysis.cost.sampled_loops import LoopCosts
from profile_codelet.profiler.analysis.findings import (
    arithmetic,
    bandwidth,
    build,
    calls,
    chains,
    cython,
    faults,
    layouts,
    oversubscription,
    spills,
    stalls,
    strides,
    threads,
    trips,
    vectors,
)
from profile_codelet.profiler.analysis.findings.hot_loop import HotLoop
from profile_codelet.profiler.analysis.findings.hot_loops import hot_loops
from profile_codelet.profiler.analysis.findings.program import Program
from profile_codelet.profiler.analysis.findings.python.rules import python_findings
from profile_codelet.profiler.analysis.findings.ranking import ranked
from profile_codelet.profiler.analysis.findings.roofline import place_on_roofline
from profile_codelet.profiler.analysis.findings.verdicts import verdicts
from profile_codelet.profiler.model.diagnosis import (
    LEAST_ADVISED_SAMPLES,
    Diagnosis,
    Finding,
    Heat,
    LoopVerdict,
    Processor,
)
from profile_codelet.profiler.model.profile import Profile
from profile_codelet.profiler.system.cpu import describe_cpu

LoopRule = Callable[[HotLoop], Finding | None]
LOOP_RULES: tuple[LoopRule, ...] = (
    build.narrow_vectors,
    trips.few_trips,
    stalls.cache_misses,
    cython.python_objects,
)
INNERMOST_RULES: tuple[LoopRule, ...] = (
    layouts.hidden_layout,
    layouts.cython_checks,
    chains.reduction,
    chains.recurrence,
    arithmetic.divide,
    arithmetic.promotion,
    strides.stride,
    strides.gather,
    bandwidth.memory_bandwidth,
    stalls.pointer_chase,
    stalls.search,
    stalls.branches,
    spills.spills,
    vectors.scalar,
    vectors.across_outer_loop,
)
PROGRAM_RULES: tuple[Callable[[Program], Iterable[Finding]], ...] = (
    threads.waiting,
    oversubscription.too_many_threads,
    stalls.stalling_functions,
    calls.tiny_calls,
    calls.scalar_math,
    calls.allocation,
    calls.jit_compilation,
)
_OF_FRESH_PAGES = ("page_faults", "copies")
_LEAST_ACCOUNTED_S = 0.15
"""The kernel's time has no samples. It is accounted in ticks, of up to 10 ms."""


def diagnose(
    profile: Profile, costs: LoopCosts | None = None, processor: Processor | None = None
) -> Diagnosis:
    """Diagnose a profile's first run. A part that fails leaves a note, and never loses the run.

    `processor` is this machine's unless given: pass the stored one for a saved profile.
    """
    processor = processor or _this_processor()
    program = Program(profile, costs, processor)
    notes: list[str] = []
    heat: tuple[Heat, ...] = ()
    loops: list[HotLoop] = []
    findings: list[Finding] = []
    with _noting_failure(notes, "analysis of instructions"):
        heat = program.loop_costs.heat
        loops = hot_loops(program)
    with _noting_failure(notes, "search for findings"):
        if program.run.samples >= LEAST_ADVISED_SAMPLES:
            findings += loop_findings(loops)
            findings += (finding for rule in PROGRAM_RULES for finding in rule(program))
        if program.run.samples >= LEAST_ADVISED_SAMPLES or program.run.cpu_s >= _LEAST_ACCOUNTED_S:
            findings += python_findings(program)
            # A line's own finding on the kernel's time says the same, and says where.
            if not any(it.lines and it.kind in _OF_FRESH_PAGES for it in findings):
                findings += faults.page_faults(program)
    ranking = ranked(program, findings)
    judged: tuple[LoopVerdict, ...] = ()
    with _noting_failure(notes, "judging of loops"):
        judged = verdicts(program, loops, ranking)
        if program.run.samples >= LEAST_ADVISED_SAMPLES:
            notes += threads.waiting_notes(program, ranking.findings)
    if ranking.findings and (note := threads.idle_note(program)):
        notes.append(note)
    codelet, quota = program.run.trace.subject.codelet, program.run.trace.subject.cpu_quota
    ceilings, roofline = program.ceilings, None
    if codelet and ceilings:
        roofline = place_on_roofline(codelet, ceilings, processor.cores, quota)
    elif codelet and codelet.flops:
        notes.append("To place codelets on the roofline, run this once: profile-codelet probe")
    models = (loop.cost.mca.model for loop in loops if loop.cost.mca)
    return Diagnosis(
        findings=ranking.findings,
        loops=tuple(loop.analysis for loop in loops),
        heat=heat,
        processor=replace(processor, mca_model=next(models, processor.mca_model)),
        roofline=roofline,
        notes=tuple(notes),
        verdicts=judged,
        combined_gain_pct=ranking.combined_gain_pct if ranking.findings else None,
    )


def _this_processor() -> Processor:
    cpu = describe_cpu()
    return Processor(cpu.architecture, cpu.vector_bits, cpu.cores)


@contextlib.contextmanager
def _noting_failure(notes: list[str], part: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        notes.append(f"The {part} failed ({error!r}); the table is not affected.")


def loop_findings(loops: Iterable[HotLoop]) -> Iterator[Finding]:
    """However little they would gain."""
    for loop in loops:
        if not loop.program.can_be_changed(loop.analysis.function):
            continue
        # Nothing else is worth saying of code that the optimiser never saw.
        if finding := build.unoptimised(loop):
            yield finding
            continue
        rules = (*LOOP_RULES, *(INNERMOST_RULES if loop.is_innermost else ()))
        yield from _without_implied([it for rule in rules if (it := rule(loop))])


def _without_implied(found: list[Finding]) -> list[Finding]:
    """Advice to vectorise names its options. Across an outer loop, no branch or sum is left."""
    implied = set()
    if sum("-march=native" in it.advice for it in found) > 1:
        implied.add("narrow_vectors")
    kinds = {it.kind for it in found}
    if kinds & {"layout", "cython_checks"}:
        # Each of the three lists all the steps. The other kinds would mistake the cause.
        implied.update([it for it in ("reduction", "layout", "cython_checks") if it in kinds][1:])
        implied |= {"few_trips", "scalar", "branches", "narrow_vectors", "outer_loop"}
    if "outer_loop" in kinds - implied:
        implied |= {"branches", "reduction"}
    return [it for it in found if it.kind not in implied]
