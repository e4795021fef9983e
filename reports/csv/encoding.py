"""A table as CSV text."""

import math

from profile_codelet.reports.blocks import Cell, Table
from profile_codelet.reports.text import printable

FORMULA_STARTS = ("=", "+", "-", "@")


def csv_text(table: Table) -> str:
    import pandas

    names = [_inert(column.name) for column in table.columns]
    rows = [[_inert(cell) for cell in row] for row in table.rows]
    # As objects, so that whole numbers beside an empty cell don't turn into floats.
    return pandas.DataFrame(rows, columns=names, dtype=object).to_csv(index=False)


def _inert(cell: Cell) -> Cell:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(cell, float) and not math.isfinite(cell):
        return None
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text
