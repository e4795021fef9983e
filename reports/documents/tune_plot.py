"""The scatter plot of a search: default, explored points and Pareto front."""

from collections.abc import Callable, Sequence

from profile_codelet.profiler.model.tuning import OK, Exploration, Point
from profile_codelet.reports.blocks import Plot, PlotAxis, Series

_LOGARITHMIC_SPAN = 50


def tuning_plot(exploration: Exploration) -> Plot | None:
    """Two objectives; one against the order of the points; failing that, what else varies."""
    points = [point for point in exploration.points if point.status == OK]
    names = [objective.metric for objective in exploration.objectives] or exploration.metric_names
    names = names[:2] or _most_varied_choices(points, exploration.choice_names)
    if not names:
        return None
    placed: list[tuple[Point, tuple[float, float]]] = []
    for number, point in enumerate(points, start=1):
        values = [_number(point, name) for name in names]
        x, y = [number, *values][-2:]
        if x is not None and y is not None:
            placed.append((point, (x, y)))
    if not placed:
        return None

    def series(label: str, belongs: Callable[[Point], bool]) -> Series:
        return Series(label, "points", [place for point, place in placed if belongs(point)])

    xs, ys = zip(*(place for _, place in placed), strict=True)
    groups = [
        series("explored", lambda point: not point.default),
        series("Pareto front", lambda point: point.pareto),
        series("default", lambda point: point.default),
    ]
    x_axis = _axis(names[0], xs) if len(names) == 2 else PlotAxis("point, in the order measured")
    return Plot("The design space", x_axis, _axis(names[-1], ys), groups)


def _axis(label: str, values: Sequence[float]) -> PlotAxis:
    return PlotAxis(
        label, logarithmic=min(values) > 0 and max(values) > _LOGARITHMIC_SPAN * min(values)
    )


def _number(point: Point, name: str) -> float | None:
    value = point.metrics.get(name, point.choices.get(name))
    return value if isinstance(value, int | float) and abs(value) < 1e300 else None


def _most_varied_choices(points: Sequence[Point], names: Sequence[str]) -> list[str]:
    variety = {name: len({_number(point, name) for point in points} - {None}) for name in names}
    return sorted((name for name in names if variety[name] > 1), key=lambda n: -variety[n])[:2]
