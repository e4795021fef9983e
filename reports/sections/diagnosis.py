"""The findings and the roofline that stand under the tree."""

from dataclasses import asdict
from pathlib import PurePath
from typing import NamedTuple

from profile_codelet.profiler.model.diagnosis import (
    SHOWN_FINDINGS,
    Finding,
    LoopAnalysis,
    Roofline,
)
from profile_codelet.profiler.model.profile import RowRun, Run
from profile_codelet.profiler.model.python import PythonPlace
from profile_codelet.reports.blocks import Block, Facts, Paragraph, Plot, PlotAxis, Series
from profile_codelet.reports.places import unqualified
from profile_codelet.reports.text import counted

MOST_NAMED_LOOPS = 3


class CodePlace(NamedTuple):
    """A function or one of its loops, as the exports give it."""

    function: str
    module: str
    loop: int | None
    file: str | None
    line: int | None
    inlined_from: str | None


def finding_blocks(run: Run, in_full: int | None = None, named: int = 0) -> list[Block]:
    """By default all in full. Of the first `named`, the others get a line, and so no advice."""
    ranked = [(f"Finding {rank}", it) for rank, it in enumerate(run.diagnosis.findings, 1)]
    blocks: list[Block] = [finding_facts(run, it, label) for label, it in ranked[:in_full]]
    headlines = [(label, finding_headline(run, it)) for label, it in ranked[len(blocks) : named]]
    return blocks + [Facts(headlines)] * bool(headlines)


def diagnosis_notes(run: Run) -> list[Block]:
    roofline = run.diagnosis.roofline
    blocks: list[Block] = [Paragraph(_roofline_sentence(roofline))] if roofline else []
    return blocks + [Paragraph(note, "quiet") for note in run.diagnosis.notes]


def findings_of(run: Run, figures: RowRun) -> list[tuple[str, Finding]]:
    """Those that concern a row, each with its label."""
    return [
        (f"Finding {rank}", finding)
        for rank, finding in enumerate(run.diagnosis.findings, 1)
        if any(finding.concerns(*key) for key in figures.code)
    ]


def diagnosis_data(run: Run) -> dict[str, object]:
    diagnosis, roofline = run.diagnosis, run.diagnosis.roofline
    findings = [finding_data(run, finding) for finding in diagnosis.findings]
    return {
        "findings": findings[:SHOWN_FINDINGS],
        "lesser_findings": findings[SHOWN_FINDINGS:],
        "combined_gain_pct": diagnosis.combined_gain_pct,
        "verdicts": [
            {**asdict(it), **_place_data(run, it.function, it.loop)} for it in diagnosis.verdicts
        ],
        "loop_analyses": [analysis_data(run, analysis) for analysis in diagnosis.loops],
        "processor": diagnosis.processor and asdict(diagnosis.processor),
        "roofline": roofline and {**asdict(roofline), "ceiling_gflops": roofline.ceiling_gflops},
        "diagnosis_notes": list(diagnosis.notes),
    }


def finding_facts(run: Run, finding: Finding, label: str) -> Facts:
    gain = f"estimated gain {finding.estimated_gain_pct:.0f}% of elapsed time"
    facts = [
        (label, f"{finding.title}: {gain}"),
        ("Where", _where(run, finding)),
        ("Evidence", finding.evidence),
        ("Try", finding.advice),
        ("Check", finding.check),
        ("Caveat", finding.caveat),
    ]
    return Facts([(name, text) for name, text in facts if text])


def finding_headline(run: Run, finding: Finding) -> str:
    text = f"{finding.title}: gain {finding.estimated_gain_pct:.0f}%"
    if finding.lines:
        more = f" and {counted(len(finding.lines) - 1, 'more line')}" * (len(finding.lines) > 1)
        return f"{text}, at {_line_name(finding.lines[0])}{more}"
    places = _places(run, finding)
    if len(places) > 1:
        return f"{text}, in {counted(len(places), 'loop')}"
    return f"{text}, in {_short_name(places[0])}" if places else text


def finding_data(run: Run, finding: Finding) -> dict[str, object]:
    lines = [{"function": it.function, "file": it.file, "line": it.line} for it in finding.lines]
    return {
        **asdict(finding),
        **_place_data(run, finding.function, finding.loop),
        **(lines[0] if lines and finding.function is None else {}),
        "lines": lines,
        "loops": [_place_data(run, *key) for key in finding.loops],
    }


def analysis_data(run: Run, analysis: LoopAnalysis) -> dict[str, object]:
    cost = asdict(analysis.cost)
    return {
        **_place_data(run, analysis.function, analysis.loop),
        "elapsed_pct": analysis.elapsed_pct,
        "on_path_pct": analysis.on_path_pct,
        "cold": analysis.cold,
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


def _place(run: Run, index: int, loop_id: int | None) -> CodePlace:
    sampled = run.trace.code.functions[index]
    function, module = sampled.function, run.trace.recording.modules[sampled.module].name
    source = next((loop.source for loop in function.all_loops() if loop.id == loop_id), None)
    if source is None:
        return CodePlace(function.name, module, loop_id, function.file, function.line, None)
    return CodePlace(function.name, module, loop_id, source.file, source.line, source.inlined_from)


def _place_data(run: Run, index: int | None, loop_id: int | None) -> dict[str, object]:
    if index is None:
        return dict.fromkeys(CodePlace._fields)
    return _place(run, index, loop_id)._asdict()


def _places(run: Run, finding: Finding) -> list[CodePlace]:
    own = [] if finding.function is None else [(finding.function, finding.loop)]
    return [_place(run, *key) for key in dict.fromkeys([*own, *finding.loops])]


def _where(run: Run, finding: Finding) -> str | None:
    """Of many places: the first with its function, the next few, and a count of the rest."""
    places = _places(run, finding)
    if finding.lines and not places:
        names = [_line_name(it) for it in finding.lines[:MOST_NAMED_LOOPS]]
        names[0] += f" in {finding.lines[0].function}"
        rest = len(finding.lines) - len(names)
        return "; ".join(names + [f"and {counted(rest, 'more line')}"] * bool(rest))
    if not places:
        return None
    first, *others = places
    text = unqualified(first.function) if others else f"{first.function} - {first.module}"
    if first.inlined_from not in (None, first.function):
        text = f"{first.inlined_from}, inlined into {text}"
    if first.loop is not None:
        text = f"{_short_name(first)} in {text}"
    names = [text, *map(_short_name, others[: MOST_NAMED_LOOPS - 1])]
    if rest := len(places) - len(names):
        names.append(f"and {counted(rest, 'more loop')}")
    return "; ".join(names)


def _line_name(line: PythonPlace) -> str:
    return f"{PurePath(line.file).name}:{line.line}"


def _short_name(place: CodePlace) -> str:
    if place.loop is None:
        return place.function
    line = f" - {PurePath(place.file).name}:{place.line}" if place.file else ""
    return f"Loop {place.loop}{line}"
