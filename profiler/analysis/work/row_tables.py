"""The mean length of rows of which each begins where the last one ended, as in a CSR matrix.

A sample seldom holds its row's start. But the rows between two samples have as many iterations as
the counter has moved, whatever each of them cost.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from profile_codelet.profiler.analysis.work.estimate import Estimate, summed
from profile_codelet.profiler.analysis.work.position import Position
from profile_codelet.profiler.binary.induction.counters import advance
from profile_codelet.profiler.binary.induction.forms import ZERO, Form
from profile_codelet.profiler.binary.induction.regions import Region
from profile_codelet.profiler.binary.induction.values import FunctionValues

_FEWEST_IN_A_TABLE, _MOSTLY = 6, 0.8
_UNSEEN_ENDS, _LEAST_BIAS = 2.0, 0.01


class _Mark(NamedTuple):
    """A sample's row, counted from address zero, and its counter, in iterations."""

    row: float
    counter: float
    left: int
    rows: int | None  # Of its table.


def trips_from_row_table(
    positions: Sequence[Position], values: FunctionValues, loop: Region
) -> Estimate | None:
    """Empty rows count too."""
    marks = sorted(_marks(positions, values, loop))
    tables = [it for it in _tables(marks) if len(it) >= _FEWEST_IN_A_TABLE]
    entries, samples = [], 0
    for table in tables:
        first, last = table[0], table[-1]
        if last.row - first.row >= len(table) / 2 or last.row - first.row + 1 == first.rows:
            mean = (last.counter - first.counter) / (last.row - first.row)
            bias = _LEAST_BIAS + _UNSEEN_ENDS / len(table) + 1 / (last.row - first.row)
            entries.append(Estimate(len(table) / max(mean, 1e-9), 0.0, bias))
            samples += len(table)
    if not entries or samples < _MOSTLY * len(marks) or 4 * len(marks) < len(positions):
        return None
    return Estimate(samples, 0.0, 1 - samples / len(marks)).over(summed(entries))


def _marks(positions: Sequence[Position], values: FunctionValues, loop: Region) -> Iterator[_Mark]:
    induction, outer = values.inductions[loop], loop.parent
    if not (outer and outer.loop and len(induction.exits) == 1):
        return
    distance, first_distance, step, stays, _ = induction.exits[0]
    moving = Form(0, tuple(it for it in distance.terms if it[0] in induction.counters))
    limit = distance - moving
    gap = _in_next_iteration(first_distance - limit, values, outer) + limit
    place = _place_in_table(limit, values, outer)
    if step.terms or gap.terms or place is None:
        return
    address, stride = place
    # The form of the test may make each row longer or shorter by a constant.
    extra = 1 + (stays == "le") - gap.constant / step.constant
    for it in positions:
        at, counter = it.sighting.read(address), it.sighting.read(moving)
        if at is not None and counter is not None:
            row, rows = at / stride, it.outer.trips if it.outer else None
            yield _Mark(row, counter / step.constant + extra * row, it.left or 1, rows)


def _in_next_iteration(form: Form, values: FunctionValues, loop: Region) -> Form:
    """Through loads too."""
    symbols, result = values.symbols, form
    for symbol, coefficient in form.terms:
        kind, *details = symbols.definitions[symbol]
        later = values.inductions[loop].next_values.get(symbol)
        if kind == "load":
            address = _in_next_iteration(details[1], values, loop)
            later = symbols.named((kind, details[0], address), symbols.scope_of([address]))
        if later is not None:
            result = result.plus(later - Form(0, ((symbol, 1),)), coefficient)
    return result


def _place_in_table(limit: Form, values: FunctionValues, outer: Region) -> tuple[Form, int] | None:
    """The address from which a row's end was loaded, and how far that moves with each row."""
    symbols = values.symbols
    for definition in (symbols.definitions[symbol] for symbol in limit.symbols):
        if definition[0] == "load":
            stride = advance(definition[2], outer, values.inductions[outer], symbols)
            if stride and stride != ZERO and not stride.terms:
                return definition[2], stride.constant
    return None


def _tables(marks: Sequence[_Mark]) -> Iterator[list[_Mark]]:
    """Within one matrix the counter rises with the row, and by no more than its rows allow."""
    longest = 2 * max((it.left for it in marks), default=0)
    table = list(marks[:1])
    for before, mark in pairwise(marks):
        rows, moved = mark.row - before.row, mark.counter - before.counter
        is_same = mark.rows == before.rows and rows <= (mark.rows or rows)
        if not (is_same and -longest * (not rows) <= moved <= longest * (rows + 1)):
            yield table
            table = []
        table.append(mark)
    yield table
