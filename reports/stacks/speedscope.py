"""The file format of speedscope."""

from profile_codelet.profiler.model.profile import Profile, Row
from profile_codelet.profiler.model.python import PythonPlace
from profile_codelet.reports.stacks.paths import UNFOLLOWED_NAME, python_label, timed_stacks
from profile_codelet.reports.view import row_label


def speedscope_data(profile: Profile) -> dict[str, object]:
    unfollowed = len(profile.rows)
    frames = [*map(_speedscope_frame, profile.rows), {"name": UNFOLLOWED_NAME}]
    python: dict[PythonPlace, int] = {}

    def number(step: int | PythonPlace | None) -> int:
        if isinstance(step, PythonPlace):
            return python.setdefault(step, unfollowed + 1 + len(python))
        return unfollowed if step is None else step

    profiles = []
    for run in profile.runs:
        stacks = list(timed_stacks(run))
        profiles.append(
            {
                "type": "sampled",
                "name": f"{run.name}: {run.trace.subject.title}",
                "unit": "seconds",
                "startValue": 0,
                "endValue": run.cpu_s,
                "samples": [list(map(number, steps)) for steps, _ in stacks],
                "weights": [seconds for _, seconds in stacks],
            }
        )
    return {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "exporter": "profile-codelet",
        "shared": {"frames": [*frames, *map(_python_frame, python)]},
        "profiles": profiles,
    }


def _speedscope_frame(row: Row) -> dict[str, object]:
    place = {"file": row.source.file, "line": row.source.line} if row.source else {}
    return {"name": row_label(row, with_module=False), **place}


def _python_frame(place: PythonPlace) -> dict[str, object]:
    source = {"file": place.file, "line": place.line} if place.line else {}
    return {"name": python_label(place), **source}
