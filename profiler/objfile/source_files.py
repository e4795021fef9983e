"""Where the files that DWARF names are, and which of them are the user's."""

import os
import re
from functools import cache

from profile_codelet.profiler.model.recording import ModuleImage
from profile_codelet.profiler.objfile.dwarf.line_table import FileEntry

_PACKAGE_ROOT = os.path.realpath(__file__).rsplit(os.sep, 3)[0]
_PACKAGE_LAYERS = tuple(
    f"{_PACKAGE_ROOT}/{layer}/" for layer in ("codelets", "profiler", "drivers")
)

_LIBRARY_SOURCE = re.compile(
    r"""
    ^/usr/(local/|[\w.-]+-linux-\w+/)?include/ | /sysroot/usr/include/ | ^/opt/intel/
    | ^/usr/local/cuda[^/]*/ | /include/c\+\+/ | /lib(64)?/(gcc|gcc-cross|clang)/
    | /libstdc\+\+-v3/(include|libsupc\+\+)/
    | ^/rustc/ | ^/rust/deps/ | /rustlib/src/ | /\.cargo/registry/ | ^/usr/src/rustc-
    | /(site|dist)-packages/(numba|numpy|llvmlite)/ | /lib/python3\.\d+/[^/]+\.py$
    | <built-in>$ | ^<Cython>$
    """,
    re.VERBOSE,
)


@cache
def is_library_source(path: str) -> bool:
    """A system header, Rust's standard library, or Numba's and NumPy's own Python."""
    return bool(_LIBRARY_SOURCE.search(path)) and not is_own_file(path)


@cache
def is_own_file(path: str) -> bool:
    """Part of this package, whose codelets count as the user's code wherever it is installed."""
    return os.path.isabs(path) and os.path.realpath(path).startswith(_PACKAGE_LAYERS)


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
            if os.path.isfile(installed := os.path.join(_PACKAGE_ROOT, relative)):
                return os.path.normpath(installed)
        if not os.path.isabs(path):
            # As after -ffile-prefix-map=$PWD=.
            beside = os.path.join(os.path.dirname(self._image.path), path)
            path = os.path.abspath(beside) if os.path.isfile(beside) else path
        tidy = os.path.normpath(path)
        if ".." in path and not os.path.exists(tidy) and os.path.exists(path):
            return os.path.realpath(path)
        return tidy
