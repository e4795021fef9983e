"""The table in Markdown: MAQAO's nine columns, and what they hide in tables of its own."""

from profile_codelet.profiler.model.profile import Profile, Row, RowRun
from profile_codelet.reports.blocks import Cell, Column, Table
from profile_codelet.reports.markdown.blocks import blocks_markdown, join_sections, title_markdown
from profile_codelet.reports.sections.comparison import changes_table, is_scaling, scaling_table
from profile_codelet.reports.sections.heading import heading_blocks, profile_title
from profile_codelet.reports.sections.notes import closing_blocks, hidden_blocks
from profile_codelet.reports.text import categories_text
from profile_codelet.reports.view import Outline, View, row_label

INDENT = "\N{NO-BREAK SPACE}" * 2
RUN_COLUMNS = (
    ("Coverage {} (%)", ".2f"),
    ("Max Time Over Threads {} (s)", ".2f"),
    ("Time w.r.t. Wall Time {} (s)", ".2f"),
    ("Nb Threads {}", ""),
    ("Deviation (coverage) {}", ".2f"),
    ("Categories {}", ""),
)


def profile_markdown(profile: Profile, view: View) -> str:
    outline = Outline(profile, view)
    extras = [
        scaling_table(outline) if is_scaling(profile) else changes_table(outline),
        _elapsed_table(outline) if outline.is_threaded else None,
        _calls_table(outline) if outline.has_calls else None,
    ]
    blocks = [
        *heading_blocks(profile),
        _main_table(outline),
        *hidden_blocks(outline),
        *filter(None, extras),
        *closing_blocks(outline),
    ]
    return join_sections([title_markdown(profile_title(profile)), *blocks_markdown(blocks)])


def _name(outline: Outline, row: Row) -> str:
    return INDENT * row.depth + outline.mark(row) + row_label(row)


def _main_table(outline: Outline) -> Table:
    columns = [
        Column("Name"),
        Column("Module"),
        *(
            Column(name.format(run.name), number_format)
            for run in outline.profile.runs
            for name, number_format in RUN_COLUMNS
        ),
        Column("Compilation Options"),
    ]
    rows = [
        [
            _name(outline, row),
            row.module,
            *(cell for figures in row.runs for cell in _run_cells(figures)),
            row.compilation_options,
        ]
        for row in outline.shown
    ]
    return Table(columns, rows)


def _run_cells(figures: RowRun | None) -> list[Cell]:
    if figures is None:
        return [None] * len(RUN_COLUMNS)
    return [
        figures.coverage_pct,
        figures.max_time_s,
        figures.wall_time_s,
        figures.threads,
        figures.deviation_pct,
        categories_text(figures.categories),
    ]


def _elapsed_table(outline: Outline) -> Table:
    columns = [Column("Row")]
    for run in outline.profile.runs:
        columns += [
            Column(f"Elapsed {run.name} (%)", ".2f"),
            Column(f"Imbalance {run.name}", ".2f"),
        ]
    rows = []
    for row in outline.shown:
        cells: list[Cell] = [INDENT * row.depth + row_label(row, with_module=False)]
        for figures in row.runs:
            cells += [figures.elapsed_pct, figures.imbalance] if figures else [None, None]
        rows.append(cells)
    return Table(columns, rows, "Elapsed time")


def _calls_table(outline: Outline) -> Table:
    runs = outline.profile.runs
    columns = [Column("Row"), *(Column(f"With calls {run.name} (%)", ".2f") for run in runs)]
    rows: list[list[Cell]] = []
    for row in outline.shown:
        shares = (figures.with_calls_pct if figures else None for figures in row.runs)
        rows.append([INDENT * row.depth + row_label(row, with_module=False), *shares])
        rows += [
            [f"{INDENT * (row.depth + 1)}→ {callee.name}", *shares_pct]
            for callee, shares_pct in outline.callees(row)
        ]
    return Table(columns, rows, "With calls")
