"""What `annotate` prints and exports."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import groupby
from pathlib import PurePosixPath
from textwrap import dedent

from profile_codelet.profiler.model.nest import nest_of
from profile_codelet.profiler.model.profile import Profile, Row, RowRun, Run
from profile_codelet.reports.blocks import Block, Cell, Document, Paragraph, Table, Verbatim
from profile_codelet.reports.columns.figure import RowInRun
from profile_codelet.reports.columns.registry import row_fields
from profile_codelet.reports.columns.selection import flat_figures
from profile_codelet.reports.columns.verdict import VERDICT_FIGURES
from profile_codelet.reports.columns.work import WORK_FIGURES
from profile_codelet.reports.csv.profile import flat_cell
from profile_codelet.reports.documents.python_listing import PythonListing
from profile_codelet.reports.json.profile import figures_data
from profile_codelet.reports.places import notes_text
from profile_codelet.reports.sections.annotation import Annotation, Annotator
from profile_codelet.reports.sections.diagnosis import (
    analysis_data,
    finding_data,
    finding_facts,
    findings_of,
)
from profile_codelet.reports.sections.loop_cost import cost_facts
from profile_codelet.reports.sections.row_verdict import (
    analysis_of,
    remark_facts,
    verdict_facts,
    why_no_analysis,
)
from profile_codelet.reports.sections.row_work import work_facts
from profile_codelet.reports.text import BAR_CELLS, counted
from profile_codelet.reports.view import row_label

_SKID_NOTE = (
    "A sample lands just after the instruction that held it up, so each is charged to the one "
    "before. An instruction that waits for a load may be charged in the load's place."
)
_RECORD_COLUMNS = ("module", "function", "loop", "kind", "address", "file", "line", "share_pct")


def annotation_document(
    profile: Profile,
    run: Run,
    rows: Sequence[tuple[Row, RowRun]],
    python_files: Sequence[str] = (),
) -> Document:
    """`run` is the profile's first, with the analyses of these rows. Files alone come whole."""
    profile = replace(profile, runs=(run, *profile.runs[1:]))
    listings = [PythonListing(profile, file, is_whole=not rows) for file in python_files]
    blocks: list[Block] = [block for it in listings for block in it.blocks()]
    data, records = [], []
    annotator, exporter = Annotator(run), Annotator(run, for_export=True)
    exported = (*WORK_FIGURES, *VERDICT_FIGURES)
    in_json = [it for it in exported if it.json]
    in_csv = [it for it in flat_figures(profile, exported) if it.csv and it.has_column_in(0)]
    for row, figures in rows:
        annotation, at = annotator.annotate(figures), RowInRun(profile, row, 0, figures, None)
        blocks += filter(None, _blocks(at, figures, annotation))
        data.append(_data(at, figures, exporter.annotate(figures)) | figures_data(in_json, at))
        work_cells = [flat_cell(figure, at) for figure in in_csv]
        records += [record + work_cells for record in _records(row, annotation)]
    no_work: list[Cell] = [None] * len(in_csv)
    records += [record + no_work for it in listings for record in it.records()]
    return Document(
        run.trace.subject.title,
        [*blocks, *[Paragraph(_SKID_NOTE, "quiet")] * bool(rows)],
        {"schema": 1, "rows": data, "python_files": [it.data() for it in listings]},
        Table((*_RECORD_COLUMNS, "text", *(figure.name for figure in in_csv)), records),
    )


