"""Matches the objectives that the user named with the metrics that there are."""

from collections.abc import Sequence
from dataclasses import replace

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.tuning import Objective
from profile_codelet.profiler.storage.table import name_key


def resolve_objectives(named: Sequence[Objective], metrics: Sequence[str]) -> list[Objective]:
    """Names may differ in letter case and punctuation, as long as that leaves no doubt."""
    resolved: dict[str, Objective] = {}
    for objective in named:
        matches = [name for name in metrics if name == objective.metric] or [
            name for name in metrics if name_key(name) == name_key(objective.metric)
        ]
        if len(matches) != 1:
            remedy = (
                f"name one of {', '.join(metrics)}" if metrics else "the file holds choices only"
            )
            raise UserError(f"there is no measurement called {objective.metric!r}; {remedy}")
        if matches[0] in resolved:
            raise UserError(f"{matches[0]} is named twice; either minimize or maximize it")
        resolved[matches[0]] = replace(objective, metric=matches[0])
    return list(resolved.values())
