"""Which Python function a piece of machine code came from.

Origins are written into the object's `.comment` section, so they stay with the code through
linking, caching and forking.
"""

from __future__ import annotations

import json
import re
from typing import NamedTuple

_PREFIX = "profile-codelet-origin-1:"
_NOTE = re.compile(_PREFIX.encode() + rb"(\[[^\0]*\])\0")


class Origin(NamedTuple):
    """`role` is empty for the function itself; else it says what Numba made for it, at `line`.

    A `stub` only calls its namesake, unless that was inlined into it.
    """

    qualname: str
    signature: str
    file: str
    line: int
    role: str = ""
    options: str = ""
    stub: bool = False


class Position(NamedTuple):
    """A line. One that Numba pasted in from another function has the line that called for it."""

    file: str
    line: int
    call_line: int | None = None


def origin_note(symbol: str, origin: Origin) -> str:
    return _PREFIX + json.dumps([symbol, *origin])


def read_origins(content: bytes) -> dict[str, Origin]:
    notes = (json.loads(text) for text in _NOTE.findall(content))
    return {symbol: Origin(*fields) for symbol, *fields in notes}
