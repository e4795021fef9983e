"""Finds the files of functions that reached a worker by value, as joblib and Dask send them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from profile_codelet.profiler.analysis.python.lines import function_name
from profile_codelet.profiler.binary.outline.python import enclosing_function
from profile_codelet.profiler.model.python import PICKLED_FILE, PythonPlace
from profile_codelet.profiler.model.recording import Capture
from profile_codelet.profiler.objfile.source_text import read_source

_Function = tuple[str, int]
"""Its qualified name, and its line if that name holds none of its own."""


def with_pickled_files(capture: Capture) -> Capture:
    """One that no file of the user's has at those lines is a library's."""
    stacks = capture.recording.python
    lines: defaultdict[_Function, set[int]] = defaultdict(set)
    for place in stacks.places if stacks else ():
        if place.file == PICKLED_FILE and place.role == "own":
            lines[_function_of(place)].add(place.line)
    if not (stacks and lines):
        return capture
    paths = {it.file for it in stacks.places if it.role == "own"}
    files = {
        path: source.content.decode(errors="replace")
        for path in paths
        if (source := read_source(path, capture.recording.started_unix_s, None))
    }
    homes = {it: _home(it[0], lines[it], files, capture.python_texts) for it in lines}

    def placed(place: PythonPlace) -> PythonPlace:
        if place.file != PICKLED_FILE:
            return place
        home = homes.get(_function_of(place))
        return replace(place, file=home) if home else replace(place, role="library")

    stacks = replace(stacks, places=tuple(map(placed, stacks.places)))
    return replace(capture, recording=replace(capture.recording, python=stacks))


def _function_of(place: PythonPlace) -> _Function:
    return place.function, place.line if function_name(place.function) == "<module>" else 0


def _home(
    function: str, lines: set[int], files: Mapping[str, str], cells: Mapping[str, str]
) -> str | None:
    """A cell that was run again replaces its functions, so the last cell wins."""
    in_cells, in_files = (
        [name for name, text in texts.items() if any(_has(text, function, it) for it in lines)]
        for texts in (cells, files)
    )
    return in_cells[-1] if in_cells else in_files[0] if len(in_files) == 1 else None


def _has(text: str, function: str, line: int) -> bool:
    found = text.split("\n")[line - 1 : line]
    name = function_name(function).rpartition(".")[2]
    if name == "<module>":
        return any("lambda" in it for it in found)
    return bool(found) and enclosing_function(text, line) == name
