"""Keeps hold of each version of each file of code, so that a rebuild cannot swap it."""

import contextlib
import ctypes
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from profile_codelet.profiler.model.recording import Module, ModuleImage, SearchPaths
from profile_codelet.profiler.objfile.elf import ELF_MAGIC, read_build_id
from profile_codelet.profiler.sampling.events import Map
from profile_codelet.profiler.sampling.process import description, loaded_copies
from profile_codelet.profiler.sampling.process.mapped_files import MappedFiles, read_at
from profile_codelet.profiler.system import procfs
from profile_codelet.profiler.system.descriptors import spare_descriptors
from profile_codelet.profiler.system.roots import inside

_WITHOUT_FILE = re.compile(r"$|\[|//anon|/dev/zero|/SYSV|/anon_hugepage|anon_inode:")
_JITDUMP = re.compile(r"/jit-\d+\.dump$")
_MOST_HELD_FILES = 512
_LARGEST_COPY_BYTES = 16 << 20

_NO_SURROUNDINGS = ModuleImage(b"", "")
_Version = tuple[int, int, int]  # Inode, size and time of the last change.


@dataclass(eq=False)
class CodeFile:
    """A module, and the means to read it. `version` is None for a file that could not be had."""

    number: int
    module: Module
    version: _Version | None = None
    descriptor: int | None = None
    copy: bytes | None = None
    is_sampled: bool = False
    # Where the program ran, and where else to look for what belongs to the file.
    surroundings: ModuleImage = _NO_SURROUNDINGS
    failure: str = ""  # As in `Opened`.
    mapping: Map | None = None  # The latest, of a file that could not be had.

    @property
    def place(self) -> str:
        return inside(self.surroundings.root, self.module.path)

    @property
    def size_bytes(self) -> int:
        return self.version[1] if self.version else len(self.copy or b"")

    def read_at(self, offset: int, size: int) -> memoryview:
        return memoryview(self._bytes_at(offset, size))

    def _bytes_at(self, offset: int, size: int) -> bytes:
        if self.copy is not None:
            return self.copy[offset : offset + size]
        size = min(size, self.size_bytes)
        with contextlib.suppress(OSError, OverflowError):
            if self.descriptor is not None:
                return os.pread(self.descriptor, size, offset)
            with open(self.place, "rb") as file:
                if _version(os.fstat(file.fileno())) == self.version:
                    return os.pread(file.fileno(), size, offset)
        return b""

    def image(self) -> ModuleImage | None:
        image = replace(self.surroundings, path=self.module.path)
        held = self.place if self.descriptor is None else procfs.held_path(self.descriptor)
        with contextlib.suppress(OSError):
            if self.version is not None and _version(os.stat(held)) == self.version:
                return replace(image, content=held, version=self.version)
        if self.copy is None:
            return None
        return replace(image, content=self.copy, why_from_memory=self.failure)


