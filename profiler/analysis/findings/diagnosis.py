"""Runs every rule on a profile, and ranks what they find."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from profile_codelet.profiler.analysis.cost.sampled_loops import LoopCosts
from profile_codelet.profiler.analysis.findings import (
    arithmetic,
    calls,
    memory,
    registers,
    threads,
    vectors,
)
from profile_codelet.profiler.analysis.findings.hot_loops import HotLoop, hot_loops
from profile_codelet.profiler.analysis.findings.program import Program
from profile_codelet.profiler.analysis.findings.roofline import place_on_roofline
from profile_codelet.profiler.model.diagnosis import Diagnosis, Finding, Heat, Processor
from profile_codelet.profiler.model.profile import Profile
from profile_codelet.profiler.system.cpu import describe_cpu

LOOP_RULES: tuple[Callable[[HotLoop], Finding | None], ...] = (
    arithmetic.reduction,
    arithmetic.divide,
    memory.stride,
    memory.gather,
    memory.pointer_chase,
    registers.spills,
    vectors.scalar,
    vectors.narrow_vectors,
)
PROGRAM_RULES: tuple[Callable[[Program], Iterable[Finding]], ...] = (
    threads.waiting,
    calls.tiny_calls,
    calls.scalar_math,
    calls.allocation,
    calls.jit_compilation,
)
LEAST_GAIN_PCT = 3.0
LEAST_SAMPLES = 30
"""With fewer, shares are too uncertain to give advice on."""
_ONE_CHANGE_MENDS_THE_MODULE = ("narrow_vectors", "unoptimised")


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
    if program.run.samples >= LEAST_SAMPLES:
        with _noting_failure(notes, "search for findings"):
            findings += _merged(program, _loop_findings(loops))
            findings += (finding for rule in PROGRAM_RULES for finding in rule(program))
            notes += filter(None, [threads.blas_note(program)])
    ranked = _ranked(findings, LEAST_GAIN_PCT * program.running_share)
    if ranked and (note := threads.idle_note(program)):
        notes.append(note)
    codelet, quota = program.run.trace.subject.codelet, program.run.trace.subject.cpu_quota
    ceilings, roofline = program.ceilings, None
    if codelet and ceilings:
        roofline = place_on_roofline(codelet, ceilings, processor.cores, quota)
    elif codelet and codelet.flops:
        notes.append("To place codelets on the roofline, run this once: profile-codelet probe")
    models = (loop.cost.mca.model for loop in loops if loop.cost.mca)
    return Diagnosis(
        findings=ranked,
        loops=tuple(loop.analysis for loop in loops),
        heat=heat,
        processor=replace(processor, mca_model=next(models, processor.mca_model)),
        roofline=roofline,
        notes=tuple(notes),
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


def _loop_findings(loops: Iterable[HotLoop]) -> Iterator[Finding]:
    for loop in loops:
        if not loop.can_be_changed:
            continue
        # Nothing else is worth saying of code that the optimiser never saw.
        if finding := registers.unoptimised(loop):
            yield finding
        else:
            yield from filter(None, (rule(loop) for rule in LOOP_RULES))


def _merged(program: Program, findings: Iterable[Finding]) -> list[Finding]:
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        key: object = finding
        if finding.kind in _ONE_CHANGE_MENDS_THE_MODULE and finding.function is not None:
            key = (finding.kind, program.code.functions[finding.function].module)
        groups.setdefault(key, []).append(finding)
    return [_sum_of(group) for group in groups.values()]


def _sum_of(group: list[Finding]) -> Finding:
    largest = max(group, key=lambda finding: finding.estimated_gain_pct)
    if len(group) == 1:
        return largest
    return replace(
        largest,
        evidence=f"{largest.evidence} The gain counts {len(group)} such loops of this module.",
        estimated_gain_pct=sum(finding.estimated_gain_pct for finding in group),
    )


def _ranked(findings: Iterable[Finding], least_gain_pct: float) -> tuple[Finding, ...]:
    # Spinning is worth knowing of even where it costs only CPU time.
    worthwhile = (
        finding
        for finding in findings
        if finding.estimated_gain_pct >= least_gain_pct or finding.kind in threads.SPIN_KINDS
    )
    return tuple(sorted(worthwhile, key=lambda finding: -finding.estimated_gain_pct))
