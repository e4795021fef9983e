"""Collects the source lines of sampled code, and notices files edited since the build."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

from profile_codelet.profiler.binary.binary import Binary
from profile_codelet.profiler.model.code import SampledFunction, SourceFile
from profile_codelet.profiler.model.profile import Trace
from profile_codelet.profiler.model.python import NO_PYTHON
from profile_codelet.profiler.model.recording import Capture, SearchPaths
from profile_codelet.profiler.objfile.source_search import in_source_path
from profile_codelet.profiler.objfile.source_text import build_time, read_source
from profile_codelet.profiler.storage.text import decode

MAX_LINES_PER_FILE = 5_000
MAX_LINE_CHARACTERS = 400
_CONTEXT_LINES = 3
_LOOP_LINES = 100
_MOST_WHOLE_FILES = 40


@dataclass
class _Wanted:
    numbers: set[int] = field(default_factory=set)
    built_unix_s: float = float("inf")
    md5: bytes | None = None
    text: str | None = None
    is_whole: bool = False
    root: str = ""


class SourceCollector:
    """Code that was compiled in memory counts as built when the run began."""

    def __init__(self, started_unix_s: float) -> None:
        self._started_unix_s = started_unix_s
        self._wanted: dict[str, _Wanted] = defaultdict(_Wanted)

    def add(self, sampled: SampledFunction, binary: Binary) -> None:
        built_unix_s = min(build_time(binary.image), self._started_unix_s)
        for path, numbers in _lines_shown(sampled).items():
            wanted = self._wanted[path]
            wanted.numbers |= numbers
            wanted.built_unix_s = min(wanted.built_unix_s, built_unix_s)
            wanted.root = wanted.root or binary.image.root
            wanted.md5 = wanted.md5 or binary.source_paths.checksums.get(path)
            wanted.text = wanted.text or binary.image.sources.get(path)

    def add_python(self, capture: Capture) -> set[str]:
        """The user's files, whole, as far as there is room. Returns their paths."""
        recording = capture.recording
        if (stacks := recording.python) is None:
            return set()
        numbers: defaultdict[str, set[int]] = defaultdict(set)
        for place in stacks.places:
            if place.role == "own":
                numbers[place.file].add(place.line)
        hits: Counter[str] = Counter()
        for sample in recording.samples:
            if (own := stacks.own_frames[recording.frames[sample.frame].python]) != NO_PYTHON:
                hits[stacks.place_of(own).file] += sample.hits
        root = next((image.root for image in capture.images.values() if image.root), "")
        for rank, path in enumerate(sorted(numbers, key=lambda it: -hits[it])):
            wanted = self._wanted[path]
            wanted.root = wanted.root or root
            wanted.numbers |= numbers[path]
            wanted.is_whole = rank < _MOST_WHOLE_FILES
            wanted.text = wanted.text or capture.python_texts.get(path)
            wanted.built_unix_s = min(wanted.built_unix_s, self._started_unix_s)
        return set(numbers)

    def stale_note(self, path: str) -> str:
        evidence = "checksum" if self._wanted[path].md5 else "time stamp"
        return (
            f"{path} was edited after the build, going by its {evidence}, so its lines may not "
            "match the code. Rebuild."
        )

    def collect(self, with_text: bool) -> dict[str, SourceFile]:
        found = {path: _load(path, wanted, with_text) for path, wanted in self._wanted.items()}
        return {path: file for path, file in found.items() if file and (file.lines or file.stale)}


def with_missing_sources(trace: Trace, search: SearchPaths) -> Trace:
    """For a saved profile. Whether a file is as it was compiled can no longer be told."""
    wanted: dict[str, _Wanted] = defaultdict(_Wanted)
    for sampled in trace.code.functions:
        for path, numbers in _lines_shown(sampled).items() if sampled.listing else ():
            wanted[path].numbers |= numbers
    sources = dict(trace.code.sources)
    for path in (it for it in wanted if not (it in sources and sources[it].lines)):
        found = (_load(place, wanted[path], True) for place in in_source_path(search.sources, path))
        if file := next(filter(None, found), None):
            sources[path] = file
    return replace(trace, code=replace(trace.code, sources=sources))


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
    elif read := read_source(path, wanted.built_unix_s, wanted.md5, wanted.root):
        content, stale = read
    else:
        return None
    # As bytes, because compilers do not end a line at a form feed.
    lines = content.splitlines() if with_text else []
    is_whole = wanted.is_whole and len(lines) <= MAX_LINES_PER_FILE
    numbers = [n for n in range(1, len(lines) + 1) if is_whole or n in wanted.numbers]
    # Line by line, because old sources mix encodings in their comments.
    shown = {n: decode(lines[n - 1])[0][:MAX_LINE_CHARACTERS] for n in numbers[:MAX_LINES_PER_FILE]}
    return SourceFile(shown, stale)
