"""The user's cache folder, and writes that never leave half a file."""

import os
import stat
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    """May not exist yet, and may be impossible to create."""
    return user_cache_path("profile-codelet")


def write_atomically(path: Path, data: bytes) -> None:
    """Replace a file whole or not at all. It keeps its mode, and a link keeps pointing at it."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        # A device or a pipe is written to, never replaced.
        path.write_bytes(data)
        return
    draft = target.with_name(f".{target.name[:64]}.{os.urandom(6).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                os.fchmod(file.fileno(), stat.S_IMODE(target.stat().st_mode))
            file.write(data)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
