"""An instruction as the cost model sees it, whatever the architecture."""

from dataclasses import dataclass
from typing import Literal

from profile_codelet.profiler.isa.branches import CALLS, Branch, Flow

Kind = Literal[
    "add",
    "multiply",
    "fma",
    "divide",
    "sqrt",
    "min_max",
    "convert",
    "vector_integer",
    "shuffle",
    "integer",
    "integer_multiply",
    "integer_divide",
    "move",
    "gather",
    "call",
    "branch",
    "nop",
]
Variant = Kind | Literal["logic", "permute", "resize", "vector_multiply", "shift", "transfer"]
"""What an instruction is timed as, where that differs from the rest of its kind."""
FLOPS_PER_LANE: dict[Kind, int] = {"add": 1, "multiply": 1, "fma": 2, "divide": 1, "sqrt": 1}
FLOAT_KINDS: frozenset[Kind] = frozenset({*FLOPS_PER_LANE, "min_max"})
DIVIDE_KINDS: frozenset[Kind] = frozenset({"divide", "sqrt", "integer_divide"})

MEMORY = "[memory]"
"""In a formula, the value that the instruction loads; as a destination, the one it stores."""
STACK_POINTER = "sp"
FRAME_POINTER = "fp"
FLAGS = "flags"
REMEMBERED_OPERATIONS = 8192
"""A hot loop is decoded for its dependences, its cost and its findings."""

Term = tuple[int, tuple[str, ...]]
"""A coefficient times the product of some registers."""
Formula = tuple[Term, ...]
"""A sum of terms. Indices count as never negative, which sees through Python's wrapping round."""


@dataclass(frozen=True, slots=True)
class Access:
    address: Formula
    size_bytes: int
    loads: bool
    stores: bool

    @property
    def registers(self) -> frozenset[str]:
        return frozenset(name for _, factors in self.address for name in factors)


@dataclass(frozen=True, slots=True)
class Operation:
    """`reads` leaves out registers that only form the address. `text` is for llvm-mca.

    `assigns` gives the integer results that can be followed; other writes are opaque. `updates`
    are address registers that step by themselves, without waiting for the access.
    `vector_bits` is 0 for scalar work. `addend` is the register that an FMA accumulates onto.
    `masks`: the result is zero whenever an input is.
    """

    address: int
    size: int
    text: str
    kind: Kind
    reads: frozenset[str] = frozenset()
    writes: frozenset[str] = frozenset()
    access: Access | None = None
    assigns: tuple[tuple[str, Formula], ...] = ()
    updates: frozenset[str] = frozenset()
    vector_bits: int = 0
    element_bits: int = 0
    variant: Variant | None = None
    legacy_sse: bool = False
    addend: str | None = None
    masks: bool = False
    branch: Branch | None = None
    divisor: str | None = None  # Of a divide: a register, or `MEMORY`.

    @property
    def lanes(self) -> int:
        return max(1, self.vector_bits // self.element_bits) if self.element_bits else 1

    @property
    def flops(self) -> int:
        return FLOPS_PER_LANE.get(self.kind, 0) * self.lanes

    @property
    def loads(self) -> bool:
        return self.access is not None and self.access.loads

    @property
    def stores(self) -> bool:
        return self.access is not None and self.access.stores


def branch_operation(
    branch: Branch, jump: str, conditional_jump: str, call_clobbers: frozenset[str]
) -> Operation:
    """The two texts stand in for every jump, since llvm-mca takes no addresses and no calls."""
    address, size = branch.address, branch.end - branch.address
    if branch.flow in CALLS:
        return Operation(address, size, "nop", "call", call_clobbers, call_clobbers, branch=branch)
    text = conditional_jump if branch.flow is Flow.CONDITIONAL else jump
    return Operation(address, size, text, "branch", branch=branch)


def scaled(formula: Formula, factor: int) -> Formula:
    return tuple((coefficient * factor, names) for coefficient, names in formula)


def product(left: Formula, right: Formula) -> Formula:
    return tuple((a * b, (*first, *second)) for a, first in left for b, second in right)


def constant(value: int) -> Formula:
    return ((value, ()),)


def variable(name: str) -> Formula:
    return ((1, (name,)),)
