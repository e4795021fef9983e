"""Collects the source lines of sampled code, and notices files edited since the build."""

import os
import stat
from collections import defaultdict
from dataclasses import dataclass, field

from profile_codelet.profiler.binary.binary import Binary
from profile_codelet.profiler.model.code import SampledFunction, SourceFile
from profile_codelet.profiler.objfile.source_files import is_library_source
from profile_codelet.profiler.storage.text import decode

MAX_FILE_BYTES = 16 << 20
MAX_LINES_PER_FILE = 5_000
MAX_LINE_CHARACTERS = 400
_CONTEXT_LINES = 3
_LOOP_LINES = 100
_KERNEL_FOLDERS = ("/proc/", "/sys/", "/dev/")
# Package managers give files the time of installation, in any order.
_INSTALLED_FOLDERS = ("/site-packages/", "/dist-packages/")


@dataclass
class _Wanted:
    numbers: set[int] = field(default_factory=set)
    built_unix_s: float = float("inf")
    md5: bytes | None = None
    text: str | None = None


class SourceCollector:
    """Code that was compiled in memory counts as built when the run began."""

    def __init__(self, started_unix_s: float) -> None:
        self._started_unix_s = started_unix_s
        self._wanted: dict[str, _Wanted] = defaultdict(_Wanted)

    def add(self, sampled: SampledFunction, binary: Binary) -> None:
        built_unix_s = build_time(binary, self._started_unix_s)
        for path, numbers in _lines_shown(sampled).items():
            wanted = self._wanted[path]
            wanted.numbers |= numbers
            wanted.built_unix_s = min(wanted.built_unix_s, built_unix_s)
            wanted.md5 = wanted.md5 or binary.source_paths.checksums.get(path)
            wanted.text = wanted.text or binary.image.sources.get(path)

    def collect(self, with_text: bool) -> dict[str, SourceFile]:
        found = {path: _load(path, wanted, with_text) for path, wanted in self._wanted.items()}
        return {path: file for path, file in found.items() if file and (file.lines or file.stale)}


def build_time(binary: Binary, started_unix_s: float) -> float:
    """A copy is younger than the build, and so is a file that has replaced it."""
    times = [started_unix_s]
    for path in (binary.image.content, binary.image.path):
        if isinstance(path, str) and os.path.isfile(path):
            times.append(os.path.getmtime(path))
    return min(times)


def _lines_shown(sampled: SampledFunction) -> dict[str, set[int]]:
    function = sampled.function
    points = {(found.file, found.line) for found in sampled.listing} | {
        (function.file, function.line)
    }
    lines: dict[str, set[int]] = defaultdict(set)
    for source in {loop.source for loop in function.all_loops()}:
        if source:
            points.add((source.file, source.line))
            first = max(source.first, source.line - _LOOP_LINES)
            lines[source.file].update(range(first, min(source.last, source.line + _LOOP_LINES) + 1))
    for file, line in points:
        if file and line:
            lines[file].update(range(max(line - _CONTEXT_LINES, 1), line + _CONTEXT_LINES + 1))
    return lines


def _load(path: str, wanted: _Wanted, with_text: bool) -> SourceFile | None:
    if wanted.text is not None:
        content, stale = wanted.text.encode(errors="replace"), False
    elif read := _read_ordinary_file(path):
        content, edited_unix_s = read
        stale = _is_stale(path, content, edited_unix_s, wanted)
    else:
        return None
    # As bytes, because compilers do not end a line at a form feed.
    lines = content.splitlines() if with_text else []
    numbers = sorted(number for number in wanted.numbers if number <= len(lines))
    # Line by line, because old sources mix encodings in their comments.
    shown = {n: decode(lines[n - 1])[0][:MAX_LINE_CHARACTERS] for n in numbers[:MAX_LINES_PER_FILE]}
    return SourceFile(shown, stale)


def _read_ordinary_file(path: str) -> tuple[bytes, float] | None:
    """DWARF can name anything: a device, a pipe, a disk image."""
    try:
        if not os.path.isabs(path):
            return None
        real = os.path.realpath(path)
        status = os.stat(real)
        in_kernel = real.startswith(_KERNEL_FOLDERS) and not real.startswith("/dev/shm/")
        if in_kernel or not stat.S_ISREG(status.st_mode) or status.st_size > MAX_FILE_BYTES:
            return None
        with open(os.open(real, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            content = file.read(status.st_size)
    except OSError:
        return None
    return None if b"\0" in content[:4096] else (content, status.st_mtime)


def _is_stale(path: str, content: bytes, edited_unix_s: float, wanted: _Wanted) -> bool:
    if wanted.md5:
        import hashlib

        # rustc sums the text after turning CRLF into LF.
        texts = (content, content.replace(b"\r\n", b"\n"))
        return all(hashlib.md5(t, usedforsecurity=False).digest() != wanted.md5 for t in texts)
    if is_library_source(path) or any(folder in path for folder in _INSTALLED_FOLDERS):
        return False
    return edited_unix_s > wanted.built_unix_s
