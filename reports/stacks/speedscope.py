"""The file format of speedscope."""

from profile_codelet.profiler.model.profile import Profile, Row
from profile_codelet.reports.stacks.paths import UNFOLLOWED_NAME, timed_stacks
from profile_codelet.reports.view import row_label


def speedscope_data(profile: Profile) -> dict[str, object]:
    unfollowed = len(profile.rows)
    frames = [*map(_speedscope_frame, profile.rows), {"name": UNFOLLOWED_NAME}]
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