def _blocks(at: RowInRun, figures: RowRun, annotation: Annotation) -> Iterator[Block | None]:
    """The answer first, then the source, then the evidence down to the instructions."""
    row, run = at.row, at.run
    name = f"{row_label(row)} in {row.function}{notes_text(row)}" if row.depth else row.name
    samples = counted(figures.samples, "sample")
    if figures.inclusive_pct > figures.coverage_pct:
        samples += " outside its inner loops"
    yield Paragraph(f"{name}: {figures.inclusive_pct:.2f}% of the CPU time, {samples}", "good")
    yield verdict_facts(at)
    for label, finding in findings_of(run, figures):
        yield finding_facts(run, finding, label)
    yield from _source_blocks(annotation, row.module, run.warnings)
    yield remark_facts(at)
    yield work_facts(at)
    if analysis := analysis_of(at):
        yield cost_facts(analysis, run.diagnosis.processor)
        if len(nest_of(at.profile, row)) > 1:
            yield Paragraph("These figures leave out the loops inside it.", "quiet")
    elif annotation.instructions and (reason := why_no_analysis(at, True, was_tried=True)):
        yield Paragraph(reason, "quiet")
    if annotation.instructions:
        yield Verbatim("\n".join(_instruction_listing(annotation)))
    else:
        why = "its code is not known" if row.address is None else "only the hottest code's are kept"
        yield Paragraph(f"The profile has no instructions of it: {why}.", "quiet")


def _source_blocks(annotation: Annotation, module: str, warnings: Iterable[str]) -> Iterator[Block]:
    for file in annotation.stale_files:
        yield Paragraph(f"{file} seems edited after the build: lines may not match.", "warning")
    if annotation.lines:
        yield Verbatim("\n".join(_source_listing(annotation)))
    elif annotation.instructions:
        why = (it for it in warnings if it.startswith(f"{module} ") or f"/{module} " in it)
        yield Paragraph(" ".join(["This code has no source lines.", *why]), "quiet")


def _share(share_pct: float | None) -> str:
    if not share_pct:
        return " " * (7 + BAR_CELLS)
    return f"{share_pct:5.1f}% {'█' * round(share_pct / 100 * BAR_CELLS):<{BAR_CELLS}}"


def _source_listing(annotation: Annotation) -> Iterator[str]:
    for file, group in groupby(annotation.lines, key=lambda line: line.file):
        lines = list(group)
        known = any(line.text is not None for line in lines)
        yield file if known else f"{file} (the profile does not hold its text; try --source-path)"
        texts = dedent("\n".join((line.text or "").expandtabs() for line in lines)).split("\n")
        previous = lines[0].line
        for line, text in zip(lines, texts, strict=False):
            if line.line > previous + 1:
                yield f"{_share(None)} {'...':>5}"
            yield f"{_share(line.share_pct)} {line.line:5}  {text}".rstrip()
            previous = line.line


def _instruction_listing(annotation: Annotation) -> Iterator[str]:
    main_file = annotation.lines[0].file if annotation.lines else None
    places = [
        f"{'' if entry.file == main_file else PurePosixPath(entry.file).name + ':'}{entry.line}"
        if entry.file and entry.line
        else ""
        for entry in annotation.instructions
    ]
    width = max(5, *map(len, places))
    for entry, place in zip(annotation.instructions, places, strict=True):
        marks = f"  ; {', '.join(entry.marks)}" if entry.marks else ""
        yield f"{_share(entry.share_pct)} {place:>{width}}  {entry.address:x}  {entry.text}{marks}"


def _data(at: RowInRun, figures: RowRun, annotation: Annotation) -> dict[str, object]:
    row, run, analysis = at.row, at.run, analysis_of(at)
    fields = row_fields(row)
    return {
        "id": row.id,
        "kind": row.kind,
        "name": row.name,
        "loop": row.loop_id,
        "function": row.function,
        "module": row.module,
        **{name: fields[name] for name in ("inlined_from", "irreducible", "part", "part_of")},
        "samples": figures.samples,
        "coverage_pct": figures.coverage_pct,
        "inclusive_pct": figures.inclusive_pct,
        **asdict(annotation),
        "analysis": analysis and analysis_data(run, analysis),
        "findings": [finding_data(run, finding) for _, finding in findings_of(run, figures)],
    }


def _records(row: Row, annotation: Annotation) -> list[list[Cell]]:
    owner: list[Cell] = [row.module, row.function, row.loop_id]
    lines: list[list[Cell]] = [
        [*owner, "line", None, line.file, line.line, line.share_pct, line.text]
        for line in annotation.lines
    ]
    return lines + [
        [*owner, "instruction", hex(one.address), one.file, one.line, one.share_pct, one.text]
        for one in annotation.instructions
    ]
