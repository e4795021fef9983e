"""The outlines of one module's source files, read as they are asked for."""

import os
from collections.abc import Callable, Mapping
from functools import partial

from profile_codelet.profiler.binary.outline.c_family import c_outline
from profile_codelet.profiler.binary.outline.fortran import fortran_outline
from profile_codelet.profiler.binary.outline.julia import julia_outline
from profile_codelet.profiler.binary.outline.python import enclosing_function
from profile_codelet.profiler.binary.outline.statements import Outline
from profile_codelet.profiler.model.recording import ModuleImage
from profile_codelet.profiler.objfile.cython_source import GeneratedC
from profile_codelet.profiler.objfile.library_sources import is_library_source
from profile_codelet.profiler.objfile.source_text import build_time, read_source

_C_FAMILY = {
    *(".c", ".cc", ".cp", ".cpp", ".cxx", ".c++", ".cu"),
    *(".h", ".hh", ".hpp", ".hxx", ".h++", ".cuh", ".inl", ".ipp", ".tcc", ".tpp", ".txx"),
}
_FIXED_FORM = {".f", ".for", ".ftn", ".fpp", ".f77"}
_FREE_FORM = {".f90", ".f95", ".f03", ".f08"}
_READERS: dict[str, Callable[[str], Outline | None]] = {
    **dict.fromkeys(_C_FAMILY, c_outline),
    **dict.fromkeys(_FIXED_FORM, partial(fortran_outline, is_fixed_form=True)),
    **dict.fromkeys(_FREE_FORM, partial(fortran_outline, is_fixed_form=False)),
    ".jl": julia_outline,
}
_MOST_BYTES = 2 << 20
"""A larger file is generated, and would take longer than its loops."""


class Outlines:
    def __init__(self, image: ModuleImage, checksums: Mapping[str, bytes]) -> None:
        self._image, self._checksums = image, checksums
        self._outlines: dict[str, Outline | None] = {}
        self._generated: dict[str, GeneratedC | None] = {}

    def of(self, path: str) -> Outline | None:
        """None unless the file is the user's, is as it was compiled, and can be followed."""
        if path not in self._outlines:
            self._outlines[path] = self._read(path)
        return self._outlines[path]

    def generated_c(self, path: str) -> GeneratedC | None:
        """None unless Cython wrote the file, and it is as it was compiled."""
        if path not in self._generated:
            folder = os.path.dirname(self._image.path)
            # A build in a temporary folder may have left its C beside the module.
            places = (path, os.path.join(folder, os.path.basename(path)))
            found = next(((it, text) for it in places if (text := self._text(it, None))), None)
            self._generated[path] = found and GeneratedC.of(found[1], found[0], (folder,))
        return self._generated[path]

    def python_function(self, path: str, line: int) -> str | None:
        text = self._image.sources.get(path) or self._text(path)
        return enclosing_function(text, line) if text else None

    def _read(self, path: str) -> Outline | None:
        reader = _READERS.get(os.path.splitext(path)[1].lower())
        return reader(text) if reader and (text := self._text(path)) else None

    def _text(self, path: str, most_bytes: int | None = _MOST_BYTES) -> str | None:
        if is_library_source(path):
            return None
        image = self._image
        source = read_source(path, build_time(image), self._checksums.get(path), image.root)
        if source is None or source.stale or (most_bytes and len(source.content) > most_bytes):
            return None
        # As bytes, a form feed ends no line.
        return b"\n".join(source.content.splitlines()).decode(errors="replace")
