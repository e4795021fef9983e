"""A run's tree of stacks as paths from the root."""

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from profile_codelet.profiler.model.profile import Run
from profile_codelet.profiler.model.python import PythonPlace

UNFOLLOWED_NAME = "[stack not followed]"


def python_places(run: Run) -> Sequence[PythonPlace]:
    """Those that the run's stacks may refer to."""
    recording = run.trace.recording
    return recording.python.places if recording.python and recording.has_stacks else ()


def python_label(place: PythonPlace) -> str:
    if place.role == "compiled":
        return f"[compiling {place.function}]" if place.function else "[Numba's set-up]"
    file = PurePosixPath(place.file).name
    return f"{place.function} ({file}:{place.line})" if file else place.function


def timed_stacks(run: Run) -> Iterator[tuple[tuple[int | PythonPlace | None, ...], float]]:
    """Each stack that has time of its own, as rows and Python's frames from the outermost."""
    paths: list[tuple[int | PythonPlace | None, ...]] = []
    places = python_places(run)
    for node in run.stacks:
        step = node.row if node.python is None else places[node.python]
        paths.append((*(() if node.parent is None else paths[node.parent]), step))
        if node.own_s:
            yield paths[-1], node.own_s
