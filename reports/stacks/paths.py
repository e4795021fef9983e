"""A run's tree of stacks as paths from the root."""

from collections.abc import Iterator

from profile_codelet.profiler.model.profile import Run

UNFOLLOWED_NAME = "[stack not followed]"


def timed_stacks(run: Run) -> Iterator[tuple[tuple[int | None, ...], float]]:
    """Each stack that has time of its own, outermost row first."""
    paths: list[tuple[int | None, ...]] = []
    for node in run.stacks:
        paths.append((*(() if node.parent is None else paths[node.parent]), node.row))
        if node.own_s:
            yield paths[-1], node.own_s
