"""Names the limit that keeps a block from being sampled."""

from collections.abc import Iterator
from contextlib import contextmanager

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.system.shortages import explain_shortage


@contextmanager
def naming_shortages() -> Iterator[None]:
    try:
        yield
    except (OSError, MemoryError, RuntimeError, ImportError) as error:
        if cause := explain_shortage(error):
            raise UserError(f"cannot sample the block: {cause}") from error
        raise
