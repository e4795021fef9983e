"""Machine code, and the instructions in it that decide where control goes.

Types that are made for each branch or block are msgspec's structs, which take a sixth of a named
tuple's time to make.
"""

from enum import IntEnum

from msgspec import Struct


class Code(Struct, frozen=True, gc=False):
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


CALLS = frozenset({Flow.CALL, Flow.INDIRECT_CALL})
DIRECT_JUMPS = frozenset({Flow.JUMP, Flow.CONDITIONAL})
JUMPS = DIRECT_JUMPS | {Flow.INDIRECT_JUMP}
FALLING_THROUGH = CALLS | {Flow.CONDITIONAL}


class Branch(Struct, frozen=True, gc=False):
    """An instruction after which the next one need not run.

    The `target` of an indirect one is the address of the pointer that it goes through, if fixed.
    """

    address: int
    end: int
    flow: Flow
    target: int | None


class Stretch(Struct, frozen=True, gc=False):
    """Instructions up to the first after which the next one never runs, or to the code's end.

    Unless it `is_code`, it ends earlier, at bytes that no compiler writes.
    """

    start: int
    end: int
    branches: list[Branch]
    is_code: bool


def next_addresses(branch: Branch | None, end: int) -> list[int]:
    """Where the function is known to go on after the instruction that ends at `end`."""
    if branch is None:
        return [end]
    addresses = [end] if branch.flow in FALLING_THROUGH else []
    if branch.flow in DIRECT_JUMPS and branch.target is not None:
        addresses.append(branch.target)
    return addresses
