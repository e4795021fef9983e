"""The cache folder. It holds source text and compiled code, so all in it is the user's alone."""

import contextlib
import os
import stat
from pathlib import Path

from platformdirs import user_cache_path

from profile_codelet.profiler.system.files import write_atomically

_GROUP_AND_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def cache_path(name: str = "") -> Path:
    """Where an entry is to be read from. Nothing is created."""
    return user_cache_path("profile-codelet") / name


def cache_folder(name: str = "", *, required: bool = True) -> Path:
    """The cache folder, or a folder in it, created and closed to other users.

    One that can't be created raises OSError if it is `required`.
    """
    try:
        _create(cache_path(name))
        _close_to_others(cache_path())
    except OSError:
        if required:
            raise
    return cache_path(name)


def write_to_cache(name: str, data: bytes) -> Path:
    """Raises OSError where the cache folder can't be written."""
    cache_folder(os.path.dirname(name))
    write_atomically(cache_path(name), data, private=True)
    return cache_path(name)


def _create(folder: Path) -> None:
    if not folder.is_dir():
        if not folder.parent.exists():
            _create(folder.parent)
        folder.mkdir(stat.S_IRWXU, exist_ok=True)
        with contextlib.suppress(OSError):  # Some file systems have no modes.
            folder.chmod(stat.S_IRWXU)  # The umask may have taken the user's own rights.


def _close_to_others(root: Path) -> None:
    """Mends what version 0.1 left open. Only open folders are searched, so this is quick."""
    was_open = _close(root)
    for entry in root.iterdir():
        if not entry.is_symlink() and (_close(entry) or was_open):
            for folder, folders, files in os.walk(entry):
                for inner in (Path(folder, name) for name in folders + files):
                    if not inner.is_symlink():
                        _close(inner)


def _close(path: Path) -> bool:
    """Whether it was open and no longer is. It may have gone, or belong to another user."""
    with contextlib.suppress(OSError):
        if (mode := path.stat().st_mode) & _GROUP_AND_OTHERS:
            path.chmod(mode & stat.S_IRWXU)
            return True
    return False
