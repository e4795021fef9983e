"""The table in Markdown: MAQAO's nine columns, and what they hide in tables of its own."""

from profile_codelet.profiler.model.profile import Profile
from profile_codelet.reports.blocks import Table
from profile_codelet.reports.columns.figure import (
    MAIN_TABLE,
    InMarkdown,
    RowFigure,
    RowInRun,
    row_in_runs,
)
from profile_codelet.reports.columns.selection import shown_figures
from profile_codelet.reports.markdown.blocks import page_markdown
from profile_codelet.reports.markdown.leading import leading_loops_blocks, leading_python_blocks
from profile_codelet.reports.places import inlined_from, shape_notes
from profile_codelet.reports.sections.comparison import difference_blocks
from profile_codelet.reports.sections.diagnosis import finding_blocks
from profile_codelet.reports.sections.heading import heading_blocks, profile_title
from profile_codelet.reports.sections.hidden_costs import hidden_cost_blocks
from profile_codelet.reports.sections.notes import closing_blocks, hidden_blocks
from profile_codelet.reports.sections.python import lines_table, package_blocks
from profile_codelet.reports.sections.work_table import work_blocks
from profile_codelet.reports.view import Outline, View, row_label

INDENT = "\N{NO-BREAK SPACE}" * 2

FigureColumn = tuple[RowFigure, InMarkdown, int]
"""A figure, its look and the index of its run."""


def profile_markdown(profile: Profile, view: View) -> str:
    outline = Outline(profile, view)
    tables = _columns_by_table(outline)
    blocks = [
        *heading_blocks(profile),
        *leading_python_blocks(outline),
        *leading_loops_blocks(outline),
        _main_table(outline, tables.pop(MAIN_TABLE, [])),
        *hidden_blocks(outline),
        *filter(None, [_origins_table(outline)]),
        *difference_blocks(outline),
        *filter(None, [lines_table(profile, view)]),
        *(block for run in profile.runs[-1:] for block in package_blocks(run, view)),
        *work_blocks(outline),
        *hidden_cost_blocks(profile),
        *(_further_table(outline, title, columns) for title, columns in tables.items()),
        *closing_blocks(outline, finding_blocks(profile.runs[-1]) if profile.runs else ()),
    ]
    return page_markdown(profile_title(profile), blocks)


def _columns_by_table(outline: Outline) -> dict[str, list[FigureColumn]]:
    tables: dict[str, list[FigureColumn]] = {}
    figures = shown_figures(outline)
    for run in range(len(outline.profile.runs)):
        for figure in figures:
            if (look := figure.markdown) and figure.has_column_in(run):
                tables.setdefault(look.table, []).append((figure, look, run))
    return tables


def _main_table(outline: Outline, columns: list[FigureColumn]) -> Table:
    names = ["Name", "Module", *_titles(outline.profile, columns), "Compilation Options"]
    rows = [
        [
            INDENT * row.depth + outline.mark(row) + row_label(row),
            row.module,
            *_cells(columns, row_in_runs(outline.profile, row)),
            row.compilation_options,
        ]
        for row in outline.shown
    ]
    return Table(names, rows)


def _origins_table(outline: Outline) -> Table | None:
    """What the Name cell has no place for, since scripts parse it."""
    rows = [
        [
            row_label(row, with_module=False),
            row.function,
            inlined_from(row),
            ", ".join(shape_notes(row)),
        ]
        for row in outline.shown
        if inlined_from(row) or shape_notes(row)
    ]
    names = ["Loop", "Function", "Inlined from", "Form"]
    return Table(names, rows, "Inlined, split and irreducible loops") if rows else None


def _further_table(outline: Outline, title: str, columns: list[FigureColumn]) -> Table:
    profile = outline.profile
    lists_callees = any(look.lists_callees for _, look, _ in columns)
    rows = []
    for row in outline.shown:
        name = INDENT * row.depth + row_label(row, with_module=False)
        rows.append([name, *_cells(columns, row_in_runs(profile, row))])
        for callee, call_pct in outline.callees(row) if lists_callees else ():
            name = f"{INDENT * (row.depth + 1)}→ {callee.name}"
            rows.append([name, *_cells(columns, row_in_runs(profile, callee, call_pct))])
    return Table(["Row", *_titles(profile, columns)], rows, title)


def _titles(profile: Profile, columns: list[FigureColumn]) -> list[str]:
    return [
        f"{look.title or figure.title} {profile.runs[run].name}"
        + (f" ({figure.unit})" if figure.unit else "")
        for figure, look, run in columns
    ]


def _cells(columns: list[FigureColumn], runs: list[RowInRun]) -> list[str]:
    return [figure.show(figure.value(runs[run]), look.text) for figure, look, run in columns]
