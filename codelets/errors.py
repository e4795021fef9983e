"""The error of the codelets."""

import difflib
from collections.abc import Iterable


class CodeletError(ValueError):
    """A request that cannot be met, or a wrong output. The message names cause and remedy."""


def suggestion(name: str, known: Iterable[str], cutoff: float = 0.4) -> str:
    """For the middle of a message: "did you mean X? ", or nothing if no name comes near."""
    nearest = difflib.get_close_matches(name, known, n=1, cutoff=cutoff)
    return f"did you mean {nearest[0]}? " if nearest else ""
