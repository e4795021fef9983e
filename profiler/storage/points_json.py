"""Reads points from JSON: the export of `tune`, or a Collective Knowledge point file."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import msgspec

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.stray_bytes import restore_bytes
from profile_codelet.profiler.model.tuning import (
    CK_CHOICE,
    CK_DEFAULT,
    CK_EXPLORED,
    CK_FRONT,
    CK_METRIC,
    EXPORT_SCHEMA,
    OK,
    Exploration,
    Point,
    Value,
    uid_of,
)
from profile_codelet.profiler.storage.points_table import status_of

T = TypeVar("T")


class _CkEntry(msgspec.Struct):
    features: dict[str, Any]
    characteristics: dict[str, Any] = {}
    point_uid: str | int = ""
    status: str = OK
    detail: str | None = None


def parse_points_json(text: str, source: str) -> Exploration:
    try:
        # NaN and Infinity, which Python writes, mean that there is no measurement.
        document = restore_bytes(json.loads(text, parse_constant=lambda _: None))
    except json.JSONDecodeError as error:
        raise UserError(
            f"{source}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}); "
            "JSON allows no comments and no comma after the last item"
        ) from error
    except (ValueError, RecursionError) as error:
        raise UserError(f"{source} cannot be read as JSON ({error}); export it again") from error
    if isinstance(document, dict) and "points" in document:
        return _from_export(document, source)
    if isinstance(document, dict) and document.keys() & {CK_DEFAULT, CK_EXPLORED, CK_FRONT}:
        return _from_ck(document, source)
    raise UserError(
        f'{source} has neither "points" nor the groups "0", "1" and "2"; give a JSON export of '
        "tune, or a Collective Knowledge point file"
    )


def _convert(data: object, kind: type[T], place: str) -> T:
    try:
        return msgspec.convert(data, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise UserError(f"{place}: {error}; correct it, or export the file again") from error


def _from_export(document: dict[str, Any], source: str) -> Exploration:
    schema = _convert(document.get("schema", EXPORT_SCHEMA), int, f"{source}, schema")
    if schema > EXPORT_SCHEMA:
        raise UserError(
            f"{source} has schema {schema} and this program reads schema {EXPORT_SCHEMA}; "
            "upgrade profile-codelet"
        )
    listed = _convert(document["points"], list[dict[str, Any]], f"{source}, points")
    for entry in listed:
        if isinstance(metrics := entry.get("metrics") or {}, dict):
            entry["metrics"] = {name: value for name, value in metrics.items() if value is not None}
    saved = _convert({**document, "points": listed}, Exploration, source)
    points = [
        replace(p, status=status_of(p.status), uid=p.uid or uid_of({**p.choices, **p.metrics}))
        for p in saved.points
    ]
    for point in points:
        if not all(map(math.isfinite, point.metrics.values())):
            raise UserError(f"{source}: a metric of point {point.uid} is too large; correct it")
    return replace(saved, points=points)


def _from_ck(document: Mapping[str, object], source: str) -> Exploration:
    """The front repeats explored points, under the same `point_uid`."""
    entries: dict[str, tuple[_CkEntry, dict[str, Any]]] = {}
    members: dict[str, set[str]] = {CK_DEFAULT: set(), CK_EXPLORED: set(), CK_FRONT: set()}
    for group, uids in members.items():
        place = f'{source}, group "{group}"'
        listed = _convert(document.get(group, []), list[dict[str, Any]], place)
        for number, raw in enumerate(listed, start=1):
            entry = _convert(raw, _CkEntry, f"{place}, point {number}")
            uid = str(entry.point_uid) or uid_of(entry.features)
            entries.setdefault(uid, (entry, raw))
            uids.add(uid)
    names = _short_names(_under(CK_CHOICE, entry.features) for entry, _ in entries.values())
    points = [
        Point(
            choices={names[k]: _value(v) for k, v in _under(CK_CHOICE, entry.features).items()},
            metrics=_numbers(_under(CK_METRIC, entry.features | entry.characteristics)),
            status=status_of(entry.status),
            pareto=uid in members[CK_FRONT],
            default=uid in members[CK_DEFAULT],
            uid=uid,
            detail=entry.detail or "",
            ck_entry=raw,
        )
        for uid, (entry, raw) in entries.items()
    ]
    if points and not names:
        raise UserError(f"{source} has no feature that starts with {CK_CHOICE}; export the choices")
    others = [k for k, v in document.items() if k not in members and isinstance(v, list)]
    notes = [f'Group "{key}" is not one of "0", "1" and "2", and was left out.' for key in others]
    return Exploration(points, notes=notes)


def _under(prefix: str, flat: Mapping[str, object]) -> dict[str, object]:
    return {
        key.removeprefix(prefix): value
        for key, value in sorted(flat.items())
        if key.startswith(prefix) and value is not None
    }


def _short_names(choices: Iterable[Mapping[str, object]]) -> dict[str, str]:
    """A key's last part, where no point has two alike: the default may nest its keys deeper."""
    names: dict[str, str] = {}
    clashing: set[str] = set()
    for keys in choices:
        seen: set[str] = set()
        for key in keys:
            name = names[key] = key.rpartition("#")[2]
            (clashing if name in seen else seen).add(name)
    return {key: key if name in clashing else name for key, name in names.items()}


def _value(value: object) -> Value:
    if isinstance(value, int | float | str) and not isinstance(value, bool):
        return value
    return json.dumps(value)


def _numbers(values: Mapping[str, object]) -> dict[str, float]:
    numbers = {}
    for name, value in values.items():
        try:
            number = float(str(value))
        except ValueError:
            continue  # Characteristics also hold text, such as a compiler's version.
        if math.isfinite(number):
            numbers[name] = number
    return numbers
