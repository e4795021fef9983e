"""Plots as inline SVG, in the page's own text colour so that they suit light and dark."""

import io
import math
import warnings

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from profile_codelet.reports.blocks import Plot, PlotAxis, Series
from profile_codelet.reports.text import printable

# Matplotlib knows no `currentColor`, so an unused colour holds its place.
INK = "#010203"
# Of middling lightness, and told apart by people with any common colour blindness.
COLOURS = ("#2f8fd8", "#e08a00", "#00a37a", "#d45fa6", "#d5561e", "#8f7ee6")
MARKERS = "os^Dv*"
UPRIGHT_LABEL_CHARACTERS = 100
MOST_DECADES_WITH_STEPS = 3


def plot_svg(plot: Plot) -> str:
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        _set_style()
        # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(9, 4.5))
        axes = figure.add_subplot()
        drawn = [_draw(axes, plot, index) for index in range(len(plot.series))]
        axes.set_xscale("log" if plot.x.logarithmic else "linear")
        axes.set_yscale("log" if plot.y.logarithmic else "linear")
        _mark(axes.xaxis, plot.x)
        _mark(axes.yaxis, plot.y)
        if sum(len(label) + 2 for _, label in plot.x.ticks) > UPRIGHT_LABEL_CHARACTERS:
            axes.tick_params(axis="x", labelrotation=90)
        labels = [printable(series.label) for series in plot.series]
        axes.legend(drawn, labels, loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)
        text = io.StringIO()
        untitled = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text, format="svg", transparent=True, bbox_inches="tight", metadata=untitled)
    svg = text.getvalue()
    return svg[svg.index("<svg") :].replace(f": {INK}", ": currentColor")


def _set_style() -> None:
    matplotlib.rc("svg", fonttype="none", hashsalt="profile-codelet")
    matplotlib.rc("text", color=INK, parse_math=False)
    matplotlib.rc("axes", edgecolor=INK, labelcolor=INK, grid=True, axisbelow=True)
    matplotlib.rc("axes.spines", top=False, right=False)
    matplotlib.rc("grid", color=INK, alpha=0.12)
    matplotlib.rc("xtick", color=INK)
    matplotlib.rc("ytick", color=INK)


def _draw(axes: Axes, plot: Plot, index: int) -> Artist:
    series: Series = plot.series[index]
    points = [(x, y) for x, y in series.points if _fits(plot.x, x) and _fits(plot.y, y)]
    xs, ys = [x for x, _ in points], [y for _, y in points]
    colour = COLOURS[index % len(COLOURS)]
    if series.style == "line":
        return axes.plot(xs, ys, color=colour)[0]
    marker = MARKERS[index % len(MARKERS)]
    if series.style == "bars":
        axes.vlines(xs, 0, ys, color=colour, linewidth=3)
    return axes.scatter(xs, ys, color=colour, marker=marker, s=24, zorder=3)


def _fits(axis: PlotAxis, value: float) -> bool:
    return math.isfinite(value) and (value > 0 or not axis.logarithmic)


def _mark(drawn: Axis, axis: PlotAxis) -> None:
    drawn.set_label_text(printable(axis.label))
    drawn.set_minor_formatter(NullFormatter())
    if axis.ticks:
        drawn.set_ticks([at for at, _ in axis.ticks], [printable(text) for _, text in axis.ticks])
        drawn.set_ticks([], minor=True)
    elif axis.logarithmic:
        low, high = drawn.get_view_interval()
        if high < low * 10**MOST_DECADES_WITH_STEPS:
            drawn.set_major_locator(LogLocator(subs=(1, 2, 5)))
        drawn.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
