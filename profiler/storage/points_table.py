"""Reads points from a table: the CSV export of `tune`, or anyone's measurements."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.stray_bytes import restore_bytes
from profile_codelet.profiler.model.tuning import (
    OK,
    PROCESS_METRICS,
    Exploration,
    Point,
    Value,
    uid_of,
)
from profile_codelet.profiler.storage.numerals import is_number
from profile_codelet.profiler.storage.points_roles import (
    ExportColumns,
    Split,
    numeric_among,
    split_columns,
    unclear_note,
)
from profile_codelet.profiler.storage.table import TextTable, has_columns, name_key
from profile_codelet.profiler.storage.table_layout import TextRow

_GROUPS = {
    **dict.fromkeys(("0", "default"), "default"),
    **dict.fromkeys(("1", "explored"), "explored"),
    **dict.fromkeys(("2", "pareto", "front", "paretofront"), "pareto"),
}
_YES, _NO = {"true", "yes", "1", "x"}, {"false", "no", "0", ""}
_SUCCESS = re.compile(r"|0|ok|success(ful)?|succeeded|pass(ed)?|done|completed?|finished|valid")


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
    text: str,
    source: str,
    objective_names: Sequence[str],
    choice_names: Sequence[str],
    metric_names: Sequence[str],
) -> Exploration:
    """`choice_names` or `metric_names`, if given, are all there are; else roles are inferred."""
    named = (objective_names, choice_names, metric_names)
    header_test = has_columns(*([name] for names in named for name in names))
    table = TextTable(restore_bytes(text), source, header_test)
    objectives, choices, metrics = ([table.require(name) for name in names] for names in named)
    for column in set(metrics) & set(choices):
        raise UserError(
            f"{table.columns[column]} is named both as a choice and as a measurement; leave one out"
        )
    for name in filter(None, table.columns):
        table.require(name)  # Refuses a name that stands twice.
    roles = _roles(table, objectives, choices, metrics)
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


def status_of(text: str) -> str:
    """Every way of saying that a point succeeded becomes ours; a failure keeps its own word."""
    return OK if _SUCCESS.fullmatch(_keyword(text)) else text


def _roles(
    table: TextTable, objectives: Sequence[int], choices: Sequence[int], metrics: Sequence[int]
) -> _Roles:
    def special(*names: str, spellings: set[str] | None = None) -> int | None:
        column = table.find(*names)
        if column is None or column in (*objectives, *choices, *metrics):
            return None
        found = {_word(row, column) for row in table.rows}
        return column if spellings is None or found <= spellings else None

    pareto, status = special("pareto", spellings=_YES | _NO), special("status")
    marks = {
        "uid": special("point_uid", "uid", "id"),
        "group": special("group", spellings=set(_GROUPS)) if pareto is None else None,
        "default": special("default", spellings=_YES | _NO),
        "pareto": pareto,
        "status": status,
        "detail": special("detail"),
    }
    rest = [
        column
        for column, name in enumerate(table.columns)
        if name and column not in marks.values() and any(row.cells[column] for row in table.rows)
    ]
    if choices:
        others = (column for column in rest if column not in choices)
        split = Split({*objectives, *metrics, *numeric_among(table, others)})
    elif metrics:
        split = Split({*objectives, *metrics})
    else:
        export = None
        if pareto is not None and status is not None:
            export = ExportColumns(marks["uid"], pareto, status)
        split = split_columns(table, rest, objectives, export)
    if split.unclear:
        table.notes.append(unclear_note(table, split))
    measured = sorted(split.metrics, key=lambda column: _listing_order(table.columns[column]))
    return _Roles([column for column in rest if column not in measured], measured, **marks)


def _listing_order(metric: str) -> tuple[int, str, str]:
    """Not the file's order, since the first two measurements may be the axes of the plot."""
    key = name_key(metric)
    return [*map(name_key, PROCESS_METRICS), key].index(key), key, metric


def _point(table: TextTable, row: TextRow, roles: _Roles) -> Point:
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
        status=status_of(text(roles.status)),
        pareto=group == "pareto" or _word(row, roles.pareto) in _YES,
        default=group == "default" or _word(row, roles.default) in _YES,
        uid=text(roles.uid) or uid_of(choices | metrics),
        detail=text(roles.detail),
    )


def _word(row: TextRow, column: int | None) -> str:
    return "" if column is None else _keyword(row.cells[column])


def _keyword(text: str) -> str:
    """The same however it was typed; 1.0 is the keyword 1."""
    return name_key(re.sub(r"[.,]0+$", "", text))


def _value(table: TextTable, row: TextRow, column: int) -> Value:
    if not is_number(row.cells[column]):
        return row.cells[column]
    number = table.number(row, column)
    if abs(number) >= 2**53:
        return row.cells[column]  # A seed or a hash: a float would lose its last digits.
    return int(number) if number.is_integer() else number
