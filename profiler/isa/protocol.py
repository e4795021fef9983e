"""What the analysis needs to know of an instruction set."""

from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple, Protocol


class Code(NamedTuple):
    """A run of whole instructions."""

    address: int
    data: bytes

    @property
    def end(self) -> int:
        return self.address + len(self.data)

    def cut(self, start: int, end: int) -> "Code":
        return Code(start, self.data[start - self.address : end - self.address])


class Flow(IntEnum):
    JUMP = 0
    CONDITIONAL = 1
    INDIRECT_JUMP = 2
    CALL = 3
    INDIRECT_CALL = 4
    RETURN = 5
    TRAP = 6


class Branch(NamedTuple):
    """An instruction after which the next one need not run.

    The `target` of an indirect one is the address of the pointer that it goes through, if fixed.
    """

    address: int
    end: int
    flow: Flow
    target: int | None


class JumpTable(NamedTuple):
    """Entry `e` leads to `base + e * scale`. A range check before the jump tells its `entries`."""

    address: int
    entry_bytes: int
    signed: bool
    base: int
    scale: int
    entries: int | None


NameOf = Callable[[int], str | None]


class InstructionSet(Protocol):
    def branches(self, code: Code) -> Iterator[Branch]: ...

    def starts(self, code: Code) -> Sequence[int]:
        """The address of each instruction."""

    def jump_tables(self, code: Code) -> dict[int, JumpTable]:
        """By the address of the jump. Guesses: the caller checks where the entries lead."""

    def constants(self, code: Code) -> Iterator[int]:
        """The addresses that the code puts in registers."""

    def stub_slots(self, code: Code) -> Iterator[tuple[int, int]]:
        """For each PLT stub, its start and the pointer that it jumps through."""

    def skip_padding(self, code: Code) -> int:
        """The address of the first instruction that is not filler, or the code's end."""

    def only_moves(self, code: Code) -> bool:
        """Whether it is all copies, spills, reloads and filler, which compilers put anywhere."""

    def disassemble(self, code: Code, name_of: NameOf) -> Iterator[tuple[int, int, str]]:
        """Address, size and text. `name_of` names the targets of calls."""
