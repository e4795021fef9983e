"""Reads a table of a model's figures beside the hardware's."""

import unicodedata
from pathlib import Path

from profile_codelet.profiler.model.correlation import Observation
from profile_codelet.profiler.storage.table import LIMIT_BYTES, TextTable, has_columns
from profile_codelet.profiler.storage.table_layout import TextRow
from profile_codelet.profiler.storage.text import read_text_file

_REQUIRED = (("name", "app", "application"), ("hardware", "hw"), ("model", "sim"))
_ONLY_BUILD = "model"
# Keeps every sum and ratio within what a JSON number can hold.
_SMALLEST, _LARGEST = 1e-100, 1e100


def read_observations(path: Path) -> tuple[list[Observation], list[str]]:
    """The rows, and notes on what was assumed in reading them."""
    file = read_text_file(path, LIMIT_BYTES)
    table = TextTable(file.text, str(path), has_columns(*_REQUIRED))
    table.notes.extend(file.notes)
    name, hardware, model = (table.require(*aliases) for aliases in _REQUIRED)
    build, kernel = table.find("build"), table.find("kernel")
    if build is not None and not any(row.cells[build] for row in table.rows):
        build = None
    builds = [_ONLY_BUILD] * len(table.rows) if build is None else _labels(table, build, join=True)
    # Without kernels a name is expected once, so gemm_N and gemm_n are two apps.
    names = _labels(table, name, join=kernel is not None)
    observations = [
        Observation(
            build=row_build,
            name=row_name,
            hardware=_figure(table, row, hardware),
            model=_figure(table, row, model),
            kernel="" if kernel is None else row.cells[kernel],
        )
        for row, row_build, row_name in zip(table.rows, builds, names, strict=True)
    ]
    return observations, table.notes


def _labels(table: TextTable, column: int, join: bool) -> list[str]:
    """With `join`, labels that look like slips of one another take their first spelling."""
    first_spellings: dict[str, str] = {}
    slips: dict[str, str] = {}
    labels = []
    for row in table.rows:
        if not (label := row.cells[column]):
            raise table.error(row, column, "the cell is empty; fill it in on every row")
        key = unicodedata.normalize("NFKC", label).casefold().removesuffix(".")
        if (first := first_spellings.setdefault(key, label)) != label:
            relation = "was read as" if join else "was kept apart from"
            slips.setdefault(label, f"Line {row.line}: {label!r} {relation} {first!r}.")
        labels.append(first if join else label)
    table.notes.extend(slips.values())
    return labels


def _figure(table: TextTable, row: TextRow, column: int) -> float:
    value = table.number(row, column)
    if value < 0:
        raise table.error(row, column, f"{value:g} is negative; give counts, times or rates")
    if value and not _SMALLEST <= value <= _LARGEST:
        limits = f"{_SMALLEST:g} to {_LARGEST:g}"
        raise table.error(row, column, f"{value:g} is outside {limits}; use another unit")
    return value
