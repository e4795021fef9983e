"""Reads the source files that DWARF names, and notices those edited since the build."""

import os
import stat
from typing import NamedTuple

from profile_codelet.profiler.model.recording import ModuleImage
from profile_codelet.profiler.objfile.library_sources import is_library_source
from profile_codelet.profiler.system.roots import views

MAX_FILE_BYTES = 16 << 20
_KERNEL_FOLDERS = ("/proc/", "/sys/", "/dev/")
# Package managers give files the time of installation, in any order.
_INSTALLED_FOLDERS = ("/site-packages/", "/dist-packages/")


class SourceText(NamedTuple):
    content: bytes
    stale: bool


def build_time(image: ModuleImage) -> float:
    """A copy is younger than the build, and so is a file that has replaced it."""
    places = (image.content, *views(image.root, image.path)[:1])
    paths = (path for path in places if isinstance(path, str))
    return min(map(os.path.getmtime, filter(os.path.isfile, paths)), default=float("inf"))


def read_source(
    path: str, built_unix_s: float, md5: bytes | None, root: str = ""
) -> SourceText | None:
    """`root` is the program's. Our own file serves where it has none, or one that is stale."""
    found = [it for place in views(root, path) if (it := _read(place, path, built_unix_s, md5))]
    return min(found, key=lambda it: it.stale, default=None)


def _read(place: str, path: str, built_unix_s: float, md5: bytes | None) -> SourceText | None:
    """DWARF can name anything: a device, a pipe, a disk image."""
    try:
        if not os.path.isabs(path):
            return None
        real, status = os.path.realpath(path), os.stat(place)
        in_kernel = real.startswith(_KERNEL_FOLDERS) and not real.startswith("/dev/shm/")
        if in_kernel or not stat.S_ISREG(status.st_mode) or status.st_size > MAX_FILE_BYTES:
            return None
        with open(os.open(place, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            content = file.read(status.st_size)
    except OSError:
        return None
    if b"\0" in content[:4096]:
        return None
    if md5:
        return SourceText(content, not _has_checksum(content, md5))
    is_installed = is_library_source(path) or any(it in path for it in _INSTALLED_FOLDERS)
    return SourceText(content, not is_installed and status.st_mtime > built_unix_s)


def _has_checksum(content: bytes, md5: bytes) -> bool:
    import hashlib

    # rustc sums the text after turning CRLF into LF.
    texts = (content, content.replace(b"\r\n", b"\n"))
    return any(hashlib.md5(text, usedforsecurity=False).digest() == md5 for text in texts)
