"""A row's source lines and instructions, inner loops included, each with its share of the time."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass

from profile_codelet.profiler.model.code import AddressRange, Instruction, SampledFunction


@dataclass(frozen=True)
class AnnotatedLine:
    """`text` is None where the profile lacks the source, `share_pct` where the line has no code."""

    file: str
    line: int
    text: str | None
    share_pct: float | None


@dataclass(frozen=True)
class AnnotatedInstruction:
    """`marks` say what the loop analysis saw in it, such as `chain` or `spill`."""

    address: int
    text: str
    file: str | None
    line: int | None
    share_pct: float
    marks: tuple[str, ...] = ()


@dataclass(frozen=True)
class Annotation:
    """The instructions' shares add up to 100, unless the row has no samples.

    `stale_files` were edited after the build, so their text may not match the lines.
    """

    lines: tuple[AnnotatedLine, ...]
    instructions: tuple[AnnotatedInstruction, ...]
    stale_files: tuple[str, ...] = ()


def instructions_in(function: SampledFunction, ranges: Iterable[AddressRange]) -> list[Instruction]:
    """The part of the function's listing that lies in sorted ranges."""

    def position(address: int) -> int:
        return bisect_left(function.listing, address, key=lambda entry: entry.address)

    return [
        entry
        for start, end in ranges
        for entry in function.listing[position(start) : position(end)]
    ]
