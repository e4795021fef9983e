"""Copies a library out of a process, when its file is gone."""

from contextlib import suppress

from profile_codelet.profiler.objfile.elf import ELF_MAGIC
from profile_codelet.profiler.objfile.errors import DAMAGE
from profile_codelet.profiler.sampling.events import Map
from profile_codelet.profiler.sampling.process.description import readable_maps
from profile_codelet.profiler.system import procfs

LARGEST_LIBRARY_BYTES = 512 << 20


def holds_no_elf_file(mapping: Map) -> bool:
    """As where a JIT compiler maps its memory twice. False if the process can't be read."""
    parts = _parts_of(mapping)
    with suppress(OSError):
        starts = (procfs.read_memory(mapping.pid, it.start, 4) for it in parts if not it.offset)
        return bool(parts) and ELF_MAGIC not in starts
    return False


def copy_loaded(mapping: Map) -> bytes | None:
    """An ELF file with the code, the unwind tables and the exported names."""
    from profile_codelet.profiler.objfile.loaded_image import file_from_memory

    parts = _parts_of(mapping)
    size = max((it.offset + it.end - it.start for it in parts), default=0)
    if not 0 < size <= LARGEST_LIBRARY_BYTES:
        return None
    content = bytearray(size)
    with suppress(OSError, *DAMAGE):
        for part in reversed(parts):
            loaded = procfs.read_memory(mapping.pid, part.start, part.end - part.start)
            content[part.offset : part.offset + len(loaded)] = loaded
        return file_from_memory(content, parts[0].start, mapping.path)
    return None


def _parts_of(mapping: Map) -> list[Map]:
    """None unless that file is still mapped there."""
    file = mapping.device, mapping.inode
    parts = [it for it in readable_maps(mapping.pid, 0) if (it.device, it.inode) == file]
    return parts if any(it.start <= mapping.start < it.end for it in parts) else []
