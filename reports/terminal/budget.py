"""Shares the lines of one screen among the parts of a report."""

from collections.abc import Callable
from typing import NamedTuple

from profile_codelet.profiler.model.diagnosis import SHOWN_FINDINGS

SCREEN_LINES = 60
SCREEN_COLUMNS = 100
"""A narrower terminal gets the same contents, in more lines."""
LEAST_TREE_LINES = 8
MOST_MAJOR_TREE_LINES = 18
LEAST_PYTHON_LINES, MOST_MAJOR_PYTHON_LINES = 3, 10


class Contents(NamedTuple):
    """How much of each part is shown."""

    tree_lines: int = 0
    loops: int = 0  # Those with 5% of the time are listed in any case.
    explanations: int = 0  # Of verdicts.
    reasons: int = 0  # 1 with the notes on why figures are unknown.
    findings: int = 0  # In full.
    headlines: int = 0  # Findings that are named, in full or in a line.
    callers: int = 0
    page_faults: int = 0
    timeline: int = 0
    python_lines: int = 0
    python_rows: int = 0  # So many of those lines have what ran beneath them.


def within_screen(whole: Contents, major: Contents, height: Callable[[Contents], int]) -> Contents:
    """The first finding, the major loops and lines and the top of the tree stay in any case."""
    least = Contents(
        tree_lines=LEAST_TREE_LINES // (2 if whole.python_lines else 1),
        findings=1,
        headlines=SHOWN_FINDINGS,
        python_lines=min(max(major.python_lines, LEAST_PYTHON_LINES), MOST_MAJOR_PYTHON_LINES),
    )
    contents = Contents(*map(min, least, whole))
    # The most wanted first.
    wishes = [
        ("python_rows", least.python_lines),
        ("python_lines", 8),
        ("findings", SHOWN_FINDINGS if whole.python_lines else 1),
        ("tree_lines", min(major.tree_lines, MOST_MAJOR_TREE_LINES)),
        ("loops", 3),
        ("callers", 3),
        ("findings", 2),
        ("explanations", 3),
        ("tree_lines", 14),
        ("findings", SHOWN_FINDINGS),
        ("headlines", 6),
        ("python_lines", 12),
        ("python_rows", 12),
        ("loops", 5),
        ("page_faults", 1),
        ("tree_lines", 24),
        ("loops", 8),
        ("explanations", 8),
        ("reasons", 1),
        ("timeline", 1),
        ("callers", SCREEN_LINES),
        ("tree_lines", SCREEN_LINES),
        ("headlines", SCREEN_LINES),
    ]
    for part, wanted in wishes:
        for amount in range(getattr(contents, part) + 1, min(wanted, getattr(whole, part)) + 1):
            larger = contents._replace(**{part: amount})
            # What takes no line of its own is free, even on a screen that is already too full.
            if height(larger) > max(SCREEN_LINES, height(contents)):
                break
            contents = larger
    return contents
