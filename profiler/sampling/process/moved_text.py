"""Recognises a file's code that the program has moved to anonymous or huge pages."""

import os
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from operator import attrgetter

from profile_codelet.profiler.objfile.elf import PF_X, PT_LOAD, ElfHeaders
from profile_codelet.profiler.objfile.errors import DAMAGE
from profile_codelet.profiler.sampling.events import Map
from profile_codelet.profiler.sampling.process.mapped_files import MappedFiles, read_at
from profile_codelet.profiler.system import procfs

_COMPARED_BYTES = 1 << 16


def original_of(moved: Map, others: Sequence[Map], files: MappedFiles) -> Map | None:
    """The mapping that this one has taken the place of. `others` are the process's, of files.

    The file's other segments still lie beside it, and say where its code belongs.
    """
    after = bisect_left(others, moved.start, key=attrgetter("start"))
    for neighbour in others[max(0, after - 1) : after + 1]:
        is_beside = neighbour.end <= moved.start or neighbour.start >= moved.end
        if not is_beside or (descriptor := files.open(neighbour).descriptor) is None:
            continue
        with suppress(OSError, *DAMAGE), open(descriptor, "rb", buffering=0):
            for place in _places(ElfHeaders(partial(read_at, descriptor), ""), neighbour, moved):
                size = min(place.end - place.start, _COMPARED_BYTES)
                written = os.pread(descriptor, size, place.offset)
                if procfs.read_memory(moved.pid, place.start, size) == written:
                    return place._replace(time_ns=moved.time_ns)
    return None


def _places(elf: ElfHeaders, neighbour: Map, moved: Map) -> Iterator[Map]:
    """Two segments may share a page of the file, so the neighbour may be either."""
    loaded = [it for it in elf.segments if it.type == PT_LOAD]
    for known in loaded:
        size = neighbour.end - neighbour.start
        if known.offset < neighbour.offset + size and neighbour.offset < known.offset + known.size:
            bias = neighbour.start - neighbour.offset + known.offset - known.address
            for code in (it for it in loaded if it.flags & PF_X):
                start = max(moved.start, bias + code.address)
                end = min(moved.end, bias + code.address + code.size)
                if start < end:
                    offset = start - bias - code.address + code.offset
                    yield neighbour._replace(start=start, end=end, offset=offset)
