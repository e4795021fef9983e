"""The findings and the roofline that stand under the tree."""

from dataclasses import asdict
from pathlib import PurePath

from profile_codelet.profiler.model.diagnosis import (
    SHOWN_FINDINGS,
    Finding,
    LoopAnalysis,
    Roofline,
)
from profile_codelet.profiler.model.profile import Run
from profile_codelet.reports.blocks import Block, Facts, Paragraph, Plot, PlotAxis, Series


def diagnosis_blocks(run: Run) -> list[Block]:
    diagnosis = run.diagnosis
    blocks: list[Block] = []
    if diagnosis.roofline:
        blocks.append(Paragraph(_roofline_sentence(diagnosis.roofline)))
    for rank, finding in enumerate(diagnosis.findings[:SHOWN_FINDINGS], 1):
        blocks.append(finding_facts(run, finding, f"Finding {rank}"))
    return blocks + [Paragraph(note, "quiet") for note in diagnosis.notes]


def diagnosis_data(run: Run) -> dict[str, object]:
    diagnosis, roofline = run.diagnosis, run.diagnosis.roofline
    findings = [finding_data(run, finding) for finding in diagnosis.findings]
    return {
        "findings": findings[:SHOWN_FINDINGS],
        "lesser_findings": findings[SHOWN_FINDINGS:],
        "loop_analyses": [analysis_data(run, analysis) for analysis in diagnosis.loops],
        "processor": diagnosis.processor and asdict(diagnosis.processor),
        "roofline": roofline and {**asdict(roofline), "ceiling_gflops": roofline.ceiling_gflops},
        "diagnosis_notes": list(diagnosis.notes),
    }


def finding_facts(run: Run, finding: Finding, label: str) -> Facts:
    gain = f"estimated gain {finding.estimated_gain_pct:.0f}% of elapsed time"
    facts = [
        (label, f"{finding.title}: {gain}"),
        ("Where", _place_name(run, finding)),
        ("Evidence", finding.evidence),
        ("Try", finding.advice),
        ("Caveat", finding.caveat),
    ]
    return Facts([(name, text) for name, text in facts if text])


def finding_data(run: Run, finding: Finding) -> dict[str, object]:
    return {**asdict(finding), **_place_data(run, finding.function, finding.loop)}


def analysis_data(run: Run, analysis: LoopAnalysis) -> dict[str, object]:
    cost = asdict(analysis.cost)
    return {
        **_place_data(run, analysis.function, analysis.loop),
        "elapsed_pct": analysis.elapsed_pct,
        "on_path_pct": analysis.on_path_pct,
        **cost.pop("mix"),
        **{
            f"estimated_{key}" if key.endswith("cycles") else key: value
            for key, value in cost.items()
        },
    }


def roofline_plot(roofline: Roofline) -> Plot:
    ridge = roofline.peak_gflops / roofline.bandwidth_gb_s
    left, right = min(ridge, roofline.flops_per_byte) / 4, max(ridge, roofline.flops_per_byte) * 4
    roof = [
        (left, left * roofline.bandwidth_gb_s),
        (ridge, roofline.peak_gflops),
        (right, roofline.peak_gflops),
    ]
    return Plot(
        "Roofline",
        PlotAxis("FLOP per byte", logarithmic=True),
        PlotAxis("GFLOP/s", logarithmic=True),
        [
            Series(f"{roofline.level} and FMA peak", "line", roof),
            Series("codelet", "points", [(roofline.flops_per_byte, roofline.gflops)]),
        ],
    )


def _roofline_sentence(roofline: Roofline) -> str:
    ceiling = "the FMA peak"
    if roofline.ceiling_gflops < roofline.peak_gflops:
        ceiling = f"{roofline.level} bandwidth ({roofline.bandwidth_gb_s:.0f} GB/s)"
    return (
        f"Roofline: {roofline.gflops:.1f} GFLOP/s executed is "
        f"{100 * roofline.gflops / roofline.ceiling_gflops:.0f}% of the "
        f"{roofline.ceiling_gflops:.1f} that {ceiling} allows at "
        f"{roofline.flops_per_byte:.1f} FLOP per byte of data."
    )


def _place_data(run: Run, index: int | None, loop_id: int | None) -> dict[str, object]:
    if index is None:
        return dict.fromkeys(("function", "module", "loop", "file", "line"))
    sampled = run.trace.code.functions[index]
    sources = (loop.source for loop in sampled.function.all_loops() if loop.id == loop_id)
    source = next(sources, None) or sampled.function
    return {
        "function": sampled.function.name,
        "module": run.trace.recording.modules[sampled.module].name,
        "loop": loop_id,
        "file": source.file,
        "line": source.line,
    }


def _place_name(run: Run, finding: Finding) -> str | None:
    if finding.function is None:
        return None
    place = _place_data(run, finding.function, finding.loop)
    name = f"{place['function']} - {place['module']}"
    if finding.loop is None:
        return name
    line = f" - {PurePath(str(place['file'])).name}:{place['line']}" if place["file"] else ""
    return f"Loop {finding.loop}{line} in {name}"
