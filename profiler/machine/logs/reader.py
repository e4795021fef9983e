"""Turns a log into a sweep or a trace, and refuses to guess where it can be read two ways."""

import bisect
import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from profile_codelet.profiler.machine.logs.columns import Hints, LogColumns, is_header
from profile_codelet.profiler.machine.logs.statements import (
    is_lmbench,
    stated_origin,
    stated_strides,
)
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.latency import AccessTrace, LatencyOrigin, Sweep
from profile_codelet.profiler.model.machine import Curve, LatencyUnit
from profile_codelet.profiler.model.text import first_few
from profile_codelet.profiler.storage.table import TextTable
from profile_codelet.profiler.storage.table_layout import TextRow
from profile_codelet.profiler.storage.text import MEBIBYTE, read_text_file

LIMIT_BYTES = 2 * MEBIBYTE
_FEWEST_ROWS = 5
_SAME_CURVE = 1.25
_LISTED_LINES = 5


def read_log(path: Path, hints: Hints) -> Sweep | AccessTrace:
    text = read_text_file(path, LIMIT_BYTES).text
    table = TextTable(text, str(path), is_header, in_log=True)
    if not table.rows:
        raise UserError(
            f"{path} has no rows of measurements; give a working set and a latency on each "
            "line for a sweep, or an access number and a latency for a trace"
        )
    _note_damaged_rows(table)
    columns = LogColumns(table, hints)
    rows, stride_bytes = _rows_of_one_stride(columns, stated_strides(text), hints)
    if len(rows) < _FEWEST_ROWS:
        raise UserError(f"{path} has only {len(rows)} measurements; give {_FEWEST_ROWS} or more")
    origin = stated_origin(text, path.name)
    origin = replace(origin, clock_ghz=hints.clock_ghz or origin.clock_ghz or _clock_ghz(columns))
    position = columns.position()
    result: Sweep | AccessTrace
    if position is None or _is_trace(columns, rows, position, hints):
        result = _trace(columns, rows, origin, stride_bytes, hints)
    else:
        result = Sweep(origin, _curve(columns, rows, position, is_lmbench(text), hints))
    return replace(result, origin=replace(origin, notes=tuple(table.notes)))


def _note_damaged_rows(table: TextTable) -> None:
    """A row among the data that has a number where the others do is not mere chatter."""
    first, last = table.rows[0], table.rows[-1]
    lines = [
        str(row.line)
        for row in table.all_rows
        if first.line - 1 <= row.line <= last.line + 1
        and not row.is_comment
        and (own := row.numeric_columns if row.is_mostly_numbers else ()) != first.numeric_columns
        and (len(own) > 1 or len(row.cells) == len(table.columns) > 1)
        and set(first.numeric_columns) & set(row.numeric_columns)
    ]
    if lines:
        listed = first_few(lines, _LISTED_LINES)
        table.notes.append(f"Left out, as a number is missing or extra: line {listed}.")


def _rows_of_one_stride(
    columns: LogColumns, stated: Sequence[tuple[int, int]], hints: Hints
) -> tuple[list[TextRow], int | None]:
    table, starts = columns.table, [line for line, _ in stated]
    in_column = columns.having("stride")
    groups: dict[int, list[TextRow]] = defaultdict(list)
    for row in table.rows:
        if in_column:
            groups[round(table.number(row, in_column[0]))].append(row)
        else:
            latest = max(bisect.bisect(starts, row.line) - 1, 0)
            groups[stated[latest][1] if stated else 0].append(row)
    if len(groups) == 1:
        return table.rows, hints.stride_bytes or max(*groups, 0) or None
    listed = ", ".join(map(str, sorted(groups)[:20]))
    if hints.stride_bytes is None:
        raise UserError(
            f"{table.source} holds measurements at several strides ({listed} bytes); choose one "
            "with --stride BYTES. In a sweep, prefetchers hide least at long ones"
        )
    if hints.stride_bytes not in groups:
        raise UserError(f"{table.source} has no stride {hints.stride_bytes}; choose from {listed}")
    return groups[hints.stride_bytes], hints.stride_bytes


