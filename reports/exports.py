"""JSON and CSV text, for programs to read."""

import math
from collections.abc import Mapping

import msgspec

from profile_codelet.profiler.model.text import without_stray_bytes
from profile_codelet.reports.document import Cell, Table
from profile_codelet.reports.text import printable

FORMULA_STARTS = ("=", "+", "-", "@")


def json_bytes(data: Mapping[str, object]) -> bytes:
    """Strict JSON: a number that is not finite becomes null."""
    try:
        encoded = msgspec.json.encode(data)
    except UnicodeEncodeError:
        encoded = msgspec.json.encode(without_stray_bytes(data))
    return msgspec.json.format(encoded, indent=1) + b"\n"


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
