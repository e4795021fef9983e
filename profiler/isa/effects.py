"""What an instruction does to integers, exactly, whatever the architecture.

`Operation` describes one hot path for the cost model, and may guess. Effects are taken of whole
functions and then held against sampled registers, so they are cheaper and never guess.
"""

from typing import Any, Literal, NamedTuple

from msgspec import Struct

from profile_codelet.profiler.isa.operation import DIVIDE_KINDS, Operation

Expression = int | str | tuple[Any, ...]
"""A constant, a register, or an operator with its operands:

- `add`, `sub`, `mul`, `and`, `or`, `xor`, `shl`, `shr`, `sar`: two expressions;
- `signed`: an expression, and the bits from which its sign is extended;
- `low`: an expression, and how many of its bits are kept;
- `load`: an address, and a size in bytes;
- `select`: a condition on the flags, and the two results;
- only for the flags, one of `Comparing` and the two expressions compared.
"""

Comparing = Literal[
    "compare", "compare_carrying", "compare_signed", "shifted", "while_below", "while_less"
]
"""As a subtraction sets the flags; with the carry of x86's addition; with a carry that tells
nothing; with only the zero and the sign; and as SVE's `whilelo` and `whilelt` do."""

Condition = Literal["eq", "ne", "lt", "ge", "le", "gt", "b", "ae", "be", "a", "s", "ns"]
"""`b` and `a` are below and above, without a sign. `s`: the difference is negative."""

_PAIRS: tuple[tuple[Condition, Condition], ...] = (
    ("eq", "ne"), ("lt", "ge"), ("le", "gt"), ("b", "ae"), ("be", "a"), ("s", "ns"),
)  # fmt: skip
OPPOSITE = dict(_PAIRS) | {second: first for first, second in _PAIRS}

LOAD_BIAS = "bias"
"""Stands like a register for what is added to the file's addresses when it is loaded."""


class Write(Struct, frozen=True, gc=False):
    """To a register. Without a `value` the result is opaque."""

    register: str
    value: Expression | None
    bits: int = 64


class Store(Struct, frozen=True, gc=False):
    address: Expression
    size_bytes: int
    value: Expression | None


class MemoryUse(Struct, frozen=True, gc=False):
    """An explicit memory operand. A gather has no one `address`, and touches `lanes` places."""

    address: Expression | None
    size_bytes: int
    loads: bool
    stores: bool
    lanes: int = 1


class Arithmetic(NamedTuple):
    flops: int
    element_bits: int
    vector_bits: int
    is_slow: bool  # A divide or a square root.

    @classmethod
    def of(cls, model: Operation, scale: int = 1) -> "Arithmetic | None":
        """`scale`: its vectors are that many times as long as the model's."""
        if not model.flops:
            return None
        is_slow = model.kind in DIVIDE_KINDS
        return cls(model.flops * scale, model.element_bits, model.vector_bits * scale, is_slow)


class Effect(Struct, frozen=True, gc=False):
    """All expressions read the state before the instruction. A `condition` reads the one after.

    `clobbers` are vector registers and the flags, where what they get is of no interest.
    """

    address: int
    writes: tuple[Write, ...] = ()
    stores: tuple[Store, ...] = ()
    clobbers: tuple[str, ...] = ()
    memory: MemoryUse | None = None
    arithmetic: Arithmetic | None = None
    condition: Condition | None = None  # When a conditional branch is taken.
    test: Write | None = None  # What a branch compares, if it does not read the flags.
    is_call: bool = False


class Convention(NamedTuple):
    """`registers` are the general ones, in the order of a sample's."""

    registers: tuple[str, ...]
    preserved: frozenset[str]  # Across a call.
    results: frozenset[str]


def flags_of_sum(left: Expression, right: Expression, with_carry: Comparing) -> Expression:
    """A sum carries where the difference from the negative does not borrow, unless that is zero.

    The overflow is wrong only if `right` is the lowest number, which has no negative.
    """
    is_never_zero = isinstance(right, int) and right != 0
    return (with_carry if is_never_zero else "compare_signed", left, ("sub", 0, right))


def registers_in(expression: Expression | None) -> set[str]:
    if isinstance(expression, str):
        return {expression}
    if not isinstance(expression, tuple):
        return set()
    operands = expression[2:] if expression[0] == "select" else expression[1:]
    return set().union(*map(registers_in, operands))
