"""Where the files that DWARF names are."""

import math
import os
from itertools import chain

from profile_codelet.profiler.model.recording import ModuleImage
from profile_codelet.profiler.objfile import source_search
from profile_codelet.profiler.objfile.dwarf.line_table import FileEntry
from profile_codelet.profiler.objfile.library_sources import (
    PACKAGE_ROOT,
    is_library_source,
    is_own_file,
)
from profile_codelet.profiler.objfile.source_text import read_source


class SourcePaths:
    """Turns one module's DWARF file names into paths, and keeps their checksums."""

    def __init__(self, image: ModuleImage) -> None:
        self._image = image
        self._is_own = is_own_file(image.path)
        self._paths: dict[FileEntry, str] = {}
        self.checksums: dict[str, bytes] = {}

    def path_of(self, entry: FileEntry, symbol: str) -> str:
        if entry not in self._paths:
            self._paths[entry] = self._resolve(entry)
            if entry.md5:
                self.checksums[self._paths[entry]] = entry.md5
        path = self._paths[entry]
        return self._image.function_files.get(symbol, path) if path == "<string>" else path

    def _resolve(self, entry: FileEntry) -> str:
        base = os.path.basename(entry.name)
        if base in self._image.sources or (base.startswith("<") and base.endswith(">")):
            # Numba may put the working folder before the name of a cell, or of <string>.
            return base
        path = os.path.join(entry.build_folder, entry.name)
        if self._is_own:
            # A wheel is built in a temporary folder, and ships its sources.
            relative = path.removeprefix(entry.build_folder).lstrip("/")
            if os.path.isfile(installed := os.path.join(PACKAGE_ROOT, relative)):
                return os.path.normpath(installed)
        tidy = os.path.normpath(path)
        if ".." in path and not os.path.exists(tidy) and os.path.exists(path):
            return os.path.realpath(path)
        if is_library_source(tidy) or source_search.exists(self._image, tidy):
            return tidy
        return self._search(tidy, entry) or tidy

    def _search(self, path: str, entry: FileEntry) -> str | None:
        """After -ffile-prefix-map, or a build in another folder. A checksum must match."""
        image = self._image
        candidates = chain(
            source_search.in_source_path(image.search.sources, path),
            source_search.near_binary(image, path, entry.name),
        )
        for place in candidates:
            source = read_source(place, math.inf, entry.md5, image.root)
            if source and not source.stale:
                return place
        return None
