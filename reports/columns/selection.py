"""Which of the registry's figures a profile has columns for."""

from collections.abc import Iterator, Sequence
from typing import Any

from profile_codelet.profiler.model.profile import Profile
from profile_codelet.reports.columns import registry
from profile_codelet.reports.columns.figure import RowFigure, RowInRun, row_in_runs
from profile_codelet.reports.view import Outline


def flat_figures(profile: Profile, figures: Sequence[RowFigure] = ()) -> Iterator[RowFigure]:
    """By default the registry's. A mapping gives one figure for each key that any row has."""
    for figure in figures or registry.ROW_FIGURES:
        if figure.keyed:
            keys = {key for mapping in _known_values(figure, profile) for key in mapping}
            yield from (_of_key(figure, key) for key in sorted(keys))
        else:
            yield figure


def shown_figures(outline: Outline) -> list[RowFigure]:
    """Those that people see, in the registry's order."""

    def is_shown(figure: RowFigure) -> bool:
        if figure.shown:
            return figure.shown(outline)
        has_place = figure.terminal or figure.terminal_compared or figure.markdown or figure.html
        return bool(has_place) and any(True for _ in _known_values(figure, outline.profile))

    return list(filter(is_shown, flat_figures(outline.profile)))


def _known_values(figure: RowFigure, profile: Profile) -> Iterator[Any]:
    values = (figure.value(at) for row in profile.rows for at in row_in_runs(profile, row))
    return (value for value in values if value is not None)


def _of_key(figure: RowFigure, key: str) -> RowFigure:
    def read(at: RowInRun) -> object:
        return (figure.value(at) or {}).get(key)

    title = f"{figure.title} {key}".strip()
    return figure._replace(name=f"{figure.name}.{key}", title=title, keyed=False, read=read)
