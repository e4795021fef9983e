"""Reads a table of a model's figures beside the hardware's."""

from pathlib import Path

from profile_codelet.profiler.model.correlation import Observation
from profile_codelet.profiler.storage.table import Row, TextTable, read_table

_REQUIRED = (("name", "app", "application"), ("hardware", "hw"), ("model", "sim"))
_ONLY_BUILD = "model"
# Keeps every sum and ratio within what a JSON number can hold.
_SMALLEST, _LARGEST = 1e-100, 1e100


def read_observations(path: Path) -> tuple[list[Observation], list[str]]:
    """The rows, and notes on what was assumed in reading them."""
    table = read_table(path, _REQUIRED)
    name, hardware, model = (table.require(*names) for names in _REQUIRED)
    build, kernel = table.find("build"), table.find("kernel")
    if build is not None and not any(row.cells[build] for row in table.rows):
        build = None
    observations = [
        Observation(
            build=_ONLY_BUILD if build is None else _label(table, row, build),
            name=_label(table, row, name),
            hardware=_figure(table, row, hardware),
            model=_figure(table, row, model),
            kernel="" if kernel is None else row.cells[kernel],
        )
        for row in table.rows
    ]
    return observations, table.notes


def _label(table: TextTable, row: Row, column: int) -> str:
    if not row.cells[column]:
        raise table.error(row, column, "the cell is empty; fill it in on every row")
    return row.cells[column]


def _figure(table: TextTable, row: Row, column: int) -> float:
    value = table.number(row, column)
    if value < 0:
        raise table.error(row, column, f"{value:g} is negative; give counts, times or rates")
    if value and not _SMALLEST <= value <= _LARGEST:
        limits = f"{_SMALLEST:g} to {_LARGEST:g}"
        raise table.error(row, column, f"{value:g} is outside {limits}; use another unit")
    return value
