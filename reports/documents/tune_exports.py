"""A search's result for programs: JSON, CSV, and Collective Knowledge's point file."""

from dataclasses import asdict

from profile_codelet.profiler.model.stray_bytes import spell_bytes
from profile_codelet.profiler.model.tuning import (
    CK_CHOICE,
    CK_DEFAULT,
    CK_EXPLORED,
    CK_FRONT,
    CK_METRIC,
    EXPORT_SCHEMA,
    LEADING_COLUMNS,
    OK,
    Exploration,
    Point,
    uid_of,
)
from profile_codelet.reports.blocks import Table


def tuning_data(exploration: Exploration) -> dict[str, object]:
    data = asdict(exploration)
    for point in data["points"]:
        del point["ck_entry"]
    return {"schema": EXPORT_SCHEMA, **spell_bytes(data)}


def tuning_records(exploration: Exploration) -> Table:
    choices, metrics = exploration.choice_names, exploration.metric_names
    names = (*LEADING_COLUMNS, *choices, "status", *metrics, "detail")
    rows = [
        [
            point.uid,
            point.default,
            point.pareto,
            *map(point.choices.get, choices),
            point.status,
            *map(point.metrics.get, metrics),
            point.detail,
        ]
        for point in exploration.points
    ]
    return Table(spell_bytes(names), spell_bytes(rows))


def ck_data(exploration: Exploration) -> dict[str, object]:
    experiment = uid_of({"title": exploration.title})
    entries = [(point, spell_bytes(_ck_entry(point, experiment))) for point in exploration.points]
    return {
        CK_DEFAULT: [entry for point, entry in entries if point.default],
        CK_EXPLORED: [entry for point, entry in entries if not point.default],
        CK_FRONT: [entry for point, entry in entries if point.pareto],
    }


def _ck_entry(point: Point, experiment: str) -> dict[str, object]:
    if point.ck_entry is not None:
        return dict(point.ck_entry)
    failure = {} if point.status == OK else {"status": point.status, "detail": point.detail}
    return {
        "repo_uoa": "local",
        "module_uoa": "experiment",
        "data_uoa": experiment,
        "point_uid": point.uid,
        "features": {CK_CHOICE + name: value for name, value in point.choices.items()},
        "characteristics": {CK_METRIC + name: value for name, value in point.metrics.items()},
        **failure,
    }
