"""A table as CSV text."""

import csv
import io
import math

from profile_codelet.reports.blocks import Cell, Table
from profile_codelet.reports.text import printable

FORMULA_STARTS = ("=", "+", "-", "@")


def csv_text(table: Table) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_inert, table.names))
    writer.writerows(map(_inert, row) for row in table.rows)
    return text.getvalue()


def _inert(cell: Cell) -> Cell:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(cell, float) and not math.isfinite(cell):
        return None
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text
