"""`tune --from`: points that were measured before, here or by another tool."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from profile_codelet.profiler.analysis.tuning import with_front
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.text import counted
from profile_codelet.profiler.model.tuning import OK, Exploration, Objective
from profile_codelet.profiler.storage.points_json import parse_points_json
from profile_codelet.profiler.storage.points_table import parse_points_table
from profile_codelet.profiler.storage.table import LIMIT_BYTES
from profile_codelet.profiler.storage.text import read_text_file
from profile_codelet.profiler.tuning.objectives import resolve_objectives


def load_exploration(
    path: Path,
    objectives: Sequence[Objective],
    choice_names: Sequence[str],
    metric_names: Sequence[str] = (),
) -> Exploration:
    """With `objectives` the front is worked out anew; without, it is the file's own."""
    file = read_text_file(path, LIMIT_BYTES)
    if path.suffix.lower() == ".json" or re.match(r"\s*(\{|\[\s*\{)", file.text):
        if metric_names:
            raise UserError(f"{path} says itself what its measurements are; leave out --metric")
        saved = parse_points_json(file.text, str(path))
    else:
        named = [objective.metric for objective in objectives]
        saved = parse_points_table(file.text, str(path), named, choice_names, metric_names)
    if not saved.points:
        raise UserError(f"{path} holds no points; give the result of a search")
    objectives = resolve_objectives(objectives, saved.metric_names)
    if objectives and objectives != list(saved.objectives):
        # A search's conclusions hold only for the objectives that it had.
        kept = () if saved.objectives else saved.notes
        saved = replace(saved, objectives=objectives, confirmation=None, best=None, notes=kept)
    notes = [*saved.notes, *file.notes]
    if objectives:
        saved = replace(saved, points=with_front(saved.points, objectives))
        if gaps := sum(p.status == OK and not p.can_compete(objectives) for p in saved.points):
            notes.append(f"Left off the front for lack of a value: {counted(gaps, 'point')}.")
    elif saved.metric_names and not any(point.pareto for point in saved.points):
        notes.append("For a Pareto front, add --minimize COLUMN or --maximize COLUMN.")
    return replace(saved, title=saved.title or f"Points of {path}", notes=[*dict.fromkeys(notes)])
