"""Temporary files and folders that a later run removes, if their maker was killed.

The maker holds a lock on each, which the kernel drops with the last of its processes, in whatever
pid namespace. Locks may not reach other hosts, so a name also says which kernel holds the lock.
"""

import fcntl
import os
import re
import shutil
import stat
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from profile_codelet.profiler.system import procfs
from profile_codelet.profiler.system.standard_streams import above_standard_streams

_TO_LOCK = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class Claim(NamedTuple):
    """`path` is safe from `remove_leftovers` until `descriptor` is closed."""

    path: Path
    descriptor: int


def claim(folder: Path, template: str, create: Callable[[Path], int]) -> Claim:
    """`create` makes and opens a new entry. The last `*` in `template` becomes its mark."""
    prefix, _, suffix = template.rpartition("*")
    while True:
        path = folder / f"{prefix}pc{_lock_domain(folder)}-{os.urandom(6).hex()}{suffix}"
        descriptor = above_standard_streams(create(path))
        if _lock_new(descriptor) and os.path.lexists(path):
            return Claim(path, descriptor)
        os.close(descriptor)  # Another run took it for a leftover before it was locked.


def claim_folder(parent: Path, prefix: str) -> Claim:
    """A new folder that is the user's alone."""

    def create(path: Path) -> int:
        while True:
            path.mkdir(stat.S_IRWXU)
            with suppress(FileNotFoundError):  # As in `claim`.
                return os.open(path, _TO_LOCK)

    return claim(parent, f"{prefix}*", create)


def remove_leftovers(folder: Path, pattern: str, longest_life_s: float | None = None) -> None:
    """Those of this user's whose names match `pattern`, in which `{mark}` stands for the mark.

    One from another host or boot goes only when it is older than `longest_life_s`.
    """
    names = re.compile(pattern.format(mark="pc([0-9a-f]{8})-[0-9a-f]{12}"), re.DOTALL)
    with suppress(OSError):
        domain = _lock_domain(folder)
        for found in filter(None, map(names.fullmatch, os.listdir(folder))):
            least_age_s = None if found[1] == domain else longest_life_s
            if found[1] == domain or least_age_s is not None:
                with suppress(OSError):
                    _remove_if_abandoned(folder / found[0], least_age_s)


def _lock_domain(folder: Path) -> str:
    """The same for processes that are sure to see each other's locks in this folder."""
    boot = procfs.read("/proc/sys/kernel/random/boot_id") or os.urandom(16)
    return f"{zlib.crc32(b'%s %d' % (boot, folder.stat().st_dev)):08x}"


def _lock_new(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        # On a file system without locks nobody can take it for abandoned either.
        return not isinstance(error, BlockingIOError)
    return True


def _remove_if_abandoned(path: Path, least_age_s: float | None) -> None:
    found = path.lstat()
    is_folder = stat.S_ISDIR(found.st_mode)
    if found.st_uid != os.geteuid() or not (is_folder or stat.S_ISREG(found.st_mode)):
        return
    if least_age_s is not None and time.time() - found.st_mtime < least_age_s:
        return
    descriptor = os.open(path, _TO_LOCK)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        if is_folder:
            shutil.rmtree(path)
        else:
            path.unlink()
    finally:
        os.close(descriptor)
