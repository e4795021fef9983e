"""Names the limit that keeps a block from being sampled."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from profile_codelet.profiler.model.errors import UserError

_NO_PROCESS = "no process or thread can be started; raise `ulimit -u` or the container's pids limit"
_NO_MEMORY = "no memory is left; raise `ulimit -v` or the container's limit"
_CAUSES: dict[int | None, str] = {
    errno.EMFILE: "no file descriptor is left; raise `ulimit -n`",
    errno.ENFILE: "the system has no file descriptor left; raise fs.file-max",
    errno.EAGAIN: _NO_PROCESS,
    errno.ENOMEM: _NO_MEMORY,
}


@contextmanager
def naming_shortages() -> Iterator[None]:
    try:
        yield
    except (OSError, MemoryError, RuntimeError) as error:
        if cause := _cause(error):
            raise UserError(f"cannot sample the block: {cause}") from error
        raise


def _cause(error: Exception) -> str | None:
    if isinstance(error, OSError):
        return _CAUSES.get(error.errno)
    if isinstance(error, MemoryError):
        return _NO_MEMORY
    return _NO_PROCESS if "can't start new thread" in str(error) else None
