"""Finds the functions in code that nothing describes.

The code is cut into stretches, each of which ends in a jump, a return or a trap. Those that jump
into one another are one function, and what a call leads to starts another. In doubt two functions
pass for one, which costs no loop.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple, Protocol, TypeVar

from profile_codelet.profiler.isa.branches import CALLS, DIRECT_JUMPS, Code, Flow, Stretch
from profile_codelet.profiler.isa.protocol import InstructionSet

_ALIGNMENT_BYTES = 16
_PADDING_WINDOW_BYTES = 256
_START = attrgetter("start")


class SweptFunction(NamedTuple):
    """Between its stretches lies padding or data."""

    start: int
    end: int
    stretches: Sequence[Stretch]

    def jump_targets(self) -> Iterator[int]:
        return (target for stretch in self.stretches for _, target in _jumps(stretch))


class _Bounds(Protocol):
    @property
    def start(self) -> int: ...

    @property
    def end(self) -> int: ...


_Span = TypeVar("_Span", bound=_Bounds)


def sweep(isa: InstructionSet, code: Code) -> list[SweptFunction]:
    """In address order."""
    stretches = list(_stretches(isa, code))
    called = {b.target for it in stretches for b in it.branches if b.flow is Flow.CALL}
    stretches = [part for it in stretches for part in _split_at_entries(isa, code, it, called)]
    starts = [stretch.start for stretch in stretches]
    entries = [index for index, start in enumerate(starts) if start in called]
    reaches = list(range(len(stretches)))  # The last stretch that each belongs together with.
    for index, stretch in enumerate(stretches):
        for flow, target in _jumps(stretch):
            other = bisect_right(starts, target) - 1
            if other < 0 or target >= stretches[other].end:
                continue
            may_be_entry = target == starts[other] and target % _ALIGNMENT_BYTES == 0
            is_tail_call = starts[other] == target in called or (may_be_entry and flow is Flow.JUMP)
            low, high = min(index, other), max(index, other)
            if not is_tail_call and bisect_right(entries, low) == bisect_right(entries, high):
                reaches[low] = max(reaches[low], high)
    functions, first, last = [], 0, 0
    for index, reach in enumerate(reaches):
        if (last := max(last, reach)) == index:
            functions.append(
                SweptFunction(starts[first], stretches[index].end, stretches[first : index + 1])
            )
            first = index + 1
    return functions


def function_holding(functions: Sequence[_Span], address: int) -> _Span | None:
    index = bisect_right(functions, address, key=_START) - 1
    return functions[index] if index >= 0 and address < functions[index].end else None


def function_around(isa: InstructionSet, code: Code, address: int) -> SweptFunction | None:
    """`address` is known to start an instruction, and `code` may start anywhere."""
    found = function_holding(sweep(isa, code), address)
    if found and _starts_instruction(isa, code, found, address):
        return found
    # Data before it has misled the sweep. Its loops' jumps lead back to true instructions.
    start, found = address, None
    while wider := function_holding(sweep(isa, code.cut(start, code.end)), address):
        if not _starts_instruction(isa, code, wider, address):
            break
        found = wider
        if not (earlier := [it for it in found.jump_targets() if code.address <= it < start]):
            break
        start = min(earlier)
    return found


def _starts_instruction(
    isa: InstructionSet, code: Code, function: SweptFunction, address: int
) -> bool:
    stretch = function.stretches[bisect_right(function.stretches, address, key=_START) - 1]
    starts = isa.starts(code.cut(stretch.start, stretch.end))
    return (index := bisect_left(starts, address)) < len(starts) and starts[index] == address


def _jumps(stretch: Stretch) -> Iterator[tuple[Flow, int]]:
    for branch in stretch.branches:
        if branch.flow in DIRECT_JUMPS and branch.target is not None:
            yield branch.flow, branch.target


def _stretches(isa: InstructionSet, code: Code) -> Iterator[Stretch]:
    address = code.address
    while (address := _after_padding(isa, code, address)) < code.end:
        stretch = isa.stretch(code, address)
        if stretch.is_code:
            yield stretch
            address = stretch.end
            continue
        # Data may follow a call that does not return.
        calls = [index for index, it in enumerate(stretch.branches) if it.flow in CALLS]
        if calls:
            kept = stretch.branches[: calls[-1] + 1]
            yield Stretch(stretch.start, kept[-1].end, kept, True)
            address = kept[-1].end - 1
        address = max(address + _ALIGNMENT_BYTES, stretch.end) & -_ALIGNMENT_BYTES


def _after_padding(isa: InstructionSet, code: Code, address: int) -> int:
    while address < code.end:
        window = code.cut(address, address + _PADDING_WINDOW_BYTES)
        zeros = len(window.data) - len(window.data.lstrip(b"\0"))
        zeros -= zeros % isa.instruction_alignment
        following = address + zeros if zeros else isa.skip_padding(window)
        if following == address:
            break
        address = following
    return address


def _split_at_entries(
    isa: InstructionSet, code: Code, stretch: Stretch, called: set[int | None]
) -> Iterator[Stretch]:
    """A function that ends in a call which does not return seems to run on into the next."""
    start, first = stretch.start, 0
    for index, branch in enumerate(stretch.branches):
        if branch.flow in CALLS:
            following = _after_padding(isa, code, branch.end)
            if following in called and branch.target != following < stretch.end:
                yield Stretch(start, branch.end, stretch.branches[first : index + 1], True)
                start, first = following, index + 1
    yield Stretch(start, stretch.end, stretch.branches[first:], True) if first else stretch
