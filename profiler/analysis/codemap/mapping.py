"""From a recording's frames to a CodeMap."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from operator import itemgetter

from profile_codelet.profiler.analysis.codemap.gaps import explain_gaps
from profile_codelet.profiler.analysis.codemap.listings import cython_lines, sampled_listing
from profile_codelet.profiler.analysis.codemap.remarks import RemarkCollector
from profile_codelet.profiler.analysis.codemap.sources import SourceCollector
from profile_codelet.profiler.binary.binary import AnalysedCode, Binary, open_binary
from profile_codelet.profiler.binary.garbage import without_cycle_collection
from profile_codelet.profiler.model.addresses import FileOffset, LinkAddress
from profile_codelet.profiler.model.code import CodeMap, Function, Place, SampledFunction
from profile_codelet.profiler.model.recording import Capture, Module, ModuleImage
from profile_codelet.profiler.objfile.categories import categorise
from profile_codelet.profiler.objfile.errors import DAMAGE, BinaryError
from profile_codelet.profiler.objfile.names import generated_names
from profile_codelet.profiler.objfile.source_text import build_time
from profile_codelet.profiler.remarks.given import GivenRemarks

MAX_LISTED_INSTRUCTIONS = 60_000
_LISTED_FROM_SHARE = 0.001
_LISTED_WITHOUT_LINES_FROM_SHARE = 0.005
_LISTED_FROM_HITS = 3
_ALWAYS_LISTED_FROM_SHARE = 0.01
_STAND_INS = {
    "kernel": "[kernel]",
    "unsampled": "[unsampled]",
    "anonymous": "[anonymous JIT code]",
    "compiler": "[JIT compile]",
}
_UNKNOWN = "[unknown]"

_Location = tuple[Function | None, LinkAddress, int | None]
KnownCode = dict[tuple[str, tuple[int, ...]], AnalysedCode]
"""By a file's path and version."""


@without_cycle_collection()
def map_code(
    capture: Capture,
    with_source: bool = True,
    known: KnownCode | None = None,
    binaries: dict[int, Binary] | None = None,
    given_remarks: GivenRemarks | None = None,
) -> CodeMap:
    """Analyses only the functions that frames lie in. A bad module costs only its own detail.

    Those in `known` are not analysed again, and the others are added to it. `binaries` gets
    each module that could be read.
    """
    recording = capture.recording
    offsets: dict[int, set[int]] = defaultdict(set)
    for frame in recording.frames:
        offsets[frame.module].add(frame.offset)
    binaries = {} if binaries is None else binaries
    mapper = _Mapper(capture, {} if known is None else known, binaries)
    placed = [
        mapper.place(module, sorted(offsets[module])) for module in range(len(recording.modules))
    ]
    places = tuple(placed[frame.module][frame.offset] for frame in recording.frames)

    seconds: dict[int, dict[Place, float]] = defaultdict(lambda: defaultdict(float))
    for sample in recording.samples:
        place = places[sample.frame]
        seconds[place.function][place] += sample.cpu_s
    total_s = sum(sample.cpu_s for sample in recording.samples) or 1.0
    shares = {index: sum(spent.values()) / total_s for index, spent in seconds.items()}

    collector = SourceCollector(recording.started_unix_s)
    budget, hits = MAX_LISTED_INSTRUCTIONS, sum(sample.hits for sample in recording.samples)
    for index in sorted(shares, key=shares.__getitem__, reverse=True):
        least_share = _least_listed_share(mapper.functions[index].function, hits)
        if budget > 0 and shares[index] >= least_share:
            budget -= mapper.add_listing(index, seconds[index], collector)
    python_files = collector.add_python(capture)
    sources = collector.collect(with_source)
    stale = [
        f"{path} was changed during the run, so its text may not be what ran."
        if path in python_files
        else collector.stale_note(path)
        for path, file in sources.items()
        if file.stale
    ]
    of_remarks = mapper.add_remarks(given_remarks or GivenRemarks(), seconds, shares)
    mapper.add_to_known()
    gaps = explain_gaps(capture, mapper.functions, binaries, shares)
    warnings = dict.fromkeys([*mapper.warnings(), *gaps, *stale, *of_remarks])
    return CodeMap(tuple(mapper.functions), places, sources, tuple(warnings))


def _least_listed_share(function: Function, hits: int) -> float:
    """A short run has hundreds of functions with a hit or two, which say nothing of their code."""
    share = _LISTED_FROM_SHARE if function.file else _LISTED_WITHOUT_LINES_FROM_SHARE
    return min(max(_LISTED_FROM_HITS / (hits or 1), share), _ALWAYS_LISTED_FROM_SHARE)


