"""The user's Python lines, the packages and the compile times, for every format."""

from dataclasses import asdict
from pathlib import PurePosixPath
from typing import NamedTuple

from profile_codelet.profiler.model.profile import Profile, Row, Run
from profile_codelet.profiler.model.python import (
    LEAST_LEADING_PCT,
    Compilation,
    PythonFigures,
    PythonLine,
)
from profile_codelet.reports.blocks import Block, Cell, Column, Table
from profile_codelet.reports.columns.figure import RowInRun
from profile_codelet.reports.columns.verdict import verdict_of
from profile_codelet.reports.places import statement_place
from profile_codelet.reports.text import format_rate, format_seconds, format_share
from profile_codelet.reports.view import NAMELESS, View, is_runtime, short_module

TITLE = "Python lines"
MAJOR_LINE_PCT = 5.0
LEAST_NAMED_PCT, MOST_NAMED_PACKAGES, MOST_NAMED_COMPILATIONS = 1.0, 7, 4
_LEAST_PART_OF_LINE, _LEAST_ROW_PCT = 0.1, 0.5
_PARTS = [Column(f"{name} (%)", ".2f") for name in ("Share", "Interpreter", "Native", "Kernel")]


class Beneath(NamedTuple):
    """A function or a loop under a line, and what was measured of it."""

    row: Row
    share_pct: float
    name: str
    remark: str

    @property
    def text(self) -> str:
        remark = f" ({self.remark})" if self.remark else ""
        return f"{self.name}: {self.share_pct:.1f}%{remark}"


def leading_lines(run: Run, view: View) -> list[PythonLine]:
    lines = run.python.own_lines if run.python else []
    if not view.is_full and sum(it.share_pct for it in lines) < LEAST_LEADING_PCT:
        return []
    return [it for it in lines if it.share_pct >= view.min_coverage_pct]


def line_place(line: PythonLine) -> str:
    return f"{PurePosixPath(line.file).name}:{line.line}"


def rows_beneath(profile: Profile, line: PythonLine, most: int, run: int = -1) -> list[Beneath]:
    """The interpreter's own loops and the kernel have their columns."""
    found: list[Beneath] = []
    for part in line.rows:
        row = function = profile.rows[part.row]
        if part.share_pct < max(_LEAST_ROW_PCT, _LEAST_PART_OF_LINE * line.share_pct):
            break
        while function.parent is not None:
            function = profile.rows[function.parent]
        if function.module != "[kernel]" and not is_runtime(function):
            remark = _measured(profile, row, run % len(profile.runs))
            found.append(Beneath(row, part.share_pct, _row_name(row), remark))
    return found[:most]


def python_facts(run: Run) -> list[tuple[str, str]]:
    """For the heading."""
    figures = run.python or PythonFigures()
    facts = []
    if figures.packages:
        named = [it for it in figures.packages if it.share_pct >= LEAST_NAMED_PCT]
        shares = (f"{it.name} {format_share(it.share_pct)}" for it in named[:MOST_NAMED_PACKAGES])
        facts.append(("Packages", ", ".join(shares)))
    if sum(it.share_pct for it in figures.compilations) >= LEAST_NAMED_PCT:
        times = [f"{_compiled(it)} {format_seconds(it.cpu_s)}" for it in figures.compilations]
        rest = len(times[MOST_NAMED_COMPILATIONS:])
        text = ", ".join(times[:MOST_NAMED_COMPILATIONS]) + f", and {rest} more" * bool(rest)
        facts.append(("Compiling", text))
    return facts


def lines_table(profile: Profile, view: View) -> Table | None:
    rows: list[list[Cell]] = [
        [
            *(line_place(it), it.function, it.share_pct),
            *(it.interpreter_pct, it.native_pct, it.kernel_pct, (it.text or "").strip()),
            "; ".join(part.text for part in rows_beneath(profile, it, 3)),
        ]
        for run in profile.runs[-1:]
        for it in leading_lines(run, view)
    ]
    return (
        Table(["Line", "Function", *_PARTS, "Source", "Beneath it"], rows, TITLE) if rows else None
    )


def package_blocks(run: Run, view: View) -> list[Block]:
    figures = run.python or PythonFigures()
    packages: list[list[Cell]] = [
        [it.name, it.share_pct, it.interpreter_pct, it.native_pct, it.kernel_pct]
        for it in figures.packages
        if it.share_pct >= view.min_coverage_pct
    ]
    compiled: list[list[Cell]] = [
        [_compiled(it), it.file and PurePosixPath(it.file).name, it.cpu_s, it.share_pct]
        for it in figures.compilations
    ]
    tables = [
        Table(["Package", *_PARTS], packages, "Packages"),
        Table(["Function", "File", Column("CPU (s)", ".3f"), _PARTS[0]], compiled, "Compile times"),
    ]
    return [table for table in tables if table.rows]


def python_data(run: Run) -> dict[str, object]:
    figures = run.python or PythonFigures()
    return {
        "python_lines": [asdict(it) for it in figures.own_lines],
        "python_packages": [asdict(it) for it in figures.packages],
        "compilations": [asdict(it) for it in figures.compilations],
    }


def _compiled(compilation: Compilation) -> str:
    return compilation.function or "Numba's set-up"


def _row_name(row: Row) -> str:
    is_unclear = NAMELESS.fullmatch(row.function)
    function = f"{row.function} in {short_module(row)}" if is_unclear else row.function
    if row.kind == "function":
        return function
    return f"{function}, {row.name}" + (f" - {statement_place(row)}" if row.source else "")


def _measured(profile: Profile, row: Row, run: int) -> str:
    """Of the whole row, under whichever lines it ran."""
    figures = row.runs[run]
    if figures is None:
        return ""
    verdict = verdict_of(RowInRun(profile, row, run, figures, None))
    parts = [f"bound by {figures.bound.replace('_', ' ')}"] if figures.bound else []
    if (work := figures.work) and work.gflops:
        parts.append(f"{format_rate(work.gflops)} GFLOP/s")
    elif work and work.gb_per_s and row.kind == "loop":
        parts.append(f"{format_rate(work.gb_per_s)} GB/s")
    return ", ".join(parts + ([verdict.label] if verdict and verdict.kind != "unknown" else []))
