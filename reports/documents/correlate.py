"""The model-against-hardware report, in the layout of Accel-Sim's correlator."""

from collections.abc import Sequence
from dataclasses import asdict

from profile_codelet.profiler.model.correlation import App, Build
from profile_codelet.reports.blocks import (
    Block,
    Document,
    Paragraph,
    Plot,
    PlotAxis,
    Series,
    Table,
    Verbatim,
)
from profile_codelet.reports.text import printable

_LOGARITHMIC_SPAN = 30


def correlation_document(
    builds: Sequence[Build], notes: Sequence[str] = (), unit: str = ""
) -> Document:
    warnings = [*notes, *(warning for build in builds for warning in _warnings(build))]
    blocks: list[Block] = [
        Verbatim("\n\n".join(map(_build_text, builds))),
        *(Paragraph(warning, "warning") for warning in warnings),
        _scatter(builds, unit),
    ]
    records = [{"build": build.name, **asdict(app)} for build in builds for app in build.apps]
    data = {"schema": 1, "builds": [asdict(build) for build in builds], "warnings": warnings}
    return Document("Model against hardware", blocks, data, Table.of(records))


def _build_text(build: Build) -> str:
    counts = (
        f"{build.within_1_pct} < 1% Err, {build.under} under, {build.over} over, "
        f"{build.within_10_pct} < 10% Err"
    )
    figures = (
        f"Correl={_figure(build.correl, 4)} Err={_figure(build.err_pct, 2, '%')} "
        f"Agg_Err={_figure(build.agg_err_pct, 2, '%')} RPD={build.rpd_pct:.2f}%,"
        f"NMSE={_figure(build.nmse, 2)}"
    )
    lines = [
        f"{printable(build.name)} ({len(build.apps)} apps ({counts})) [{figures}]",
        "Application + Arguments :: Number Kernels Launched :: Average Error",
        "",
        *map(_app_line, build.apps),
        "",
        "",
        "apps:",
        repr([app.name for app in build.apps]),
    ]
    return "\n".join(lines)


def _figure(value: float | None, decimals: int, unit: str = "") -> str:
    return "n/a" if value is None else f"{value:.{decimals}f}{unit}"


def _app_line(app: App) -> str:
    error = app.mean_kernel_error_pct
    shown = "inf% (hardware is 0, the model is not)" if error is None else f"{error:.2f}%"
    return f"{printable(app.name)} :: {app.kernels} :: {shown}"


def _warnings(build: Build) -> list[str]:
    warnings = []
    if unbounded := [app.name for app in build.apps if app.error_pct is None]:
        warnings.append(
            f"{build.name}: hardware is 0 and the model is not for {', '.join(unbounded)}. "
            "Such an error has no bound: Err leaves it out, and the other figures count it."
        )
    if build.correl is None:
        warnings.append(f"{build.name}: Correl is undefined unless hardware and model both vary.")
    return warnings


def _scatter(builds: Sequence[Build], unit: str) -> Plot:
    values = [v for build in builds for app in build.apps for v in (app.hardware, app.model)]
    low, high = min(values), max(values)
    logarithmic = low > 0 and high / low > _LOGARITHMIC_SPAN
    suffix = f" ({unit})" if unit else ""
    series = [Series("model = hardware", "line", [(low, low), (high, high)])]
    # Drawn last, the first build stays on top where points coincide.
    series += [
        Series(build.name, "points", [(app.hardware, app.model) for app in build.apps])
        for build in reversed(builds)
    ]
    return Plot(
        "Each app, predicted against measured",
        PlotAxis(f"hardware{suffix}", logarithmic),
        PlotAxis(f"model{suffix}", logarithmic),
        series,
    )