class _Mapper:
    def __init__(self, capture: Capture, known: KnownCode, binaries: dict[int, Binary]) -> None:
        self._capture, self._known = capture, known
        self._modules = capture.recording.modules
        self._binaries = binaries
        self._failures: list[str] = []
        self._next_jit_ids: dict[str, int] = {}
        self.functions: list[SampledFunction] = []

    def place(self, module: int, offsets: list[int]) -> dict[int, Place]:
        indices: dict[int | None, int] = {}
        places = {}
        for offset, (function, address, loop) in zip(
            offsets, self._locate(module, offsets), strict=True
        ):
            entry = function.ranges[0][0] if function else None
            if entry not in indices:
                indices[entry] = len(self.functions)
                self.functions.append(self._sampled(module, function))
            places[offset] = Place(indices[entry], address, loop)
        return places

    def add_listing(
        self, index: int, seconds: dict[Place, float], collector: SourceCollector
    ) -> int:
        """Returns the number of instructions."""
        sampled = self.functions[index]
        if not sampled.function.ranges:
            return 0
        binary = self._binaries[sampled.module]
        try:
            listing = sampled_listing(binary, sampled.function, seconds)
            cython = tuple(cython_lines(binary, sampled.function, listing))
        except DAMAGE:
            return 0
        self.functions[index] = replace(sampled, listing=listing, cython=cython)
        collector.add(self.functions[index], binary)
        return len(listing)

    def add_remarks(
        self, given: GivenRemarks, seconds: dict[int, dict[Place, float]], shares: dict[int, float]
    ) -> list[str]:
        """Returns warnings."""
        collector, started_unix_s = RemarkCollector(given), self._capture.recording.started_unix_s
        for index, share in shares.items():
            sampled = self.functions[index]
            if sampled.function.producer:
                binary = self._binaries[sampled.module]
                loops = {place.loop for place in seconds[index] if place.loop is not None}
                built_unix_s = min(build_time(binary.image), started_unix_s)
                collector.add(index, sampled, binary, built_unix_s, loops, share)
        for index, remarks in collector.collect().items():
            self.functions[index] = replace(self.functions[index], remarks=remarks)
        return collector.warnings()

    def add_to_known(self) -> None:
        """Not a file with warnings, as only analysing it gives them."""
        for binary in self._binaries.values():
            if binary.image.version and not binary.warnings:
                self._known[binary.image.path, binary.image.version] = binary.analysed

    def warnings(self) -> list[str]:
        return self._failures + [w for binary in self._binaries.values() for w in binary.warnings]

    def _locate(self, module: int, offsets: list[int]) -> Iterable[_Location]:
        image, described = self._capture.images.get(module), self._modules[module]
        if image and (offsets or described.kind in ("jit", "anonymous")):
            try:
                binary = self._open(image, described)
                locations = _locate_in(binary, offsets)
            except DAMAGE as error:
                cause = error if isinstance(error, BinaryError) else f"{image.path} is damaged"
                self._failures.append(f"{described.name} is shown without loops: {cause}.")
            else:
                self._binaries[module] = binary
                return locations
        return [(None, LinkAddress(offset), None) for offset in offsets]

    def _open(self, image: ModuleImage, module: Module) -> Binary:
        """The objects compiled from one source file share its name, so they share its ids."""
        if module.kind != "jit":
            binary = open_binary(image)
            if earlier := self._known.pop((image.path, image.version), None):
                binary.take_over(earlier)
            return binary
        binary = open_binary(image, self._next_jit_ids.get(module.name, 0))
        self._next_jit_ids[module.name] = binary.next_loop_id
        return binary

    def _sampled(self, module: int, function: Function | None) -> SampledFunction:
        described = self._modules[module]
        elf = self._binaries[module].elf if module in self._binaries else None
        architecture = elf.architecture if elf and function else None
        if function is None and (symbol := self._capture.bare_names.get(module)):
            function = Function(*generated_names(symbol), symbol, ranges=())
        elif function is None:
            name = _STAND_INS.get(described.kind, _UNKNOWN)
            function = Function(name, name, name, ranges=())
        return SampledFunction(module, function, categorise(described, elf, function), architecture)


def _locate_in(binary: Binary, offsets: list[int]) -> list[_Location]:
    loop_ranges: dict[int, list[tuple[int, int, int]]] = {}
    locations: list[_Location] = []
    for offset in offsets:
        address = binary.elf.link_address(FileOffset(offset))
        function = None if address is None else binary.function_at(address)
        if address is None or function is None:
            locations.append((None, LinkAddress(offset if address is None else address), None))
            continue
        entry = function.ranges[0][0]
        if entry not in loop_ranges:
            loops = function.all_loops()
            loop_ranges[entry] = sorted((*span, loop.id) for loop in loops for span in loop.ranges)
        ranges = loop_ranges[entry]
        index = bisect_right(ranges, address, key=itemgetter(0)) - 1
        inside = index >= 0 and address < ranges[index][1]
        locations.append((function, address, ranges[index][2] if inside else None))
    return locations
