"""A profile in the terminal: by default, as much of it as fits on one screen."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from rich.console import Console
from rich.segment import Segment, Segments
from rich.text import Text

from profile_codelet.profiler.model.profile import Profile
from profile_codelet.reports.blocks import Block, Facts, Paragraph
from profile_codelet.reports.sections.comparison import cause_blocks
from profile_codelet.reports.sections.diagnosis import diagnosis_notes, finding_blocks
from profile_codelet.reports.sections.heading import heading_blocks, profile_title
from profile_codelet.reports.sections.hidden_costs import event_blocks, fault_blocks
from profile_codelet.reports.sections.notes import (
    callers_table,
    hidden_blocks,
    thread_blocks,
    warning_blocks,
)
from profile_codelet.reports.sections.python import MAJOR_LINE_PCT, leading_lines, package_blocks
from profile_codelet.reports.sections.work_table import HotLoops, WorkTable
from profile_codelet.reports.terminal.blocks import blocks_height, print_blocks, print_title
from profile_codelet.reports.terminal.budget import SCREEN_COLUMNS, Contents, within_screen
from profile_codelet.reports.terminal.pruning import Pruning
from profile_codelet.reports.terminal.python import python_table
from profile_codelet.reports.terminal.timeline import timeline_lines
from profile_codelet.reports.terminal.tree import HEADER_LINES, tree_lines
from profile_codelet.reports.terminal.work import LoopLines
from profile_codelet.reports.text import counted
from profile_codelet.reports.view import Outline, View

MOST_LOOPS_IN_TWO_RUNS = 4
MOST_ROWS_UNDER_A_LINE = 3


class Section(NamedTuple):
    """An empty line, lines that are fitted to the width, and blocks that follow without a gap."""

    lines: Sequence[Text] = ()
    blocks: Sequence[Block] = ()
    more_blocks: Sequence[Block] = ()


def print_profile(console: Console, profile: Profile, view: View) -> None:
    outline = Outline(profile, view)
    print_title(console, profile_title(profile))
    print_blocks(console, heading_blocks(profile))
    if not profile.runs:
        _print_section(console, Section(list(tree_lines(outline, console.width))))
        return
    report = _Report(outline)
    contents, shown = report.whole, outline
    if not view.is_full:
        pruning = Pruning(outline)
        contents = report.fitted(pruning, max(console.width, SCREEN_COLUMNS))
        shown = pruning.outline_within(contents.tree_lines)
    tree = Section(list(tree_lines(shown, console.width)), _tree_notes(shown))
    python, loops, *rest, last = report.sections(contents, console.width)
    for section in (python, loops, tree, *rest, Section(blocks=thread_blocks(outline)), last):
        _print_section(console, section)


class _Report:
    """The parts around the tree, each in any size."""

    def __init__(self, outline: Outline) -> None:
        self._outline, self._run = outline, outline.profile.runs[-1]
        self._loops = HotLoops(outline)
        self._table = cache(self._table_of)
        self._loop_lines = cache(self._loop_lines_of)
        self._timeline = cache(lambda width: list(timeline_lines(outline, width)))
        self._python_lines = leading_lines(self._run, outline.view)
        self._python_table = cache(self._python_table_of)
        self._packages = package_blocks(self._run, outline.view) if outline.view.is_full else []
        self._causes = cause_blocks(outline)
        self._callers = callers_table(outline)
        self._faults, self._events = fault_blocks(outline.profile), event_blocks(outline.profile)
        self._notes = [*diagnosis_notes(self._run), *warning_blocks(outline.profile)]
        loops, findings = len(self._loops.with_enclosing), len(self._run.diagnosis.findings)
        self.whole = Contents(
            loops=loops,
            explanations=loops,
            reasons=1,
            findings=findings,
            headlines=findings,
            callers=len(self._callers.rows) if self._callers else 0,
            page_faults=bool(self._faults),
            timeline=bool(self._timeline(SCREEN_COLUMNS)),
            python_lines=len(self._python_lines),
            python_rows=len(self._python_lines),
        )

    def fitted(self, pruning: Pruning, width: int) -> Contents:
        """`--per-thread` was asked for, so its tables come on top."""
        profile = self._outline.profile
        heights: dict[str, int] = {}

        def of_blocks(blocks: Sequence[Block]) -> int:
            if (key := repr(blocks)) not in heights:
                heights[key] = blocks_height(blocks, width)
            return heights[key]

        def of_section(section: Section) -> int:
            height = len(section.lines) + of_blocks(section.blocks) + of_blocks(section.more_blocks)
            return height + bool(height)

        heading = of_blocks([Paragraph(profile_title(profile))]) + of_blocks(
            heading_blocks(profile)
        )
        tree_frame = 1 + HEADER_LINES + 1 + len(_folded_blocks(self._outline))

        def height(contents: Contents) -> int:
            tree = tree_frame + pruning.lines_within(contents.tree_lines)
            return heading + tree + sum(map(of_section, self.sections(contents, width)))

        whole = self.whole._replace(tree_lines=pruning.all_lines)
        major_lines = sum(it.share_pct >= MAJOR_LINE_PCT for it in self._python_lines)
        return within_screen(whole, Contents(pruning.major_lines, python_lines=major_lines), height)

    def sections(self, contents: Contents, width: int) -> list[Section]:
        callers = self._callers and self._callers._replace(
            rows=self._callers.rows[: contents.callers]
        )
        return [
            Section(self._python_table(contents.python_lines, contents.python_rows, width)),
            self._loops_section(contents, width),
            Section(blocks=self._packages),
            Section(blocks=self._causes),
            Section(blocks=[*(self._faults if contents.page_faults else ()), *self._events]),
            Section(self._timeline(width) if contents.timeline else ()),
            Section(blocks=[callers] if callers and callers.rows else ()),
            Section(blocks=finding_blocks(self._run, contents.findings, contents.headlines)),
            Section(blocks=[*self._notes, *self._left_out(contents, width)]),
        ]

    def _python_table_of(self, lines: int, explained: int, width: int) -> list[Text]:
        rows_each = MOST_ROWS_UNDER_A_LINE if self._outline.view.is_full else 1
        shown = self._python_lines[:lines]
        return list(python_table(self._outline.profile, shown, explained, rows_each, width))

    def _table_of(self, loops: int) -> WorkTable:
        """One screen has room for the first run and the last; with many loops, for the last."""
        if self._outline.view.is_full:
            return self._loops.table(loops)
        last = len(self._outline.profile.runs) - 1
        has_room = len(self._loops.major) <= MOST_LOOPS_IN_TWO_RUNS
        return self._loops.table(loops, (0, last) if has_room else (last,))

    def _loop_lines_of(self, loops: int, reasons: int, width: int) -> tuple[list[Text], int]:
        lines = LoopLines(self._table(loops), width, self._outline.view.is_full, bool(reasons))
        return list(lines), lines.dropped_columns

    def _loops_section(self, contents: Contents, width: int) -> Section:
        table = self._table(contents.loops)
        if table.is_empty:
            return Section(blocks=table.nothing_known)
        lines, _ = self._loop_lines(contents.loops, contents.reasons, width)
        reasons = enumerate(table.reasons if contents.reasons else (), 1)
        notes = [*(f"[{number}] {reason}" for number, reason in reasons), table.key]
        explanations = table.explanations[: contents.explanations]
        return Section(
            lines,
            [Paragraph(text, "quiet") for text in notes if text],
            [Facts(explanations)] * bool(explanations),
        )

    def _left_out(self, contents: Contents, width: int) -> list[Block]:
        if self._outline.view.is_full or not (parts := list(self._missing(contents, width))):
            return []
        text = f"Left out: {', '.join(parts)}. `report --full` shows all this."
        return [Paragraph(text, "quiet")]

    def _missing(self, contents: Contents, width: int) -> Iterator[str]:
        whole, table = self.whole, self._table(contents.loops)
        if lines := whole.python_lines - contents.python_lines:
            yield counted(lines, "Python line")
        if findings := whole.findings - contents.findings:
            yield f"the advice of {counted(findings, 'finding')}"
        if not table.is_empty:
            _, columns = self._loop_lines(contents.loops, contents.reasons, width)
            runs = len(self._outline.profile.runs) - len({at.run_index for at in table.lines})
            sizes = ((table.left_out, "row"), (columns, "column"), (runs, "run"))
            if counts := [counted(count, noun) for count, noun in sizes if count]:
                yield f"more of the hot loops ({', '.join(counts)})"
            if len(table.explanations) > contents.explanations:
                yield "the verdicts' evidence"
            if table.reasons and not contents.reasons:
                yield "why figures are unknown"
        if callers := whole.callers - contents.callers:
            yield counted(callers, "caller")
        if whole.page_faults > contents.page_faults:
            yield "page faults"
        if whole.timeline > contents.timeline:
            yield "the timeline"


def _tree_notes(outline: Outline) -> list[Block]:
    return [*hidden_blocks(outline), *_folded_blocks(outline)]


def _folded_blocks(outline: Outline) -> list[Block]:
    if not any(outline.is_folded(row) and row.id in outline.children for row in outline.shown):
        return []
    return [Paragraph("Loops in Python, OpenMP, MPI and pthreads themselves are folded.", "quiet")]


def _print_section(console: Console, section: Section) -> None:
    if any(section):
        console.line()
        _print_lines(console, section.lines)
        print_blocks(console, section.blocks)
        print_blocks(console, section.more_blocks)


def _print_lines(console: Console, lines: Iterable[Text]) -> None:
    """They are already fitted to the width, so rich's slow layout is passed by."""
    segments: list[Segment] = [
        part for line in lines for part in Text.assemble(line).render(console, end="\n")
    ]
    if segments:
        console.print(Segments(segments), crop=False)
