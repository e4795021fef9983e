"""A search's result for people: the three groups, the failures, the plot and the verdict."""

from collections.abc import Sequence
from itertools import takewhile

from profile_codelet.profiler.model.stray_bytes import spell_bytes
from profile_codelet.profiler.model.tuning import (
    OK,
    Choices,
    Confirmation,
    Exploration,
    Point,
    uid_of,
)
from profile_codelet.reports.blocks import Block, Cell, Column, Document, Facts, Paragraph, Table
from profile_codelet.reports.documents.tune_exports import tuning_data, tuning_records
from profile_codelet.reports.documents.tune_plot import tuning_plot
from profile_codelet.reports.text import counted, format_bytes, format_seconds

SHOWN_ROWS = 40
_HEADER_CHARACTERS = 70


def tuning_document(exploration: Exploration, show_all: bool = False) -> Document:
    varying = _varying_choices(exploration)
    blocks: list[Block] = [
        _facts(exploration, varying),
        *_group_tables(exploration, varying, None if show_all else SHOWN_ROWS),
    ]
    if plot := tuning_plot(exploration):
        blocks.append(plot)
    if exploration.confirmation:
        blocks += _confirmation(exploration.confirmation, varying)
    if exploration.best is not None:
        blocks.append(Paragraph(f"Best: {_spelled(exploration.best, varying)}", "good"))
    blocks += map(Paragraph, exploration.notes)
    return Document(
        exploration.title, blocks, tuning_data(exploration), tuning_records(exploration)
    )


def _varying_choices(exploration: Exploration) -> list[str]:
    """Those worth a column: they differ among the explored points, or else from the default."""
    names = exploration.choice_names
    explored = [point for point in exploration.points if not point.default]
    points = explored if len(explored) > SHOWN_ROWS // 2 else exploration.points
    return [n for n in names if len({str(p.choices.get(n)) for p in points}) > 1] or names


def _facts(exploration: Exploration, varying: Sequence[str]) -> Facts:
    facts = dict(exploration.facts)
    if exploration.objectives:
        facts["Objectives"] = ", ".join(map(str, exploration.objectives))
    fixed = [name for name in exploration.choice_names if name not in varying]
    usual = next((p for p in exploration.points if not p.default), exploration.points[0]).choices
    if shared := _spelled(usual, fixed):
        facts["Fixed"] = shared
    for point in exploration.points:
        own = [name for name in fixed if point.choices.get(name) != usual.get(name)]
        if point.default and (spelled := _spelled(point.choices, own)):
            facts["Default only"] = spelled
    if prefix := _shared_prefix(varying):
        facts["Choices"] = f"{', '.join(varying)} (shown without {prefix})"
    return Facts(list(facts.items()))


def _group_tables(
    exploration: Exploration, varying: Sequence[str], most_rows: int | None
) -> list[Block]:
    points = _ranked(exploration)
    groups = {
        "Default": [point for point in points if point.default],
        "Explored": [point for point in points if not point.default and point.status == OK],
        "Pareto front": [point for point in points if point.pareto],
        "Failed": [point for point in points if point.status != OK],
    }
    blocks: list[Block] = []
    for label, members in groups.items():
        if not members:
            continue
        title = f"{label} ({counted(len(members), 'point')})"
        blocks.append(_table(title, members[:most_rows], varying, exploration.metric_names))
        if hidden := len(members) - len(members[:most_rows]):
            blocks.append(Paragraph(f"{counted(hidden, 'more point')}: add --all.", "quiet"))
    return blocks


def _ranked(exploration: Exploration) -> list[Point]:
    objectives = exploration.objectives

    def rank(point: Point) -> tuple[bool, list[float]]:
        competes = point.can_compete(objectives)
        return not competes, [each.cost(point.metrics) for each in objectives if competes]

    return sorted(exploration.points, key=rank)


def _table(
    title: str, points: Sequence[Point], choices: Sequence[str], metrics: Sequence[str]
) -> Table:
    prefix = _shared_prefix(choices)
    metrics = [name for name in metrics if any(name in point.metrics for point in points)]
    has_failure = any(point.status != OK for point in points)
    has_ids = any(map(_has_given_id, points))
    columns: list[str | Column] = ["point"] * has_ids
    columns += [Column(name.removeprefix(prefix), ".12g") for name in choices]
    columns += [*metrics, *["status", "detail"] * has_failure]
    rows: list[list[Cell]] = [
        [
            *[point.uid] * has_ids,
            *(spell_bytes(point.choices.get(name)) for name in choices),
            *(_figure(point.metrics.get(name)) for name in metrics),
            *[point.status, point.detail] * has_failure,
        ]
        for point in points
    ]
    return Table(columns, rows, title)


def _has_given_id(point: Point) -> bool:
    """An id that another tool gave is worth showing; one derived from the row is not."""
    return point.uid not in (uid_of(point.choices), uid_of({**point.choices, **point.metrics}))


def _shared_prefix(names: Sequence[str]) -> str:
    """What to leave out of column names that would not fit."""
    if len(names) < 2 or sum(map(len, names)) <= _HEADER_CHARACTERS:
        return ""
    words = zip(*(name[:-1].split("_")[:-1] for name in names), strict=False)
    return "".join(f"{same[0]}_" for same in takewhile(lambda each: len(set(each)) == 1, words))


def _figure(value: float | None) -> int | float | None:
    """Four significant digits, or a whole number in full."""
    if value is None:
        return None
    rounded = value if abs(value) >= 1000 else float(f"{value:.4g}")
    is_whole = abs(value) >= 1000 or rounded == value == round(value)
    return round(value) if is_whole and abs(value) < 1e15 else rounded


def _spelled(choices: Choices, names: Sequence[str]) -> str:
    return " ".join(f"{name}={spell_bytes(choices[name])}" for name in names if name in choices)


def _confirmation(result: Confirmation, varying: Sequence[str]) -> list[Block]:
    metric = result.objective.metric
    change, low, high = (
        f"{value:+.1f}%" if result.relative else f"{value:+.4g}"
        for value in (result.change, *result.interval)
    )
    evidence = (
        f"{_spelled(result.winner, varying)} won the search and ran {result.rounds} more times "
        f"beside the default: {_quantity(metric, result.winner_median)} against "
        f"{_quantity(metric, result.default_median)}. Round by round the change is {change} "
        f"({result.confidence_pct:g}% interval {low} to {high})."
    )
    verdicts = {
        "better": Paragraph("The gain is confirmed.", "good"),
        "same": Paragraph("That is within the noise: no gain is claimed.", "warning"),
        "worse": Paragraph("The default was better after all: no gain is claimed.", "warning"),
    }
    return [Paragraph(evidence), verdicts[result.verdict]]


def _quantity(metric: str, value: float) -> str:
    if metric == "seconds" and value >= 0:
        return format_seconds(value)
    if metric.endswith("_bytes") and value >= 0:
        return format_bytes(value)
    return f"{_figure(value)} {metric}"
