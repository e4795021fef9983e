"""Looks for a source file that is not where the compiler said."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from pathlib import PurePosixPath

from profile_codelet.profiler.model.recording import ModuleImage
from profile_codelet.profiler.objfile.library_sources import SYSTEM_FOLDERS
from profile_codelet.profiler.system.roots import views

SOURCE_PATH_VARIABLE = "PROFILE_CODELET_SOURCE_PATH"
MOST_INDEXED_FOLDERS = 20_000


def exists(image: ModuleImage, path: str) -> bool:
    return os.path.isabs(path) and any(map(os.path.isfile, views(image.root, path)))


def near_binary(image: ModuleImage, path: str, name: str) -> Iterator[str]:
    """From the program's working folder, ours, and the folders above the binary.

    A bare `main.c` is too common to stand for a longer `name`, which is the file's in its build.
    """
    if image.path.startswith(SYSTEM_FOLDERS):
        return
    above = PurePosixPath(image.path).parents if os.path.isabs(image.path) else ()
    folders = dict.fromkeys(filter(None, [*map(str, above), image.working_folder, _own_folder()]))
    fewest = 2 if os.path.dirname(os.path.normpath(name)) else 1
    whole = [] if os.path.isabs(path) else [path]
    for ending in dict.fromkeys([*whole, *_endings(path, fewest)]):
        places = (os.path.normpath(os.path.join(folder, ending)) for folder in folders)
        yield from (place for place in places if exists(image, place))


def in_source_path(folders: Sequence[str], path: str) -> Iterator[str]:
    """At any depth. Those whose paths end most alike, unless that leaves a folder several."""
    for folder in (*folders, *filter(None, os.environ.get(SOURCE_PATH_VARIABLE, "").split(":"))):
        files = _files_by_name(os.path.abspath(folder)).get(os.path.basename(path), ())
        for ending in _endings(path, 1):
            if alike := [file for file in files if file.endswith(f"/{ending}")]:
                direct = os.path.join(os.path.abspath(folder), ending)
                yield from alike if len(alike) == 1 else [direct] * (direct in alike)
                break


def _endings(path: str, fewest: int) -> list[str]:
    """The longest first."""
    parts = [it for it in os.path.normpath(path).split("/") if it not in ("", "..")]
    return ["/".join(parts[first:]) for first in range(len(parts) - fewest + 1)]


def _own_folder() -> str:
    try:
        return os.getcwd()
    except OSError:
        return ""


@cache
def _files_by_name(top: str) -> dict[str, list[str]]:
    files = defaultdict(list)
    for folder, inner, names in islice(os.walk(top), MOST_INDEXED_FOLDERS):
        inner[:] = sorted(it for it in inner if not it.startswith("."))
        for name in names:
            files[name].append(os.path.join(folder, name))
    return files