class CodeFiles:
    """A held descriptor outlasts deletion and renaming; a copy outlasts overwriting, too.

    With `is_live` False the events come from an earlier run, whose processes are gone.
    """

    def __init__(self, is_live: bool, search: SearchPaths) -> None:
        self.is_live, self._search = is_live, search
        self.mapped = MappedFiles(is_live)
        self._files: dict[object, CodeFile] = {}
        self._by_number: list[CodeFile] = []
        self._held: list[CodeFile] = []
        self._most_held = spare_descriptors(2 * _MOST_HELD_FILES) // 2

    def __getitem__(self, number: int) -> CodeFile:
        return self._by_number[number]

    def __iter__(self) -> Iterator[CodeFile]:
        return iter(self._by_number)

    def anonymous(self, pid: int) -> CodeFile:
        return self.stand_in(Module("[anonymous]", "", "anonymous", pid=pid))

    def stand_in(self, module: Module) -> CodeFile:
        """For a module that has no file."""
        return self._files.get(module) or self._add(module, module)

    def file_of(self, mapping: Map) -> CodeFile | None:
        """None for memory without a file of code behind it."""
        if mapping.path == "[vdso]":
            return self._vdso()
        if _WITHOUT_FILE.match(mapping.path) or is_jitdump(mapping.path):
            return None
        descriptor, path, root, failure = self.mapped.open(mapping)
        version = None if descriptor is None else _version(os.fstat(descriptor))
        key = (path, version or (mapping.inode, mapping.build_id))
        if key not in self._files:
            if self._is_other_than_elf(mapping, descriptor):
                if descriptor is not None:
                    os.close(descriptor)
                return None
            module = Module(os.path.basename(path), path, "file", mapping.build_id)
            self._add(key, module, version).surroundings = self.surroundings(mapping.pid, root)
        file = self._files[key]
        if descriptor is None:
            file.failure, file.mapping = failure, mapping
        else:
            self._hold(file, descriptor)
        return file

    def surroundings(self, pid: int, root: str) -> ModuleImage:
        folder = _working_folder(pid) if self.is_live else ""
        return ModuleImage(b"", "", root=root, working_folder=folder, search=self._search)

    def secure(self, file: CodeFile) -> None:
        """Called at a file's first sample: only now is it worth reading."""
        was_sampled, file.is_sampled = file.is_sampled, True
        if file.version is None:
            if file.mapping and self.is_live and not was_sampled:
                file.copy = loaded_copies.copy_loaded(file.mapping)
                file.module = replace(file.module, build_id=read_build_id(file.read_at))
            return
        if file.descriptor is None:
            self._reopen(file)
        size = file.size_bytes
        # Package managers replace files by renaming, which a descriptor outlasts.
        if size <= _LARGEST_COPY_BYTES and not file.module.path.startswith(("/usr/lib", "/lib")):
            content = bytes(file.read_at(0, size))
            file.copy = content if file.image() is not None else None
        if file.image() is not None:
            file.module = replace(file.module, build_id=read_build_id(file.read_at))

    def close(self) -> None:
        while self._held:
            self._release(self._held[-1])
        self.mapped.roots.close()

    def _add(self, key: object, module: Module, version: _Version | None = None) -> CodeFile:
        file = self._files[key] = CodeFile(len(self._by_number), module, version)
        self._by_number.append(file)
        return file

    def _is_other_than_elf(self, mapping: Map, descriptor: int | None) -> bool:
        if descriptor is not None:
            return read_at(descriptor, 0, 4) != ELF_MAGIC
        if self.is_live:
            return loaded_copies.holds_no_elf_file(mapping)
        return mapping.path.startswith("/memfd:") and not mapping.build_id

    def _hold(self, file: CodeFile, descriptor: int) -> None:
        if file.descriptor is None and len(self._held) < self._most_held:
            file.descriptor = descriptor
            self._held.append(file)
        else:
            os.close(descriptor)

    def _reopen(self, file: CodeFile) -> None:
        unsampled = next((held for held in self._held if not held.is_sampled), None)
        if unsampled is not None:
            self._release(unsampled)
        with contextlib.suppress(OSError):
            self._hold(file, os.open(file.place, os.O_RDONLY | os.O_NONBLOCK))

    def _release(self, file: CodeFile) -> None:
        self._held.remove(file)
        if file.descriptor is not None:
            os.close(file.descriptor)
        file.descriptor = None

    def _vdso(self) -> CodeFile:
        """The kernel maps the same image into every process, this one included."""
        if "vdso" not in self._files:
            file = self._add("vdso", Module("[vdso]", "[vdso]", "vdso"))
            for own in description.executable_maps(os.getpid(), os.getpid(), 0):
                if own.path == "[vdso]":
                    file.copy = ctypes.string_at(own.start, own.end - own.start)
            file.module = replace(file.module, build_id=read_build_id(file.read_at))
        return self._files["vdso"]


def is_jitdump(path: str) -> bool:
    """A runtime maps that file as code, only so that profilers hear of it."""
    return bool(_JITDUMP.search(path))


def _working_folder(pid: int) -> str:
    with contextlib.suppress(OSError):
        return os.readlink(f"{procfs.folder(pid)}/cwd")
    return ""


def _version(status: os.stat_result) -> _Version:
    return status.st_ino, status.st_size, status.st_mtime_ns
