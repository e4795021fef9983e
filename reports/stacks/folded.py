"""Folded stacks, one to a line."""

from profile_codelet.profiler.model.profile import Profile
from profile_codelet.reports.stacks.paths import UNFOLLOWED_NAME, timed_stacks
from profile_codelet.reports.text import printable
from profile_codelet.reports.view import row_label


def folded_text(profile: Profile) -> str:
    """`main;Loop 1 - a.c:3-9;exp 1500`, in microseconds. Each of several runs is a root."""
    names = [printable(row_label(row, with_module=False)).replace(";", ",") for row in profile.rows]
    lines = []
    for run in profile.runs:
        root = [run.name] if len(profile.runs) > 1 else []
        for rows, seconds in timed_stacks(run):
            frames = [UNFOLLOWED_NAME if row is None else names[row] for row in rows]
            lines.append(f"{';'.join(root + frames)} {round(seconds * 1e6)}\n")
    return "".join(lines)
