"""Tells which columns of a table hold choices and which hold measurements.

Names and values decide, so that the order of the columns does not. What they leave open is
guessed, and the guess is reported.
"""

import itertools
import re
import shlex
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from profile_codelet.profiler.model.tuning import PROCESS_METRICS, parse_value, uid_of
from profile_codelet.profiler.storage.numerals import is_number
from profile_codelet.profiler.storage.table import TextTable

_MEASURED_WORD = re.compile(
    r"seconds?|secs?|[mnu]s|(run)?time|latency|cycles|memory|rss|energy|power|error|loss|"
    r"accuracy|score|speedup|throughput|bandwidth|fps|[gmt]?flops"
)
# These speak for a measurement only above fractions, and not as the start of max_depth.
_SUMMARY_WORD = re.compile(r"min|max|mean|avg|average|median|std(dev)?|rmse?")
_SYMBOL = re.compile(r"([a-z]|lr|dt|alpha|beta|gamma|eta|lambda|mu|sigma|eps(ilon)?)_?\d*")
_MOST_SPLITS_TRIED = 20_000


@dataclass(frozen=True)
class Split:
    """`unclear` are the columns, of either role, whose role was guessed."""

    metrics: Collection[int]
    unclear: Collection[int] = ()


@dataclass(frozen=True)
class ExportColumns:
    """Where a table has the columns of our own export."""

    uid: int | None
    pareto: int
    status: int


def split_columns(
    table: TextTable,
    columns: Sequence[int],
    objectives: Collection[int],
    export: ExportColumns | None,
) -> Split:
    """For `columns` of which the user has named none but the `objectives`."""
    inferred = _by_names_and_values(table, columns, objectives)
    if export is None:
        return inferred
    # One number will do, so that a measurement's bad cells are reported even among few rows.
    numeric = [c for c in columns if any(is_number(row.cells[c]) for row in table.rows)]
    numeric.sort(key=table.columns.__getitem__)
    if (proven := _by_uid(table, columns, numeric, export.uid)) is not None:
        return Split({*proven, *objectives})
    if (placed := _by_place(columns, numeric, export)) is None:
        return inferred
    placed.update(objectives)
    return Split(placed, placed.symmetric_difference(inferred.metrics))


def numeric_among(table: TextTable, columns: Iterable[int]) -> list[int]:
    """A few bad cells must not turn a measurement into a choice: they are to be reported."""

    def is_numeric(column: int) -> bool:
        cells = [row.cells[column] for row in table.rows if not table.is_blank(row, column)]
        return 2 * sum(map(is_number, cells)) > len(cells)

    return list(filter(is_numeric, columns))


def unclear_note(table: TextTable, split: Split) -> str:
    guesses = sorted(
        f"{table.columns[c]} (taken as a {'measurement' if c in split.metrics else 'choice'})"
        for c in split.unclear
    )
    options = " ".join(sorted(f"--metric {shlex.quote(table.columns[c])}" for c in split.metrics))
    return (
        f"Unclear role: {', '.join(guesses)}. To settle it, give --metric COLUMN for each "
        f"measurement{f'; this reading is {options}' if options else ''}."
    )


def _by_names_and_values(
    table: TextTable, columns: Sequence[int], objectives: Collection[int]
) -> Split:
    """Whole numbers are choices unless named like a measurement. Fractions may be either."""
    numeric = set(numeric_among(table, columns))
    metrics, fractional, like_settings, with_units = set(objectives), set(), set(), set()
    for column in set(columns) - metrics:
        name = table.columns[column].casefold()
        words = re.findall(r"[a-z]+", name)
        is_measured = any(map(_MEASURED_WORD.fullmatch, words))
        is_summary = any(map(_SUMMARY_WORD.fullmatch, words[1:] or words))
        if column not in numeric:
            if (is_measured or is_summary) and any(
                r.cells[column][:1].isdigit() for r in table.rows
            ):
                with_units.add(column)
            continue
        values = [table.number(row, column) for row in table.rows if is_number(row.cells[column])]
        has_fractions = any(value % 1 for value in values)
        if is_measured or (is_summary and has_fractions):
            metrics.add(column)
        elif has_fractions:
            fractional.add(column)
            if _SYMBOL.fullmatch(name) or 2 * len(set(values)) <= len(values):
                like_settings.add(column)
    # A table of results has measured something.
    return Split(metrics | (fractional - like_settings) or fractional, fractional | with_units)


def _by_uid(
    table: TextTable, columns: Sequence[int], numeric: Sequence[int], uid: int | None
) -> set[int] | None:
    """A search derives a point's id from its choices, so only the right split gives the id."""
    if uid is None:
        return None
    cells = table.rows[0].cells
    values = {column: parse_value(cells[column]) for column in columns}
    own = [column for column in numeric if table.columns[column] in PROCESS_METRICS]
    others = [column for column in numeric if column not in own]
    splits = (each for n in range(len(others) + 1) for each in itertools.combinations(others, n))
    for more in itertools.islice(splits, _MOST_SPLITS_TRIED):
        metrics = {*own, *more}
        choices = {table.columns[c]: value for c, value in values.items() if c not in metrics}
        if uid_of(choices) == cells[uid]:
            return metrics
    return None


def _by_place(
    columns: Sequence[int], numeric: Sequence[int], export: ExportColumns
) -> set[int] | None:
    """Our export has `pareto`, the choices, `status`, the measurements; or so from the right."""
    way = 1 if export.status > export.pareto else -1
    nearest = min((way * column for column in columns), default=way * export.status)
    if not way * export.pareto < nearest < way * export.status:
        return None
    return {column for column in numeric if way * column > way * export.status} or None
