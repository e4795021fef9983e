"""Keeps hold of each version of each file of code, so that a rebuild cannot swap it."""

import contextlib
import ctypes
import os
import re
import stat
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from profile_codelet.profiler.model.recording import Module, ModuleImage
from profile_codelet.profiler.objfile.elf import read_build_id
from profile_codelet.profiler.sampling.events import Map
from profile_codelet.profiler.sampling.process import description
from profile_codelet.profiler.system.descriptors import spare_descriptors

_DELETED = " (deleted)"
_WITHOUT_FILE = re.compile(r"$|\[|//anon|/memfd:|/dev/zero|/SYSV|/anon_hugepage|anon_inode:")
_MOST_HELD_FILES = 512
_LARGEST_COPY_BYTES = 16 << 20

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
            with open(self.module.path, "rb") as file:
                if _version(os.fstat(file.fileno())) == self.version:
                    return os.pread(file.fileno(), size, offset)
        return b""

    def image(self) -> ModuleImage | None:
        path = self.module.path
        held = path if self.descriptor is None else f"/proc/{os.getpid()}/fd/{self.descriptor}"
        with contextlib.suppress(OSError):
            if self.version is not None and _version(os.stat(held)) == self.version:
                return ModuleImage(held, path, version=self.version)
        return None if self.copy is None else ModuleImage(self.copy, path)


class CodeFiles:
    """A held descriptor outlasts deletion and renaming; a copy outlasts overwriting, too.

    With `is_live` False the events come from an earlier run, whose processes are gone.
    """

    def __init__(self, is_live: bool) -> None:
        self._is_live = is_live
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
        """None for memory without a file."""
        if mapping.path == "[vdso]":
            return self._vdso()
        if _WITHOUT_FILE.match(mapping.path):
            return None
        path = mapping.path.removesuffix(_DELETED)
        descriptor = self._open_mapped_file(mapping, path)
        version = None if descriptor is None else _version(os.fstat(descriptor))
        key = (path, version or (mapping.inode, mapping.build_id))
        if key not in self._files:
            self._add(key, Module(os.path.basename(path), path, "file", mapping.build_id), version)
        if descriptor is not None:
            self._hold(self._files[key], descriptor)
        return self._files[key]

    def secure(self, file: CodeFile) -> None:
        """Called at a file's first sample: only now is it worth reading."""
        file.is_sampled = True
        if file.version is None:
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

    def _add(self, key: object, module: Module, version: _Version | None = None) -> CodeFile:
        file = self._files[key] = CodeFile(len(self._by_number), module, version)
        self._by_number.append(file)
        return file

    def _open_mapped_file(self, mapping: Map, path: str) -> int | None:
        process = f"/proc/{mapping.pid}"
        exact = [f"{process}/map_files/{mapping.start:x}-{mapping.end:x}", f"{process}/exe"]
        by_name = [] if path != mapping.path else [path, f"{process}/root{path}"]
        for candidate in [*by_name, *exact] if self._is_live else by_name[:1]:
            try:
                descriptor = os.open(candidate, os.O_RDONLY | os.O_NONBLOCK)
            except OSError:
                continue
            if self._is_mapped_file(descriptor, mapping, candidate in by_name):
                return descriptor
            os.close(descriptor)
        return None

    def _is_mapped_file(self, descriptor: int, mapping: Map, by_name: bool) -> bool:
        found = os.fstat(descriptor)
        if not stat.S_ISREG(found.st_mode):
            return False
        if mapping.build_id is not None:
            file = CodeFile(-1, Module("", "", "file"), _version(found), descriptor)
            return read_build_id(file.read_at) == mapping.build_id
        # An inode's number is used again at once after a deletion, so its age matters too.
        age_ns = time.time_ns() - max(found.st_mtime_ns, found.st_ctime_ns if by_name else 0)
        if self._is_live and 0 <= age_ns < time.monotonic_ns() - mapping.time_ns:
            return False
        # Stacked file systems report one device and inode to stat and another to mmap.
        stacked = by_name and found.st_dev != mapping.device and self._shares_our_root(mapping.pid)
        return found.st_ino == mapping.inode or stacked

    def _shares_our_root(self, pid: int) -> bool:
        try:
            return not self._is_live or os.path.samefile(f"/proc/{pid}/root", "/")
        except OSError:
            return True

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
            self._hold(file, os.open(file.module.path, os.O_RDONLY | os.O_NONBLOCK))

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


def _version(status: os.stat_result) -> _Version:
    return status.st_ino, status.st_size, status.st_mtime_ns
