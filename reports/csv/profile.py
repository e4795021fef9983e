"""The rows of a profile, flat."""

from profile_codelet.profiler.model.profile import Profile
from profile_codelet.reports.blocks import Cell, Table
from profile_codelet.reports.columns.figure import RowFigure, RowInRun, row_in_runs
from profile_codelet.reports.columns.registry import row_fields
from profile_codelet.reports.columns.selection import flat_figures


def flat_table(profile: Profile) -> Table:
    """With several runs, the names of the figures end in `_run_0`, `_run_1` and so on."""
    if not profile.rows:
        return Table(["id", "parent", "kind", "name"], [])
    figures = [figure for figure in flat_figures(profile) if figure.csv]
    columns = [
        (f"{figure.name}_{run.name}" if len(profile.runs) > 1 else figure.name, figure, index)
        for index, run in enumerate(profile.runs)
        for figure in figures
        if figure.has_column_in(index)
    ]
    names = [*row_fields(profile.rows[0]), *(name for name, _, _ in columns)]
    rows = []
    for row in profile.rows:
        runs = row_in_runs(profile, row)
        rows.append([*row_fields(row).values(), *(flat_cell(it, runs[i]) for _, it, i in columns)])
    return Table(names, rows)


def flat_cell(figure: RowFigure, at: RowInRun) -> Cell:
    value = figure.value(at)
    return figure.csv(value) if callable(figure.csv) and value is not None else value
