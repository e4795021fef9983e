"""Functions and loops as recovered from machine code."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from profile_codelet.profiler.model.addresses import LinkAddress
from profile_codelet.profiler.model.remarks import Remark

Architecture = Literal["x86_64", "aarch64"]
AddressRange = tuple[LinkAddress, LinkAddress]
"""Start and end; the end is excluded."""
LoopPart = Literal["vector body", "remainder", "version"]
CythonCost = Literal["boundscheck", "wraparound", "cdivision", "objects"]


@dataclass(frozen=True)
class SourceRange:
    """Where a loop stands: `line` is its statement. `scattered` lines form several regions.

    `inlined_from` is the short name of the function that it was written in, if that was inlined.
    """

    file: str
    line: int
    first: int
    last: int
    scattered: bool = False
    inlined_from: str | None = None


@dataclass(frozen=True)
class Loop:
    """A loop of the control-flow graph.

    `id` is unique in its module and depends on the binary alone. `ranges` are sorted and hold the
    loop's own instructions, without its children's.
    """

    id: int
    header: LinkAddress
    ranges: tuple[AddressRange, ...]
    children: tuple["Loop", ...] = ()
    source: SourceRange | None = None
    irreducible: bool = False
    # Where the compiler made several loops of one statement: which this is, and the main one's id.
    part: LoopPart | None = None
    part_of: int | None = None

    def walk(self) -> Iterator["Loop"]:
        """This loop and all those inside it, outer ones first."""
        yield self
        for child in self.children:
            yield from child.walk()


@dataclass(frozen=True)
class Function:
    """A function with its cold parts. The first range starts at the entry.

    `name` is short and readable; `full_name` keeps parameters and template arguments.
    """

    name: str
    full_name: str
    symbol: str
    ranges: tuple[AddressRange, ...]
    loops: tuple[Loop, ...] = ()
    file: str | None = None
    line: int | None = None
    producer: str | None = None
    folded: int = 0  # How many functions share this code, if there are several.

    def all_loops(self) -> Iterator[Loop]:
        for loop in self.loops:
            yield from loop.walk()


class Instruction(NamedTuple):
    """One instruction. Its place is in the innermost inline frame that is the user's own code."""

    address: LinkAddress
    code: bytes
    text: str
    file: str | None
    line: int | None


@dataclass(frozen=True)
class CythonLine:
    """What the C for a line of Cython does besides its work."""

    file: str
    line: int
    costs: tuple[CythonCost, ...]
    strided_arrays: tuple[str, ...]  # Those whose steps are all set at run time.


@dataclass(frozen=True)
class SampledFunction:
    """A function that the recording met, or a stand-in without ranges such as `[kernel]`.

    `listing` is sorted by address. It holds the instructions of the loops that have samples, and
    those around the samples outside loops; a barely sampled function may have none.
    """

    module: int
    function: Function
    category: str
    architecture: Architecture | None = None
    listing: tuple[Instruction, ...] = ()
    remarks: tuple[Remark, ...] | None = None  # None where the compiler's were not found.
    cython: tuple[CythonLine, ...] = ()  # Of the lines in the listing.


class Place(NamedTuple):
    """Where a frame lies: an index into `CodeMap.functions`, and the innermost loop's id."""

    function: int
    address: LinkAddress
    loop: int | None


@dataclass(frozen=True)
class SourceFile:
    """The lines of a file that sampled code came from. `stale`: edited since the build."""

    lines: Mapping[int, str]
    stale: bool = False


@dataclass(frozen=True)
class CodeMap:
    """All that reports need of binaries and sources. `places[i]` is where frame `i` lies."""

    functions: tuple[SampledFunction, ...]
    places: tuple[Place, ...]
    sources: Mapping[str, SourceFile] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    is_postponed: bool = False  # Only modules are known; the binaries are read on opening.
