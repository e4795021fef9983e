"""Finds the samples that have a function on their stack, and their place in it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from operator import itemgetter
from typing import Any

from profile_codelet.profiler.binary.binary import Binary
from profile_codelet.profiler.binary.induction.forms import Form
from profile_codelet.profiler.binary.induction.points import Point, Points
from profile_codelet.profiler.binary.induction.recipes import Snapshot
from profile_codelet.profiler.isa.effects import Convention
from profile_codelet.profiler.isa.operation import STACK_POINTER
from profile_codelet.profiler.model.addresses import FileOffset, LinkAddress
from profile_codelet.profiler.model.code import Function
from profile_codelet.profiler.model.recording import Recording
from profile_codelet.profiler.model.states import ThreadStates

_CALLERS_COMPARED = 4
_RED_ZONE_BYTES = 128


class Sighting:
    """A function's frame in a sample. `sample` is an index into `KeptSamples.states`."""

    def __init__(
        self, kept: "KeptSamples", sample: int, depth: int, address: int, point: Point
    ) -> None:
        self.kept, self.sample, self.depth = kept, sample, depth
        self.address, self.point = address, point
        self.state = state = kept.states[sample]
        registers = memoryview(state.frames[depth].registers).cast("q")
        self.stack_pointer = registers[kept.stack_pointer]
        origin = kept.stack_pointer_of(sample, 0) if depth else self.stack_pointer
        self.snapshot = Snapshot(registers, state.stack, origin, registers[-1] - address)

    def read(self, form: Form) -> int | None:
        return self.point.read(form, self.snapshot)

    def is_in_frame(self, address: int | None) -> bool:
        """Whether it lies among the function's local variables. False where no caller was found."""
        if address is None or self.depth + 1 >= len(self.state.frames):
            return False
        end = self.kept.stack_pointer_of(self.sample, self.depth + 1)
        return self.stack_pointer - _RED_ZONE_BYTES <= address < end

    @cached_property
    def callers(self) -> list[tuple[Any, ...]]:
        """What stays the same for as long as this call lasts."""
        frames = self.state.frames[self.depth + 1 :][:_CALLERS_COMPARED]
        return [(site, self.kept.preserved(memoryview(words).cast("q"))) for site, words in frames]


class KeptSamples:
    """All the bursts end to end. The lists have an entry for each sample."""

    def __init__(
        self,
        kept: ThreadStates,
        recording: Recording,
        binaries: Mapping[int, Binary],
        convention: Convention,
    ) -> None:
        self.bursts, self.share = kept.bursts, kept.kept_share
        self.states = [state for burst in kept.bursts for state in burst.states]
        self.burst_numbers = [n for n, burst in enumerate(kept.bursts) for _ in burst.states]
        last = len(recording.serial_s) - 1
        self.slices = [min(last, max(0, int(it.time_s / recording.slice_s))) for it in self.states]
        self.stack_pointer = convention.registers.index(STACK_POINTER)
        self.preserved = itemgetter(*map(convention.registers.index, convention.preserved))
        self.places: dict[int, tuple[int, LinkAddress]] = {}  # The module and address of sites.
        self._sites: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
        for number, site in enumerate(kept.sites):
            binary = site and binaries.get(site.module)
            if site and binary and (address := binary.elf.link_address(FileOffset(site.offset))):
                self.places[number] = site.module, address
                self._sites[site.module].append((address, number))
        for sites in self._sites.values():
            sites.sort()
        self._frames: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
        for sample, state in enumerate(self.states):
            for depth, frame in enumerate(state.frames):
                self._frames[frame.site].append((sample, depth))

    def follows(self, sample: int) -> bool:
        """Whether the sample before it in the lists is the one before it on its thread."""
        numbers = self.burst_numbers
        return 0 < sample < len(numbers) and numbers[sample - 1] == numbers[sample]

    def samples_at(self, site: int) -> int:
        return len(self._frames[site])

    def stack_pointer_of(self, sample: int, depth: int) -> int:
        return memoryview(self.states[sample].frames[depth].registers).cast("q")[self.stack_pointer]

    def sightings(self, module: int, function: Function, points: Points) -> list[Sighting]:
        """In the samples' order. Of a recursion, only the innermost frame counts."""
        nearest: dict[int, tuple[int, int, Point]] = {}
        for address, site in self._sites_in(module, function):
            found: dict[bool, Point | None] = {}
            for sample, depth in self._frames[site]:
                if (is_caller := depth > 0) not in found:
                    found[is_caller] = points.at(address, is_caller)
                point = found[is_caller]
                if point and (sample not in nearest or depth < nearest[sample][0]):
                    nearest[sample] = depth, address, point
        return [Sighting(self, sample, *nearest[sample]) for sample in sorted(nearest)]

    def _sites_in(self, module: int, function: Function) -> Iterator[tuple[int, int]]:
        sites = self._sites[module]
        for start, end in function.ranges:
            yield from sites[bisect_left(sites, (start,)) : bisect_left(sites, (end,))]
