"""Linear forms over symbols. A symbol stands for a value that is not linear in any others."""

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from msgspec import Struct

from profile_codelet.profiler.isa.effects import OPPOSITE, Condition

Terms = tuple[tuple[int, int], ...]
"""Symbols in rising order, each with its coefficient."""

Definition = tuple[Any, ...]
"""What a symbol stands for. Its first item is the kind:

- `entry`, a location: its value when the function was entered;
- `result`, an address and a location: what that instruction left there;
- `merge`, a block and a location: its value where ways join;
- `header`, a loop and a location: its value when an iteration began;
- `iteration`, a loop: how many iterations of this entry are over;
- `load`, a size and a form: what lies in memory there;
- `select`, the bits and a condition, then a difference's two sides and the two results;
- any of `OPERATORS`, the bits, and two forms.
"""


class Form(Struct, frozen=True, gc=False):
    constant: int
    terms: Terms = ()

    def __add__(self, other: "Form") -> "Form":
        return self.plus(other, 1)

    def __sub__(self, other: "Form") -> "Form":
        return self.plus(other, -1)

    def plus(self, other: "Form", times: int) -> "Form":
        constant = signed(self.constant + times * other.constant)
        if not other.terms:
            return Form(constant, self.terms)
        terms = dict(self.terms)
        for symbol, coefficient in other.terms:
            if total := signed(terms.pop(symbol, 0) + times * coefficient):
                terms[symbol] = total
        return Form(constant, tuple(sorted(terms.items())))

    @property
    def symbols(self) -> list[int]:
        return [symbol for symbol, _ in self.terms]


ZERO = Form(0)


class Comparison(Struct, frozen=True, gc=False):
    """What the flags stand for."""

    kind: str
    left: Form
    right: Form
    bits: int

    def meaning(self, condition: Condition) -> Condition | None:
        """A condition on these flags, as one on a plain comparison."""
        if self.kind in _FEW_CONDITIONS:
            return _FEW_CONDITIONS[self.kind].get(condition)
        if self.kind == "compare" or condition not in UNSIGNED:
            return condition
        is_carry = self.kind == "compare_carrying" and condition in ("b", "ae")
        return OPPOSITE[condition] if is_carry else None


_FEW_CONDITIONS: dict[str, dict[Condition, Condition]] = {
    "shifted": {"eq": "eq", "ne": "ne", "s": "s", "ns": "ns"},
    "while_below": {"ne": "b", "s": "b", "eq": "ae", "ns": "ae"},
    "while_less": {"ne": "lt", "s": "lt", "eq": "ge", "ns": "ge"},
}
_RELATIONS: dict[Condition, Callable[[int, int], bool]] = {
    "eq": operator.eq, "ne": operator.ne,
    "lt": operator.lt, "ge": operator.ge, "le": operator.le, "gt": operator.gt,
    "b": operator.lt, "ae": operator.ge, "be": operator.le, "a": operator.gt,
    "s": operator.lt, "ns": operator.ge,
}  # fmt: skip
UNSIGNED = frozenset({"b", "ae", "be", "a"})
OPERATORS: dict[str, Callable[[int, int, int], int]] = {
    "mul": lambda bits, a, b: a * b,
    "and": lambda bits, a, b: a & b,
    "or": lambda bits, a, b: a | b,
    "xor": lambda bits, a, b: a ^ b,
    "shl": lambda bits, a, b: a << b % max(bits, 32),
    "shr": lambda bits, a, b: a % (1 << bits) >> b % max(bits, 32),
    "sar": lambda bits, a, b: signed(a, bits) >> b % max(bits, 32),
}


def signed(number: int, bits: int = 64) -> int:
    half = 1 << bits - 1
    return number if -half <= number < half else (number + half) % (2 * half) - half


def mostly_positive(number: int, modulus: int) -> int:
    """Of a number that is known but for a modulus, and that can't lie far below zero."""
    margin = modulus >> 8
    return (number + margin) % modulus - margin


def holds(condition: Condition, bits: int, left: int, right: int) -> bool:
    if condition in UNSIGNED:
        return _RELATIONS[condition](left % (1 << bits), right % (1 << bits))
    if condition in ("s", "ns"):
        left, right = left - right, 0
    return _RELATIONS[condition](signed(left, bits), signed(right, bits))


def compute(definition: Definition, operands: list[int]) -> int:
    """The value of a computed symbol, from those of its `operands_of`."""
    kind, bits = definition[:2]
    if kind == "select":
        return operands[2 if holds(definition[2], bits, *operands[:2]) else 3]
    return signed(OPERATORS[kind](bits, *operands), bits)


def operands_of(definition: Definition) -> tuple[Form, ...]:
    """Empty unless the symbol can be computed from others."""
    kind = definition[0]
    return definition[3:] if kind == "select" else definition[2:] if kind in OPERATORS else ()


# Each round of a hash uses the last one's result several times, so written out it grows
# exponentially. Beyond this size a value counts as unknown, which bounds every walk over one.
_LARGEST_EXPRESSION = 200


class Symbols:
    """Equal definitions are one symbol. Its scope has a bit for each loop in which it varies."""

    def __init__(self) -> None:
        self.definitions: list[Definition] = []
        self.scopes: list[int] = []
        self._sizes: list[int] = []  # Of each one's expression, written out as a tree.
        self._forms: dict[Definition, Form] = {}

    def named(self, definition: Definition, scope: int) -> Form:
        if (form := self._forms.get(definition)) is None:
            form = self._forms[definition] = Form(0, ((len(self.scopes), 1),))
            parts = (it for it in definition if isinstance(it, Form))
            size = 1 + sum(self._sizes[symbol] for part in parts for symbol, _ in part.terms)
            if size > _LARGEST_EXPRESSION:
                definition, size = ("result", None, None), 1
            self._sizes.append(size)
            self.definitions.append(definition)
            self.scopes.append(scope)
        return form

    def scope_of(self, forms: Iterable[Form]) -> int:
        scope = 0
        for form in forms:
            for symbol, _ in form.terms:
                scope |= self.scopes[symbol]
        return scope

    def computed(self, definition: Definition) -> Form:
        """As a linear form where it is one."""
        kind, operands = definition[0], operands_of(definition)
        if not any(operand.terms for operand in operands):
            return Form(compute(definition, [operand.constant for operand in operands]))
        left, right = operands[-2:]
        if kind == "mul" and not (left.terms and right.terms):
            return (
                ZERO.plus(left, right.constant) if left.terms else ZERO.plus(right, left.constant)
            )
        if kind == "shl" and not right.terms:
            return ZERO.plus(left, 1 << right.constant % 64)
        if kind in ("select", "and", "or") and left == right:
            return left
        if kind == "and" and right == Form(0xFFFFFFFF):
            return left
        return self.named(definition, self.scope_of(operands))

    def substituted(self, form: Form, values: Mapping[int, Form], scope: int) -> Form:
        """Also within computed symbols. All those of `values` vary in `scope`."""
        result = form
        for symbol, coefficient in form.terms:
            if not self.scopes[symbol] & scope:
                continue
            value, definition = values.get(symbol), self.definitions[symbol]
            if value is None and (operands := operands_of(definition)):
                new = (self.substituted(operand, values, scope) for operand in operands)
                value = self.computed((*definition[: -len(operands)], *new))
            if value is not None:
                result = result.plus(value - Form(0, ((symbol, 1),)), coefficient)
        return result
