"""A whole profile in the terminal."""

from collections.abc import Iterable

from rich.console import Console
from rich.segment import Segment, Segments
from rich.text import Text

from profile_codelet.profiler.model.profile import Profile
from profile_codelet.reports.blocks import Block, Paragraph
from profile_codelet.reports.sections.comparison import cause_blocks
from profile_codelet.reports.sections.heading import heading_blocks, profile_title
from profile_codelet.reports.sections.hidden_costs import hidden_cost_blocks
from profile_codelet.reports.sections.notes import closing_blocks, hidden_blocks
from profile_codelet.reports.terminal.blocks import print_blocks, print_title
from profile_codelet.reports.terminal.timeline import timeline_lines
from profile_codelet.reports.terminal.tree import tree_lines
from profile_codelet.reports.terminal.work import terminal_work_table, work_lines, work_notes
from profile_codelet.reports.view import Outline, View


def print_profile(console: Console, profile: Profile, view: View) -> None:
    outline = Outline(profile, view)
    print_title(console, profile_title(profile))
    print_blocks(console, heading_blocks(profile))
    _print_lines(console, tree_lines(outline, console.width))
    print_blocks(console, [*hidden_blocks(outline), *_folded_blocks(outline)])
    _print_apart(console, cause_blocks(outline))
    work = terminal_work_table(outline)
    _print_lines(console, work_lines(work, console.width))
    print_blocks(console, work_notes(work))
    _print_apart(console, hidden_cost_blocks(profile))
    _print_lines(console, timeline_lines(outline, console.width))
    _print_apart(console, closing_blocks(outline))


def _print_apart(console: Console, blocks: list[Block]) -> None:
    if blocks:
        console.line()
        print_blocks(console, blocks)


def _folded_blocks(outline: Outline) -> list[Block]:
    if not any(outline.is_folded(row) and row.id in outline.children for row in outline.shown):
        return []
    return [Paragraph("Loops in Python, OpenMP, MPI and pthreads themselves are folded.", "quiet")]


def _print_lines(console: Console, lines: Iterable[Text]) -> None:
    """They are already fitted to the width, so rich's slow layout is passed by."""
    segments = [part for line in lines for part in Text.assemble(line).render(console, end="\n")]
    if segments:
        console.print(Segments([Segment.line(), *segments]), crop=False)
