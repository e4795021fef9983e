"""The flat table of the hot loops, as text that each format lays out in its own way."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from profile_codelet.profiler.model.profile import Row
from profile_codelet.reports.blocks import Block, Facts, Paragraph, Table
from profile_codelet.reports.columns.figure import InWorkTable, RowFigure, RowInRun, row_in_runs
from profile_codelet.reports.columns.selection import flat_figures
from profile_codelet.reports.columns.verdict import verdict_of
from profile_codelet.reports.view import (
    DEFAULT_MIN_COVERAGE_PCT,
    HOT_LOOP_PCT,
    Outline,
    heat_pct,
    is_runtime,
    own_pct,
    row_title,
)

TITLE = "Work of the hot loops"
UNKNOWN = "?"
LEAST_OWN_PCT = 1.0
MOST_LOOPS_ON_A_PAGE = 20


class WorkColumn(NamedTuple):
    figure: RowFigure
    look: InWorkTable
    cells: list[str]


class WorkTable(NamedTuple):
    """It has a line for each loop in each run that has the loop."""

    lines: list[RowInRun]
    columns: list[WorkColumn]
    left_out: int  # Hot loops for which there was no room.

    @property
    def is_empty(self) -> bool:
        return not (self.columns or self.verdicts)

    @property
    def reasons(self) -> list[str]:
        return list(dict.fromkeys(filter(None, map(reason_of, self.lines))))

    @property
    def verdicts(self) -> list[str]:
        """A cell for each line, or none at all."""
        cells = list(map(verdict_cell, self.lines))
        return cells if any(cells) else []

    @property
    def shares(self) -> dict[str, list[str]]:
        """Own time, and the other shares where they are why a loop is listed."""
        figures = [at.figures for at in self.lines if at.figures]
        shares = {"Own": [it.coverage_pct for it in figures]}
        if any(it.coverage_pct < HOT_LOOP_PCT <= it.inclusive_pct for it in figures):
            shares["Inclusive"] = [it.inclusive_pct for it in figures]
        if any(it.elapsed_pct - it.inclusive_pct >= HOT_LOOP_PCT / 2 for it in figures):
            shares["Elapsed"] = [it.elapsed_pct for it in figures]
        return {name: [f"{pct:.1f}" for pct in column] for name, column in shares.items()}

    @property
    def key(self) -> str:
        """How to read it."""
        marks = {cell[:1] for column in self.columns for cell in column.cells}
        first = self.lines[0]
        repeated = any(sum(run.trace.rounds_by_repeat) > 1 for run in first.profile.runs)
        once = "repetition" if first.run.trace.subject.codelet else "run"
        numbers = [cell.split()[0] for cell in self.verdicts if cell.startswith("#")]
        parts = ["figures include inner loops"] * bool(self.columns)
        parts += ["rates are per thread"] * any(at.work for at in self.lines)
        parts += [f"iterations per {once}"] * (repeated and len(first.profile.runs) > 1)
        parts += ["≥ is a partial sum"] * ("≥" in marks)
        parts += [f"{number} is Finding {number[1:]}" for number in numbers[:1]]
        text = "; ".join(parts)
        return text and f"{text[0].upper()}{text[1:]}."

    @property
    def nothing_known(self) -> list[Block]:
        """What is said in place of a table that is empty."""
        text = f"The hot loops' work is unknown: {'; '.join(self.reasons)}."
        return [Paragraph(text, "quiet")] if self.reasons else []

    @property
    def explanations(self) -> list[tuple[str, str]]:
        """The last run's verdicts that no finding explains, with the loops that each is about."""
        ids_by_text: dict[str, list[str]] = {}
        for at in self.lines:
            verdict = verdict_of(at) if at.run is at.profile.runs[-1] else None
            if verdict and verdict.finding is None and not verdict.is_inherited:
                ids_by_text.setdefault(verdict.text, []).append(str(at.row.loop_id))
        return [
            (f"Loop {first}", text + f" Likewise {', '.join(others)}." * bool(others))
            for text, (first, *others) in ids_by_text.items()
        ]


