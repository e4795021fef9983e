"""Writes that never leave half a file, and files that are private or have no name."""

import contextlib
import io
import os
import stat
from pathlib import Path

from profile_codelet.profiler.system.leftovers import claim, remove_leftovers

_PRIVATE_MODE = stat.S_IRUSR | stat.S_IWUSR
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_DRAFT_NAMES = r"\..+\.{mark}\.tmp"
_LONGEST_DRAFT_LIFE_S = 24 * 3600


def open_private(path: str, flags: int) -> int:
    """An `opener` for `open`, which gives the file mode 0600 whatever the umask."""
    descriptor = os.open(path, flags, _PRIVATE_MODE)
    with contextlib.suppress(OSError):  # Some file systems have no modes.
        os.fchmod(descriptor, _PRIVATE_MODE)
    return descriptor


def nameless_file() -> io.FileIO:
    """In memory where that can be had, so that it needs no room in a temporary folder."""
    with contextlib.suppress(AttributeError, OSError):
        return io.FileIO(os.memfd_create("profile-codelet"), "r+")
    import tempfile

    return tempfile.TemporaryFile(buffering=0)


def write_atomically(path: Path, data: bytes, *, private: bool = False) -> None:
    """Replace a file whole or not at all. A link keeps pointing at it.

    It keeps its mode, unless it is to be `private`. Drafts that a kill left beside it are removed.
    """
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        # A device or a pipe is written to, never replaced.
        path.write_bytes(data)
        return
    remove_leftovers(target.parent, _DRAFT_NAMES, _LONGEST_DRAFT_LIFE_S)

    def create(draft: Path) -> int:
        return open_private(str(draft), _NEW_FILE) if private else os.open(draft, _NEW_FILE, 0o666)

    # A character may take four of a name's 255 bytes.
    draft, held = claim(target.parent, f".{target.name[:48]}.*.tmp", create)
    try:
        # NFS reports a full disk on closing, and the lock must last until the draft has its name.
        with open(os.dup(held), "wb") as file:
            if target.exists() and not private:
                os.fchmod(file.fileno(), stat.S_IMODE(target.stat().st_mode))
            file.write(data)
        draft.replace(target)
    finally:
        os.close(held)
        draft.unlink(missing_ok=True)
