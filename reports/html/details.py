"""What the page shows of a row once it is chosen."""

from collections.abc import Iterator

from profile_codelet.profiler.model.profile import Call, Profile, Row, RowRun
from profile_codelet.reports.blocks import Facts
from profile_codelet.reports.columns.figure import RowInRun, row_in_runs
from profile_codelet.reports.html.table import rounded
from profile_codelet.reports.sections.annotation import Annotation, Annotator
from profile_codelet.reports.sections.diagnosis import finding_facts, findings_of
from profile_codelet.reports.sections.loop_cost import cost_facts
from profile_codelet.reports.sections.row_verdict import (
    remark_facts,
    verdict_facts,
    why_no_analysis,
)
from profile_codelet.reports.sections.row_work import work_facts
from profile_codelet.reports.text import counted, printable
from profile_codelet.reports.view import row_title

MOST_INSTRUCTIONS = 1000
"""Of a longer listing, only the instructions with samples are kept."""


def details_data(profile: Profile) -> list[dict[str, object]]:
    annotators = [Annotator(run) for run in profile.runs]
    return [
        {
            "title": printable(row_title(row)),
            "facts": _items(Facts(list(_identity(row)))),
            "runs": [
                at.figures and _figures_data(at, annotator, at.figures)
                for at, annotator in zip(row_in_runs(profile, row), annotators, strict=True)
            ],
        }
        for row in profile.rows
    ]


def _identity(row: Row) -> Iterator[tuple[str, str]]:
    if row.full_name != row.function:
        yield "Function", row.full_name
    yield "Module", row.module
    if row.source:
        yield "Source", f"{row.source.file}:{row.source.line}"
    if row.compilation_options:
        yield "Compiled by", row.compilation_options


def _figures_data(at: RowInRun, annotator: Annotator, figures: RowRun) -> dict[str, object]:
    if not (figures.inclusive_pct or figures.with_calls_pct):
        return {"coverage": "no samples"}
    interval = (
        " (95%: {:.2f} to {:.2f})".format(*figures.interval_pct) if figures.interval_pct else ""
    )
    profile, run, work = at.profile, at.run, work_facts(at)
    diagnosis, annotation = run.diagnosis, annotator.annotate(figures)
    verdict, remarks = verdict_facts(at), remark_facts(at)
    analyses = [it for it in diagnosis.loops if (it.function, it.loop) in figures.code]
    return {
        "coverage": f"{figures.coverage_pct:.2f}%{interval}, {counted(figures.samples, 'sample')}",
        "work": work and _items(work),
        "verdict": verdict and _items(verdict),
        "findings": [
            _items(finding_facts(run, it, name)) for name, it in findings_of(run, figures)
        ],
        "remarks": remarks and _items(remarks),
        "whyNoAnalysis": None
        if analyses
        else why_no_analysis(at, bool(annotation.instructions), was_tried=False),
        "analyses": [_items(cost_facts(it, diagnosis.processor)) for it in analyses],
        "callers": _calls(profile, figures.callers),
        "callingLoops": _calls(profile, figures.calling_loops),
        "callees": _calls(profile, figures.callees),
        "threads": [(printable(key), round(s, 5)) for key, s in figures.thread_s.items()],
        "timeline": rounded(figures.timeline_s),
        **_listings(annotation),
    }


def _listings(annotation: Annotation) -> dict[str, object]:
    thinned = len(annotation.instructions) > MOST_INSTRUCTIONS
    return {
        "staleFiles": [printable(file) for file in annotation.stale_files],
        "thinned": thinned,
        "lines": [
            (
                printable(it.file),
                it.line,
                printable((it.text or "").expandtabs(4)),
                round(it.share_pct or 0, 2),
            )
            for it in annotation.lines
        ],
        "instructions": [
            (
                f"{it.address:x}",
                it.line,
                printable(it.text),
                round(it.share_pct, 2),
                ", ".join(it.marks),
            )
            for it in annotation.instructions
            if it.share_pct or not thinned
        ],
    }


def _calls(profile: Profile, calls: tuple[Call, ...]) -> list[tuple[int, str, float]]:
    return [(it.row, printable(row_title(profile.rows[it.row])), it.share_pct) for it in calls]


def _items(facts: Facts) -> list[tuple[str, str]]:
    return [(printable(label), printable(text)) for label, text in facts.items]
