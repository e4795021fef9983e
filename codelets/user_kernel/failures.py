"""Turns what the user's code raises into a message."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from profile_codelet.codelets.errors import CodeletError


@contextmanager
def as_codelet_error(step: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise codelet_error(step, error) from error


def codelet_error(step: str, error: BaseException) -> CodeletError:
    """Names the user's line, since no traceback is shown."""
    frames = traceback.extract_tb(error.__traceback__)
    places = [
        f" at {Path(frame.filename).name}:{frame.lineno}"
        for frame in frames
        if not frame.filename.startswith(
            ("<", str(Path(__file__).parent), sys.base_prefix + "/lib")
        )
        if "site-packages" not in frame.filename
    ]
    detail = ": ".join(filter(None, [type(error).__name__, str(error).strip()]))
    return CodeletError(f"{step} failed{places[-1] if places else ''}: {detail}")