class HotLoops:
    """Which loops the table lists."""

    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._profile = outline.profile

    @cached_property
    def major(self) -> set[int]:
        """Always listed: the loops with 5% of the time, not counting that of such loops inside."""
        major: set[int] = set()
        listed_inside_pct: defaultdict[int | None, float] = defaultdict(float)
        for row in reversed(self._loops):
            whole_pct, inside_pct = heat_pct(row), listed_inside_pct[row.id]
            if max(own_pct(row), whole_pct - inside_pct) >= HOT_LOOP_PCT:
                major.add(row.id)
            listed_inside_pct[row.parent] += whole_pct if row.id in major else inside_pct
        return major

    @cached_property
    def rows(self) -> list[Row]:
        """By their own time."""
        least_pct = self._outline.view.min_coverage_pct
        if least_pct >= DEFAULT_MIN_COVERAGE_PCT:
            least_pct = max(least_pct, LEAST_OWN_PCT)
        hot = (
            row
            for row in self._loops
            if row.id in self.major or (own_pct(row) and own_pct(row) >= least_pct)
        )
        return sorted(hot, key=own_pct, reverse=True)

    @cached_property
    def with_enclosing(self) -> list[Row]:
        """Last come the loops that have a verdict for the time of those inside them."""
        listed = {row.id for row in self.rows}
        others = (row for row in self._loops if row.id not in listed and self._has_verdict(row))
        return [*self.rows, *sorted(others, key=heat_pct, reverse=True)]

    def first(self, most: int) -> list[Row]:
        """The major loops, and the hottest others as long as that makes no more than `most`."""
        others = [row.id for row in self.with_enclosing if row.id not in self.major]
        wanted = {*self.major, *others[: max(0, most - len(self.major))]}
        return [row for row in self.with_enclosing if row.id in wanted]

    def table(self, most: int, runs: Sequence[int] = ()) -> WorkTable:
        """By default, of all the runs."""
        listed = self.first(most)
        lines = [
            at
            for row in listed
            for at in row_in_runs(self._profile, row)
            if at.figures and (not runs or at.run_index in runs)
        ]
        return WorkTable(lines, list(self._columns(lines)), len(self.with_enclosing) - len(listed))

    @cached_property
    def _loops(self) -> list[Row]:
        """Those of which something is known. A runtime's own count only if hot and judged."""
        loops = []
        for row in self._outline.shown:
            if row.parent is None:
                is_folded = bool(self._outline.view.min_coverage_pct) and is_runtime(row)
            elif self._has_verdict(row):
                loops += [row] * (not is_folded or own_pct(row) >= HOT_LOOP_PCT)
            elif not is_folded and any(
                it and (it.work or it.bound or it.events) for it in row.runs
            ):
                loops.append(row)
        return loops

    def _has_verdict(self, row: Row) -> bool:
        return any(map(verdict_of, row_in_runs(self._profile, row)))

    @cached_property
    def _figures(self) -> list[RowFigure]:
        return list(flat_figures(self._profile))

    def _columns(self, lines: list[RowInRun]) -> Iterator[WorkColumn]:
        """Those in which some line has a figure."""
        for figure in self._figures if lines else ():
            if (look := figure.work_table) and any(texts := list(map(figure.shown_at, lines))):
                cells = [
                    text or (UNKNOWN if look.is_expected and at.work else "")
                    for text, at in zip(texts, lines, strict=True)
                ]
                yield WorkColumn(figure, look, cells)


def reason_of(at: RowInRun) -> str | None:
    """Why figures are missing or partial."""
    if not at.work:
        return None
    partial = f"{at.work.uncounted_pct:.0f}% of its time was not counted" if at.is_partial else None
    return at.work.unknown or partial


def verdict_cell(at: RowInRun) -> str:
    """`#2 not vectorised`. Only the last run's findings are shown, so only they have numbers."""
    if not (verdict := verdict_of(at)):
        return ""
    if verdict.finding is None or at.run is not at.profile.runs[-1]:
        return verdict.label
    return f"#{verdict.finding + 1} {verdict.label}"


def work_blocks(outline: Outline) -> list[Block]:
    """For Markdown and HTML, which have room for every column."""
    loops = HotLoops(outline)
    table = loops.table(len(loops.with_enclosing) if outline.view.is_full else MOST_LOOPS_ON_A_PAGE)
    if table.is_empty:
        return table.nothing_known
    columns = [("Loop", [row_title(at.row) for at in table.lines])]
    if len(outline.profile.runs) > 1:
        columns.append(("Run", [at.run.name for at in table.lines]))
    columns += [(f"{name} time (%)", cells) for name, cells in table.shares.items()]
    columns += [(column.figure.title, column.cells) for column in table.columns]
    if table.verdicts:
        columns.append(("Verdict", table.verdicts))
    if table.reasons:
        columns.append(("Why unknown", [reason_of(at) or "" for at in table.lines]))
    names, cells = zip(*columns, strict=True)
    more = f" {table.left_out:,} more are hot: see --full." if table.left_out else ""
    blocks: list[Block] = [Table(names, list(zip(*cells, strict=True)), TITLE)]
    blocks.append(Paragraph(table.key + more, "quiet"))
    return blocks + [Facts(table.explanations)] * bool(table.explanations)
