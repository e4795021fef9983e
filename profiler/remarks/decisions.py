"""What every reader gives: the compiler's decision on each loop, at its place in the source."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from profile_codelet.profiler.model.remarks import Cause

Compiler = Literal["gcc", "clang"]
_MAX_TEXT_CHARACTERS = 160


class Location(Struct, frozen=True, gc=False):
    """`file` is as the compiler was given it, so often relative to the folder that it ran in."""

    file: str
    line: int


@dataclass(frozen=True)
class Reason:
    text: str
    cause: Cause | None  # None in a loop that was vectorised.
    blamed: Location | None = None


@dataclass(frozen=True)
class Decision:
    """On one copy of a loop. The most telling reason comes first."""

    compiler: Compiler
    location: Location
    is_vectorised: bool
    reasons: tuple[Reason, ...]
    symbol: str | None = None  # Logs don't name the function.
    call_sites: tuple[Location, ...] = ()  # Outermost first; only gcc's records have them.
    is_outer: bool | None = None  # Whether it had loops inside; None where that is not said.


@dataclass(frozen=True)
class RemarksFile:
    decisions: tuple[Decision, ...]
    symbols: frozenset[str] | None = None  # All functions of a record; None for a log.
    compiler_version: str | None = None
    instruction_counts: Mapping[str, int] = field(default_factory=dict)  # By symbol.


def sentence(text: str) -> str:
    """On one line, without a full stop, and short enough for a report."""
    text = " ".join(text.split()).rstrip(".:, ")
    if len(text) <= _MAX_TEXT_CHARACTERS:
        return text
    return text[:_MAX_TEXT_CHARACTERS].rpartition(" ")[0] + "…"