def _clock_ghz(columns: LogColumns) -> float | None:
    if not (pair := columns.cycles_and_ns()):
        return None
    cycles, ns = (columns.latencies(columns.table.rows, column)[0] for column in pair)
    return math.fsum(cycles) / math.fsum(ns)


def _is_trace(columns: LogColumns, rows: Sequence[TextRow], position: int, hints: Hints) -> bool:
    if hints.trace or position in columns.having("index") + columns.having("offset"):
        return True
    if hints.size_unit or position in columns.having("size"):
        return False
    numbers = sorted(set(columns.numbers(rows, position)))
    return len(numbers) > 1 and statistics.median(b - a for a, b in pairwise(numbers)) == 1


def _curve(
    columns: LogColumns, rows: Sequence[TextRow], position: int, lmbench: bool, hints: Hints
) -> Curve:
    source = columns.table.source
    lmbench = lmbench and not columns.table.has_header
    sizes = columns.sizes_bytes(rows, position, MEBIBYTE if lmbench else None)
    if lmbench and not hints.size_unit:
        sizes = [round(size / 512) * 512 or size for size in sizes]  # It prints five decimals.
    latencies, stated_unit = columns.latencies(rows, columns.latency())
    unit: LatencyUnit | None = hints.latency_unit or stated_unit or ("ns" if lmbench else None)
    if unit is None:
        raise UserError(
            f"{source}: the latencies have no unit and may be cycles or nanoseconds; say which "
            "with --latency-unit cycles or --latency-unit ns"
        )
    by_size: dict[int, list[float]] = defaultdict(list)
    for size, latency in zip(sizes, latencies, strict=True):
        by_size[size].append(latency)
    if ratios := [max(each) / min(each) for each in by_size.values() if len(each) > 1]:
        if len(ratios) > 2 and statistics.median(ratios) > _SAME_CURVE:
            raise UserError(f"{source} holds several sweeps that disagree; keep one in each file")
        columns.table.notes.append("Where a working set comes again, its least latency counts.")
    if len(by_size) < _FEWEST_ROWS:
        raise UserError(f"{source} has too few different working sets; give {_FEWEST_ROWS} or more")
    ordered = tuple(sorted(by_size))
    return Curve(ordered, tuple(min(by_size[size]) for size in ordered), unit)


def _trace(
    columns: LogColumns,
    rows: Sequence[TextRow],
    origin: LatencyOrigin,
    stride_bytes: int | None,
    hints: Hints,
) -> AccessTrace:
    table, position = columns.table, columns.position()
    latencies, unit = columns.latencies(rows, columns.latency())
    if position is None:
        if not (hints.trace or stride_bytes or table.has_header):
            raise UserError(
                f"{table.source} has one column of numbers; give --trace if they are the "
                "latencies of successive accesses, or add the working sets of a sweep"
            )
        latencies = latencies[_line_number_count(latencies) :] or latencies
    places = list(range(len(latencies))) if position is None else columns.numbers(rows, position)
    if len(set(places)) < len(places):
        raise UserError(f"{table.source} holds several traces; keep one in each file")
    places, latencies = map(list, zip(*sorted(zip(places, latencies, strict=True)), strict=True))
    distances = [round(min(place - places[0], 1 << 40)) for place in places]
    spacing = math.gcd(*distances) or 1
    if position in columns.having("offset") + columns.having("size"):
        stride_bytes = hints.stride_bytes or spacing
    if not (hints.latency_unit or unit):
        table.notes.append("The latencies have no unit and were read as cycles (--latency-unit).")
    steps = tuple(distance // spacing for distance in distances)
    return AccessTrace(
        origin, steps, tuple(latencies), hints.latency_unit or unit or "cycles", stride_bytes
    )


def _line_number_count(numbers: Sequence[float]) -> int:
    """A page's margin, saved with it, counts 1, 2, 3... ahead of the data."""
    return next((i for i, number in enumerate(numbers) if number != i + 1), len(numbers))
