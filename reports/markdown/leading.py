"""The hottest lines and loops above the tree: in lists, as scripts take the first table for it."""

from profile_codelet.reports.blocks import Block, Facts, Paragraph
from profile_codelet.reports.sections import python
from profile_codelet.reports.sections.work_table import UNKNOWN, HotLoops
from profile_codelet.reports.view import Outline, row_title

LEADING_LINES, LEADING_LOOPS = 8, 5
UNITS = {"work.trips": "trips", "work.gflops": "GFLOP/s", "work.gb_per_s": "GB/s"}


def leading_python_blocks(outline: Outline) -> list[Block]:
    """Of the last run."""
    profile = outline.profile
    lines = [it for run in profile.runs[-1:] for it in python.leading_lines(run, outline.view)]
    items = [
        (
            f"{python.line_place(it)} {it.function}",
            f"{it.share_pct:.1f}% (interpreter {it.interpreter_pct:.1f}, native "
            f"{it.native_pct:.1f}, kernel {it.kernel_pct:.1f})"
            + "".join(f" — {part.text}" for part in python.rows_beneath(profile, it, 1)),
        )
        for it in lines[:LEADING_LINES]
    ]
    suffix = f" of {profile.runs[-1].name}" if len(profile.runs) > 1 else ""
    return [Paragraph(f"{python.TITLE}{suffix}:"), Facts(items)] if items else []


def leading_loops_blocks(outline: Outline) -> list[Block]:
    """Of the last run."""
    runs, loops = outline.profile.runs, HotLoops(outline)
    table = loops.table(min(LEADING_LOOPS, len(loops.rows)), [len(runs) - 1])
    if table.is_empty:
        return []
    shares, verdicts = table.shares, table.verdicts
    columns = [(it.cells, UNITS[it.figure.name]) for it in table.columns if it.figure.name in UNITS]
    items = []
    for index, at in enumerate(table.lines):
        parts = [f"{cells[index]}% {name.lower()}" for name, cells in shares.items()]
        parts += [
            f"{cells[index]} {unit}" for cells, unit in columns if cells[index].strip(UNKNOWN)
        ]
        verdict = f" — {verdicts[index]}" if verdicts and verdicts[index] else ""
        items.append((row_title(at.row), ", ".join(parts) + verdict))
    title = f"Hot loops of {runs[-1].name}:" if len(runs) > 1 else "Hot loops:"
    return [Paragraph(title), Facts(items)]
