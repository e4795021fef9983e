"""The rows of a profile, flat."""

from profile_codelet.profiler.model.profile import Profile, Row
from profile_codelet.reports.blocks import Cell, Column, Table
from profile_codelet.reports.json.profile import _identity, _scalars
from profile_codelet.reports.text import categories_text


def flat_rows(profile: Profile) -> list[dict[str, Cell]]:
    """With several runs, the names of the figures end in `_run_0`, `_run_1` and so on."""
    suffixes = [f"_{run.name}" if len(profile.runs) > 1 else "" for run in profile.runs]
    rows = []
    for row in profile.rows:
        flat = _identity(row)
        for run, suffix in enumerate(suffixes):
            flat.update((name + suffix, cell) for name, cell in _flat_figures(row, run).items())
        rows.append(flat)
    return rows


def flat_table(profile: Profile) -> Table:
    rows = flat_rows(profile)
    names = list(rows[0]) if rows else ["id", "parent", "kind", "name"]
    return Table([Column(name) for name in names], [list(row.values()) for row in rows])


def _flat_figures(row: Row, run: int) -> dict[str, Cell]:
    figures = row.runs[run]
    flat = _scalars(figures)
    flat["categories"] = categories_text(figures.categories if figures else None) or None
    if run:
        change = row.changes[run] if row.changes else None
        flat["verdict"] = change.verdict if change else None
        flat["change_pct"] = change.change_pct if change else None
    return flat
