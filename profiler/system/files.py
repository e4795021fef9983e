"""Writes that never leave half a file, and files that are the user's alone."""

import contextlib
import os
import stat
from pathlib import Path

_PRIVATE_MODE = stat.S_IRUSR | stat.S_IWUSR


def open_private(path: str, flags: int) -> int:
    """An `opener` for `open`, which gives the file mode 0600 whatever the umask."""
    descriptor = os.open(path, flags, _PRIVATE_MODE)
    with contextlib.suppress(OSError):  # Some file systems have no modes.
        os.fchmod(descriptor, _PRIVATE_MODE)
    return descriptor


def write_atomically(path: Path, data: bytes, *, private: bool = False) -> None:
    """Replace a file whole or not at all. A link keeps pointing at it.

    It keeps its mode, unless it is to be `private`.
    """
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        # A device or a pipe is written to, never replaced.
        path.write_bytes(data)
        return
    draft = target.with_name(f".{target.name[:64]}.{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb", opener=open_private if private else None) as file:
            if target.exists() and not private:
                os.fchmod(file.fileno(), stat.S_IMODE(target.stat().st_mode))
            file.write(data)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
