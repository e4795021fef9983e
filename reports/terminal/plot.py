"""Plots drawn with characters."""

import math
from collections.abc import Sequence

import plotext
from rich.text import Text

from profile_codelet.reports.blocks import Plot, PlotAxis
from profile_codelet.reports.text import printable

# Each series has its own mark, so that a plot can be read without colour.
MARKS = "•x+o*#@%"
COLOURS = ("cyan", "magenta", "green", "orange", "blue", "red")
STYLES = ("cyan", "magenta", "green", "yellow", "blue", "red")
HEIGHT = 20
MOST_WIDTH = 100
TICK_COUNT = 5
COLUMNS_PER_TICK = 9


def draw_plot(plot: Plot, width: int) -> Text:
    width = min(width, MOST_WIDTH)
    plotext.clear_figure()
    plotext.limit_size(False, False)
    plotext.plot_size(width, HEIGHT)
    plotext.theme("clear")
    legend = Text()
    all_xs: list[float] = []
    all_ys: list[float] = []
    for index, series in enumerate(plot.series):
        scaled = [(_scaled(plot.x, x), _scaled(plot.y, y)) for x, y in series.points]
        points = [(x, y) for x, y in scaled if math.isfinite(x) and math.isfinite(y)]
        if not points:
            continue
        xs, ys = (list(values) for values in zip(*points, strict=True))
        mark, colour = MARKS[index % len(MARKS)], index % len(COLOURS)
        draw = plotext.plot if series.style == "line" else plotext.scatter
        draw(xs, ys, marker=mark, color=COLOURS[colour], fillx=series.style == "bars")
        legend.append(mark, STYLES[colour]).append(f" {printable(series.label)}   ")
        all_xs += xs
        all_ys += ys + [0.0] * (series.style == "bars")
    title = Text(printable(plot.title), "bold")
    if not all_xs:
        return title + Text(": nothing to draw")
    plotext.xticks(*_ticks(plot.x, all_xs, width // COLUMNS_PER_TICK))
    plotext.yticks(*_ticks(plot.y, all_ys, HEIGHT // 2))
    plotext.ylim(*_limits(all_ys))
    plotext.xlim(*_limits(all_xs))
    axes = Text(f"across: {printable(plot.x.label)}; up: {printable(plot.y.label)}", "dim")
    canvas = Text.from_ansi(plotext.build())
    canvas.rstrip()
    legend.rstrip()
    return Text("\n").join([title, canvas, axes, legend])


def _scaled(axis: PlotAxis, value: float) -> float:
    if not axis.logarithmic:
        return value
    return math.log10(value) if value > 0 else math.nan


def _limits(values: Sequence[float]) -> tuple[float, float]:
    low, high = min(values), max(values)
    margin = 0 if high > low else abs(low) / 2 or 1
    return low - margin, high + margin


def _ticks(axis: PlotAxis, values: Sequence[float], most: int) -> tuple[list[float], list[str]]:
    if axis.ticks:
        chosen = axis.ticks[:: math.ceil(len(axis.ticks) / max(most, 1))]
        return [_scaled(axis, at) for at, _ in chosen], [printable(text) for _, text in chosen]
    low, high = _limits(values)
    positions = [low + (high - low) * step / (TICK_COUNT - 1) for step in range(TICK_COUNT)]
    return positions, [f"{10**at if axis.logarithmic else at:.4g}" for at in positions]
