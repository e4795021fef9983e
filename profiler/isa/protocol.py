"""What the analysis needs to know of an instruction set."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

from profile_codelet.profiler.isa.branches import Branch, Code, Stretch
from profile_codelet.profiler.isa.effects import Convention, Effect
from profile_codelet.profiler.isa.operation import Operation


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
    convention: Convention
    instruction_alignment: int
    trap: bytes  # An instruction that serves as filler.

    def branches(self, code: Code) -> Iterator[Branch]: ...

    def stretch(self, code: Code, start: int) -> Stretch: ...

    def shape(self, code: Code) -> bytes:
        """The bytes without the addresses of what lies outside them, which runtimes patch."""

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

    def operation(self, instruction: Code) -> Operation:
        """One instruction, as the cost model sees it."""

    def effects(self, code: Code) -> Iterator[Effect]:
        """One for each instruction."""
