"""Which rows of a profile people see, and what they are called."""

import re
from collections.abc import Set
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from profile_codelet.profiler.model.profile import USER_CATEGORIES, Profile, Row, RowRun
from profile_codelet.reports.places import notes_text, statement_place

DEFAULT_MIN_COVERAGE_PCT = 0.5
HOT_LOOP_PCT = 5.0
RUNTIME_CATEGORIES = frozenset({"Python", "OMP", "MPI", "Pthread"})
NAMELESS = re.compile(r"sub_[0-9a-f]+")
PYTHON_ABI_TAG = re.compile(r"\.cpython-[\w-]+(?=\.so$)")


class View(NamedTuple):
    """A row is hidden when its inclusive coverage, with its calls, is lower in every run."""

    min_coverage_pct: float = DEFAULT_MIN_COVERAGE_PCT
    per_thread: bool = False
    lifts_budget: bool = False

    @property
    def is_full(self) -> bool:
        """Otherwise the terminal shows what fits on one screen. Choosing the rows lifts that."""
        return self.lifts_budget or self.min_coverage_pct != DEFAULT_MIN_COVERAGE_PCT


class TreeEntry(NamedTuple):
    """A row's own line in the tree, or that of a callee beneath it."""

    row: int
    callee: int | None = None


class Outline:
    """The tree of a profile's rows under a view; with `kept`, only that part of it."""

    def __init__(self, profile: Profile, view: View, kept: Set[TreeEntry] | None = None) -> None:
        self.profile = profile
        self.view = view
        self.kept = kept

    @cached_property
    def shown(self) -> list[Row]:
        rows = self.profile.rows
        if not self.profile.runs:
            return list(rows)
        if self.kept is not None:
            return [rows[it.row] for it in sorted(it for it in self.kept if it.callee is None)]
        wanted: set[int | None] = set()
        for row in rows:
            if row.parent is None:
                is_users = _is_users(row)
            if _weight_pct(row, is_users) >= self.view.min_coverage_pct:
                wanted.add(row.id)
        for row in reversed(rows):
            if row.id in wanted:
                wanted.add(row.parent)
        return [row for row in rows if row.id in wanted]

    @cached_property
    def children(self) -> dict[int | None, list[Row]]:
        """The rows shown, by their parent's id."""
        children: dict[int | None, list[Row]] = {}
        for row in self.shown:
            children.setdefault(row.parent, []).append(row)
        return children

    @cached_property
    def _parents(self) -> set[int | None]:
        return {row.parent for row in self.profile.rows}

    def is_folded(self, row: Row) -> bool:
        """The insides of an interpreter or a runtime are not the user's to tune."""
        return bool(self.view.min_coverage_pct) and is_runtime(row)

    def mark(self, row: Row) -> str:
        return "►" if row.id in self._parents else "○"

    @cached_property
    def is_threaded(self) -> bool:
        return any(sum(t.samples > 0 for t in run.threads) > 1 for run in self.profile.runs)

    @cached_property
    def is_scaling(self) -> bool:
        return any(run.efficiency_pct is not None for run in self.profile.runs)

    @cached_property
    def has_calls(self) -> bool:
        return any(run.trace.recording.has_stacks for run in self.profile.runs)

    @cached_property
    def has_work(self) -> bool:
        return any(it and it.work for row in self.profile.rows for it in row.runs)

    @cached_property
    def hot_path(self) -> set[int]:
        """From the heaviest function down to its heaviest loop; by elapsed time with threads."""

        def heat(row: Row) -> float:
            figures = row.runs[-1] if row.runs else None
            if figures is None:
                return 0.0
            return figures.elapsed_pct if self.is_threaded else figures.inclusive_pct

        path: set[int] = set()
        candidates = self.children.get(None)
        while candidates and heat(hottest := max(candidates, key=heat)) > 0:
            path.add(hottest.id)
            candidates = self.children.get(hottest.id)
        return path

    def hot_loops(self, most: int) -> list[Row]:
        """The loops with the most time of their own, in any run."""
        hot = [row for row in self.shown if row.kind == "loop" and own_pct(row) >= HOT_LOOP_PCT]
        return sorted(hot, key=own_pct, reverse=True)[:most]

    def callees(self, row: Row) -> list[tuple[Row, list[float | None]]]:
        """The functions that the row's own code calls, with the calls' share in each run."""
        shares: dict[int, list[float | None]] = {}
        for run, figures in enumerate(row.runs):
            for call in figures.callees if figures else ():
                shares.setdefault(call.row, [None] * len(row.runs))[run] = call.share_pct
        return [
            (self.profile.rows[callee], by_run)
            for callee, by_run in shares.items()
            if max(share or 0.0 for share in by_run) >= self.view.min_coverage_pct
            and (self.kept is None or TreeEntry(row.id, callee) in self.kept)
        ]

    def hidden_pct(self, run: int) -> float:
        """The share of the run's time that lies in hidden rows."""
        shown = {row.id for row in self.shown}
        return sum(
            figures.inclusive_pct
            for row in self.profile.rows
            if row.id not in shown
            and (row.parent is None or row.parent in shown)
            and (figures := row.runs[run])
        )


def own_pct(loop: Row) -> float:
    """Without its inner loops, in the run where that is largest."""
    return max((figures.coverage_pct for figures in loop.runs if figures), default=0.0)


def heat_pct(row: Row) -> float:
    """With its inner loops: the most that it takes of any run's CPU time or elapsed time."""
    return max((max(it.inclusive_pct, it.elapsed_pct) for it in row.runs if it), default=0.0)


def is_runtime(row: Row) -> bool:
    return any(RUNTIME_CATEGORIES.intersection(it.categories or ()) for it in row.runs if it)


def _is_users(function: Row) -> bool:
    return any(USER_CATEGORIES.intersection(it.categories or ()) for it in function.runs if it)


def _weight_pct(row: Row, is_users: bool) -> float:
    """Calls count in the user's code only: start-up and interpreter frames lie under everything."""
    with_calls = is_users and (row.kind == "loop" or row.source is not None)
    shares = (share_with_calls_pct(it) if with_calls else it.inclusive_pct for it in row.runs if it)
    return max(shares, default=0.0)


def share_with_calls_pct(figures: RowRun) -> float:
    return figures.inclusive_pct if figures.with_calls_pct is None else figures.with_calls_pct


def row_place(row: Row) -> str:
    """`conv.c:78-101`, or the address where there are no lines."""
    if row.source is None:
        return statement_place(row)
    first, last = row.source.first, row.source.last
    return f"{PurePosixPath(row.source.file).name}:{first}-{last}"


def row_label(row: Row, with_module: bool = True) -> str:
    """A function's name, or `Loop 4 - conv.c:78-101 - conv.so [...]`."""
    if row.kind == "function":
        return row.name
    parts = [row.name, row_place(row), row.module if with_module else ""]
    regions = " [...]" if row.source and row.source.scattered else ""
    return " - ".join(filter(None, parts)) + regions


def row_title(row: Row, with_notes: bool = True) -> str:
    """Names a row away from the tree: `solve, Loop 4 - solver.c:78-101`."""
    function = row.function + (
        f" ({short_module(row)})" if NAMELESS.fullmatch(row.function) else ""
    )
    if row.kind == "function":
        return function
    return f"{function}, {row_label(row, False)}{notes_text(row) * with_notes}"


def short_module(row: Row) -> str:
    return PYTHON_ABI_TAG.sub("", row.module)
