"""The file system as another process sees it, in a container or a chroot."""

import os
from contextlib import suppress

from profile_codelet.profiler.system import procfs

_MOST_LINKS = 40


class Roots:
    """Holds each root open, so that it can be read after its processes have ended."""

    def __init__(self) -> None:
        self._paths = {_identity("/proc/self"): ""}
        self._descriptors: list[int] = []

    @property
    def foreign(self) -> list[str]:
        return list(filter(None, self._paths.values()))

    def of(self, pid: int) -> str | None:
        """A path to its root; empty if that is ours, and None if the process can't be asked."""
        folder = procfs.folder(pid)
        if (identity := _identity(folder)) is None:
            return None
        if identity not in self._paths:
            with suppress(OSError):
                # A namespace loses its mounts with the last that holds it.
                self._descriptors.append(os.open(f"{folder}/ns/mnt", os.O_RDONLY))
                self._descriptors.append(os.open(f"{folder}/root", os.O_PATH))
                self._paths[identity] = procfs.held_path(self._descriptors[-1])
        return self._paths.get(identity)

    @staticmethod
    def as_seen_from(root: str, path: str) -> str:
        """/proc gives the files of a chroot by our paths."""
        with suppress(OSError):
            if root and path.startswith(f"{(top := os.readlink(root))}/"):
                return path.removeprefix(top)
        return path

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())


def _identity(folder: str) -> tuple[int, int, int] | None:
    try:
        root, mounts = os.stat(f"{folder}/root"), os.stat(f"{folder}/ns/mnt")
    except OSError:
        return None
    return root.st_dev, root.st_ino, mounts.st_ino


def inside(root: str, path: str) -> str:
    """Where an absolute path leads under a root. The kernel would follow its links from ours."""
    if not root:
        return path
    done: list[str] = []
    left, links = path.split("/")[::-1], 0
    while left:
        name = left.pop()
        if name in ("", ".", ".."):
            done = done[:-1] if name == ".." else done
            continue
        try:
            target = os.readlink("/".join([root, *done, name]))
        except (OSError, ValueError):
            done.append(name)
            continue
        if (links := links + 1) > _MOST_LINKS:
            return os.devnull
        done = [] if target.startswith("/") else done
        left += target.split("/")[::-1]
    return "/".join([root, *done])


def views(root: str, path: str) -> list[str]:
    """The path under the root, and then as we see it."""
    return [inside(root, path), path] if root and os.path.isabs(path) else [path]
