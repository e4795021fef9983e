"""Folded stacks, one to a line."""

from functools import cache

from profile_codelet.profiler.model.profile import Profile
from profile_codelet.profiler.model.python import PythonPlace
from profile_codelet.reports.stacks.paths import UNFOLLOWED_NAME, python_label, timed_stacks
from profile_codelet.reports.text import printable
from profile_codelet.reports.view import row_label


def folded_text(profile: Profile) -> str:
    """`main;Loop 1 - a.c:3-9;exp 1500`, in microseconds. Each of several runs is a root."""

    @cache
    def name(step: int | PythonPlace | None) -> str:
        if step is None:
            return UNFOLLOWED_NAME
        label = (
            row_label(profile.rows[step], False) if isinstance(step, int) else python_label(step)
        )
        return printable(label).replace(";", ",")

    lines = []
    for run in profile.runs:
        root = [run.name] if len(profile.runs) > 1 else []
        for steps, seconds in timed_stacks(run):
            lines.append(f"{';'.join([*root, *map(name, steps)])} {round(seconds * 1e6)}\n")
    return "".join(lines)
