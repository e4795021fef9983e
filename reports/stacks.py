"""Stacks with loops as frames, for speedscope and for flame-graph scripts."""

from collections.abc import Iterator

from profile_codelet.profiler.model.profile import Profile, Row, Run
from profile_codelet.reports.text import printable
from profile_codelet.reports.view import row_label

UNFOLLOWED_NAME = "[stack not followed]"


def speedscope_data(profile: Profile) -> dict[str, object]:
    unfollowed = len(profile.rows)
    frames = [*map(_speedscope_frame, profile.rows), {"name": UNFOLLOWED_NAME}]
    profiles = []
    for run in profile.runs:
        stacks = list(_stacks(run))
        profiles.append(
            {
                "type": "sampled",
                "name": f"{run.name}: {run.trace.subject.title}",
                "unit": "seconds",
                "startValue": 0,
                "endValue": run.cpu_s,
                "samples": [
                    [unfollowed if it is None else it for it in rows] for rows, _ in stacks
                ],
                "weights": [seconds for _, seconds in stacks],
            }
        )
    return {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "exporter": "profile-codelet",
        "shared": {"frames": frames},
        "profiles": profiles,
    }


def _speedscope_frame(row: Row) -> dict[str, object]:
    place = {"file": row.source.file, "line": row.source.line} if row.source else {}
    return {"name": row_label(row, with_module=False), **place}


def folded_text(profile: Profile) -> str:
    """`main;Loop 1 - a.c:3-9;exp 1500`, in microseconds. Each of several runs is a root."""
    names = [printable(row_label(row, with_module=False)).replace(";", ",") for row in profile.rows]
    lines = []
    for run in profile.runs:
        root = [run.name] if len(profile.runs) > 1 else []
        for rows, seconds in _stacks(run):
            frames = [UNFOLLOWED_NAME if row is None else names[row] for row in rows]
            lines.append(f"{';'.join(root + frames)} {round(seconds * 1e6)}\n")
    return "".join(lines)


def _stacks(run: Run) -> Iterator[tuple[tuple[int | None, ...], float]]:
    """Each stack that has time of its own, outermost row first."""
    paths: list[tuple[int | None, ...]] = []
    for node in run.stacks:
        paths.append((*(() if node.parent is None else paths[node.parent]), node.row))
        if node.own_s:
            yield paths[-1], node.own_s
