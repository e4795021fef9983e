"""Profiles whose findings, verdicts and places are given by the test."""

from dataclasses import replace

from profile_codelet.profiler.analysis.rows import single_profile
from profile_codelet.profiler.analysis.summary import with_summaries
from profile_codelet.profiler.model.code import Instruction
from profile_codelet.profiler.model.diagnosis import Diagnosis, Finding, LoopVerdict, Processor
from profile_codelet.profiler.model.remarks import Remark
from tests.support.traces import TraceBuilder, loop
from tests.support.work_profiles import CEILINGS, body, counted_work, with_figures

SENTENCE = "A sentence of the length that real findings have, with a figure or two, such as 42%."
KERNEL_SECONDS = [10, 9, 8, 7, 6, 5.5, *[1.5] * 30, *[0.95] * 10]
"""They add up to 100, so each is its kernel's share."""


def finding(name, function, loop_id, gain_pct=10.0, **fields):
    texts = [f"{part} of {name}. {SENTENCE}" for part in ("Evidence", "Advice", "Caveat", "Risk")]
    evidence, advice, caveat, check = texts
    return Finding(
        "scalar", function, loop_id, name, evidence, advice, gain_pct, caveat, check, **fields
    )


def with_diagnosis(profile, **fields):
    diagnosis = Diagnosis(processor=Processor("x86_64", 256, 4), **fields)
    runs = (*profile.runs[:-1], replace(profile.runs[-1], diagnosis=diagnosis))
    return with_summaries(replace(profile, runs=runs))


def with_row_fields(profile, by_name):
    rows = (replace(row, **by_name.get(row.name, {})) for row in profile.rows)
    return replace(profile, rows=tuple(rows))


def kernels_trace(seconds=KERNEL_SECONDS):
    """Kernel `i` has the loop `2i` around the loop `2i + 1`, which takes all of its time."""
    builder = TraceBuilder(wall_s=sum(seconds))
    for index, spent in enumerate(seconds):
        name, line = f"hydro_module::kernel_{index}", 10 * index + 1
        builder.function(name, loop(2 * index, line, line + 8, loop(2 * index + 1, line + 1)))
        builder.spend(spent, (name, 2 * index + 1))
    return builder.build(ceilings=CEILINGS)


def kernels_profile(seconds=KERNEL_SECONDS, findings=5):
    """The first kernels have a finding each, and the others are near their bounds."""
    work = {
        f"Loop {2 * index + 1}": {"work": counted_work(spent, 1e9, 2, 8, body=body())}
        for index, spent in enumerate(seconds)
    }
    verdicts = (
        LoopVerdict(i, 2 * i + 1, "finding", "not vectorised", "It is scalar.", i)
        if i < findings
        else LoopVerdict(i, 2 * i + 1, "near_bound", f"{50 + i}% of memory", f"Kernel {i} streams.")
        for i in range(len(seconds))
    )
    return with_diagnosis(
        with_figures(single_profile(kernels_trace(seconds)), work),
        findings=tuple(finding(f"Cause {i}", i, 2 * i + 1, 9.0 - i) for i in range(findings)),
        verdicts=tuple(verdicts),
        combined_gain_pct=31.0 if findings else None,
    )


def split_loop_profile(text="axpy"):
    """Loop 1 is the vector body of an inlined loop, 3 its remainder, and 2 is irreducible.

    `text` stands wherever a user's or a compiler's words can.
    """
    parts = [
        replace(loop(number, 5, 6, inlined_from=text), part=part, part_of=1)
        for number, part in ((1, "vector body"), (3, "remainder"))
    ]
    parts[0] = replace(parts[0], ranges=((0x1000, 0x1002),))
    tangle = replace(loop(2, 20, 25), irreducible=True, ranges=((0x1002, 0x1003),))
    builder = TraceBuilder().function("solve", loop(0, 10, 30, parts[0], tangle, parts[1]))
    builder.source("\n" * 4 + "for (i = 0; i < n; i++)\n  y[i] += a * x[i];")
    builder.spend(0.6, ("solve", 1)).spend(0.3, ("solve", 2)).spend(0.1, ("solve", 3))
    listing = [("vfmadd231pd", 6), ("jne", 5), ("jmp", 20)]
    builder.functions["solve"] = replace(
        builder.functions["solve"],
        listing=tuple(
            Instruction(0x1000 + i, b"\x90", it, "/src/k.c", line)
            for i, (it, line) in enumerate(listing)
        ),
        remarks=(
            Remark(1, True, f"loop vectorized in {text}"),
            Remark(2, False, "control flow in loop", "control_flow", "/src/k.c", 22),
        ),
    )
    fields = {
        "Loop 1": {"part": "vector body", "part_of": 1},
        "Loop 2": {"irreducible": True},
        "Loop 3": {"part": "remainder", "part_of": 1},
    }
    return with_diagnosis(
        with_row_fields(single_profile(builder.build()), fields),
        findings=(finding(text, 0, 1, loops=((0, 1), (0, 3), (0, 2), (0, 0))),),
        verdicts=(
            LoopVerdict(0, 1, "finding", text, f"It could be wider: {text}", 0),
            LoopVerdict(0, 2, "unknown", "could not tell", f"It has two entries: {text}"),
        ),
        combined_gain_pct=10.0,
    )
