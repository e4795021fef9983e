"""Reads points from a table: the CSV export of `tune`, or anyone's measurements."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.tuning import (
    LEADING_COLUMNS,
    OK,
    Exploration,
    Point,
    Value,
    uid_of,
)
from profile_codelet.profiler.storage.numerals import is_number
from profile_codelet.profiler.storage.table import Row, TextTable, name_key, parse_table

_GROUPS = {
    **dict.fromkeys(("0", "default"), "default"),
    **dict.fromkeys(("1", "explored"), "explored"),
    **dict.fromkeys(("2", "pareto", "front", "paretofront"), "pareto"),
}
_YES, _NO = {"true", "yes", "1", "x"}, {"false", "no", "0", ""}
_SUCCESS = re.compile(r"|0|ok|success(ful)?|succeeded|pass(ed)?|done|completed?|finished|valid")
_MEASURED_WORD = re.compile(
    r"seconds?|secs?|[mnu]s|(run)?time|latency|cycles|memory|rss|energy|power|error|loss|"
    r"accuracy|score|speedup|throughput|bandwidth|fps|[gmt]?flops"
)


@dataclass(frozen=True)
class _Roles:
    choices: Sequence[int]
    metrics: Sequence[int]
    uid: int | None = None
    group: int | None = None
    default: int | None = None
    pareto: int | None = None
    status: int | None = None
    detail: int | None = None


def parse_points_table(
    text: str, source: str, metric_names: Sequence[str], choice_names: Sequence[str]
) -> Exploration:
    """The names are of columns known to be metrics or choices; the others' roles are inferred."""
    named = [[name] for name in (*metric_names, *choice_names)]
    table = parse_table(text, source, named)
    if not table.has_header:
        raise UserError(f"{source} has no row of column names; add one above the numbers")
    metrics = [table.require(name) for name in metric_names]
    choices = [table.require(name) for name in choice_names]
    for name in filter(None, table.columns):
        table.require(name)  # Refuses a name that stands twice.
    roles = _own_roles(table, metrics) or _inferred_roles(table, metrics, choices)
    points: dict[str, Point] = {}
    for row in table.rows:
        point = _point(table, row, roles)
        first = points.setdefault(point.uid, point)
        if (first.choices, first.metrics) != (point.choices, point.metrics):
            problem = f"an earlier row has other values for {point.uid}; give each point its own id"
            raise table.error(row, roles.uid or 0, problem)
        points[point.uid] = replace(
            first, default=first.default or point.default, pareto=first.pareto or point.pareto
        )
    measured = ", ".join(table.columns[column] for column in roles.metrics)
    return Exploration(
        list(points.values()), facts={"Measurements": measured or "none"}, notes=table.notes
    )


def _own_roles(table: TextTable, named_metrics: Sequence[int]) -> _Roles | None:
    """In our export the status parts the choices from the metrics."""
    columns, lead = table.columns, len(LEADING_COLUMNS)
    if columns[:lead] != LEADING_COLUMNS or "status" not in columns or columns[-1] != "detail":
        return None
    status, detail = columns.index("status"), len(columns) - 1
    choices = [column for column in range(lead, status) if column not in named_metrics]
    metrics = sorted({*named_metrics, *range(status + 1, detail)})
    return _Roles(choices, metrics, uid=0, default=1, pareto=2, status=status, detail=detail)


def _inferred_roles(table: TextTable, metrics: Sequence[int], choices: Sequence[int]) -> _Roles:
    def special(*names: str, spellings: set[str] | None = None) -> int | None:
        column = table.find(*names)
        if column is None or column in metrics or column in choices:
            return None
        found = {_word(row, column) for row in table.rows}
        return column if spellings is None or found <= spellings else None

    marks = {
        "uid": special("point_uid", "uid", "id"),
        "group": special("group", spellings=set(_GROUPS)),
        "default": special("default", spellings=_YES | _NO),
        "pareto": special("pareto", spellings=_YES | _NO),
        "status": special("status"),
        "detail": special("detail"),
    }
    rest = [
        column
        for column, name in enumerate(table.columns)
        if name and column not in marks.values() and any(row.cells[column] for row in table.rows)
    ]
    numeric = [column for column in rest if column not in choices and _is_numeric(table, column)]
    found = {*metrics, *(numeric if choices else _likely_metrics(table, numeric))}
    return _Roles([column for column in rest if column not in found], sorted(found), **marks)


def _likely_metrics(table: TextTable, numeric: Sequence[int]) -> list[int]:
    """Those named like a measurement, and the last ones as long as they hold fractions."""

    def has_fractions(column: int) -> bool:
        return any((table.optional_number(row, column) or 0) % 1 for row in table.rows)

    def is_named_so(column: int) -> bool:
        words = re.findall(r"[a-z]+", table.columns[column].casefold())
        return any(map(_MEASURED_WORD.fullmatch, words))

    last = itertools.takewhile(lambda c: has_fractions(c) or is_named_so(c), reversed(numeric))
    return [*last, *filter(is_named_so, numeric)]


def _is_numeric(table: TextTable, column: int) -> bool:
    cells = [row.cells[column] for row in table.rows if not table.is_blank(row, column)]
    return bool(cells) and all(map(is_number, cells))


def _point(table: TextTable, row: Row, roles: _Roles) -> Point:
    def text(column: int | None) -> str:
        return "" if column is None else row.cells[column]

    names = table.columns
    choices = {names[c]: _value(table, row, c) for c in roles.choices if row.cells[c]}
    numbers = {names[column]: table.optional_number(row, column) for column in roles.metrics}
    metrics = {name: number for name, number in numbers.items() if number is not None}
    group = _GROUPS.get(_word(row, roles.group))
    return Point(
        choices,
        metrics,
        status=OK if _SUCCESS.fullmatch(_word(row, roles.status)) else text(roles.status),
        pareto=group == "pareto" or _word(row, roles.pareto) in _YES,
        default=group == "default" or _word(row, roles.default) in _YES,
        uid=text(roles.uid) or uid_of(choices | metrics),
        detail=text(roles.detail),
    )


def _word(row: Row, column: int | None) -> str:
    """A keyword, however it was typed; 1.0 is the keyword 1."""
    return "" if column is None else name_key(re.sub(r"[.,]0+$", "", row.cells[column]))


def _value(table: TextTable, row: Row, column: int) -> Value:
    if not is_number(row.cells[column]):
        return row.cells[column]
    number = table.number(row, column)
    if abs(number) >= 2**53:
        return row.cells[column]  # A seed or a hash: a float would lose its last digits.
    return int(number) if number.is_integer() else number
