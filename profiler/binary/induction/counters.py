"""A loop's induction variables, and the tests on them that end it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from profile_codelet.profiler.binary.induction.forms import (
    ZERO,
    Form,
    Symbols,
    mostly_positive,
    operands_of,
    signed,
)
from profile_codelet.profiler.binary.induction.regions import AGAIN, Region, Regions
from profile_codelet.profiler.isa.effects import OPPOSITE, Condition

_FALLING = ("gt", "a", "ge", "ae", "ns")
_INCLUSIVE = ("le", "be", "ge", "ae", "ns")


class Test(NamedTuple):
    """A block's branch goes to `target` if `left` and `right` meet the condition."""

    condition: Condition
    bits: int
    left: Form
    right: Form
    target: int
    otherwise: int


class Counter(NamedTuple):
    """An induction variable: it is `start` in the first iteration, and grows by `step` in each."""

    start: Form
    step: Form


class CountedExit(NamedTuple):
    """The loop goes on while `distance`, which grows by `step`, is `ne`, `lt` or `le` zero."""

    distance: Form
    first_distance: Form
    step: Form
    stays: Condition
    bits: int

    def iterations_left(self, distance: int, step: int) -> int | None:
        """The present one included. None if the test would never fail, or not for ages."""
        step = signed(step, self.bits)
        if self.bits == 64:
            distance = signed(distance)
        else:
            # A narrow counter may have more than half of its range before it.
            ahead = 1 if step < 0 else -1
            distance = ahead * mostly_positive(ahead * distance, 1 << self.bits)
        if self.stays == "ne":
            return (
                1 - distance // step if step and distance % step == 0 >= distance * step else None
            )
        beyond = distance - (self.stays == "le")
        # A counter stops within a step of its limit. One farther on has a limit like SIZE_MAX.
        return 1 - beyond // step if step > max(0, beyond) else None


class InstantExit(NamedTuple):
    """A test of invariants. It ends the loop in its first iteration if `is_taken` is 1, or never.

    gcc splits the loop around a vector loop in two nested ones: the inner goes round if no
    elements remain, and the outer does otherwise.
    """

    block: int
    is_taken: Form


@dataclass
class Induction:
    """Every iteration passes a test of each of `exits`. `leaves_early`: it has other ways out."""

    iteration: Form
    starts: dict[int, Form] = field(default_factory=dict)  # Of all the header's symbols.
    wrapping: set[int] = field(default_factory=set)  # Those of them that have 32 bits.
    # Those that get one form on every way round the loop, with that form.
    next_values: dict[int, Form] = field(default_factory=dict)
    counters: dict[int, Counter] = field(default_factory=dict)
    exits: list[CountedExit] = field(default_factory=list)
    exit_blocks: list[int] = field(default_factory=list)
    leaves_early: bool = False
    instant_exit: InstantExit | None = None  # The last of `exits` stands for it.


def advance(form: Form, loop: Region, induction: Induction, symbols: Symbols) -> Form | None:
    """How much a form grows from one iteration to the next, if that is always the same."""
    total = ZERO
    for symbol, coefficient in form.terms:
        if symbols.scopes[symbol] & loop.bit:
            step = _symbol_advance(symbol, loop, induction, symbols)
            if step is None:
                return None
            total = total.plus(step, coefficient)
    return total


def _symbol_advance(
    symbol: int, loop: Region, induction: Induction, symbols: Symbols
) -> Form | None:
    if counter := induction.counters.get(symbol):
        return counter.step
    kind, *details = symbols.definitions[symbol]
    if kind not in ("mul", "or"):
        return None
    bits, left, right = details
    if symbols.scope_of([right]) & loop.bit:
        left, right = right, left
    step = None if symbols.scope_of([right]) & loop.bit else advance(left, loop, induction, symbols)
    if step is None:
        return None
    if kind == "mul":
        return symbols.computed((kind, bits, step, right))
    # A step that is a multiple of a power of two leaves the bits below that alone.
    spares_bits = 0 <= right.constant < step.constant & -step.constant
    return step if spares_bits and not (right.terms or step.terms) else None


def find_counters(loop: Region, induction: Induction, symbols: Symbols) -> None:
    next_values = induction.next_values
    fixed = {
        symbol: induction.starts[symbol]
        for symbol, following in next_values.items()
        if following == Form(0, ((symbol, 1),))
    }
    for symbol, following in next_values.items():
        step = symbols.substituted(following - Form(0, ((symbol, 1),)), fixed, loop.bit)
        if not symbols.scope_of([step]) & loop.bit:
            induction.counters[symbol] = Counter(induction.starts[symbol], step)
    # One that is computed afresh from another keeps pace with that one.
    for symbol, following in next_values.items():
        if symbol not in induction.counters:
            pace = advance(following, loop, induction, symbols)
            if pace is not None and pace != ZERO:
                first = symbols.substituted(following, induction.starts, loop.bit) - pace
                if first == induction.starts[symbol]:
                    induction.counters[symbol] = Counter(first, pace)


def find_exits(
    loop: Region,
    induction: Induction,
    tests: Mapping[int, Test],
    regions: Regions,
    symbols: Symbols,
) -> None:
    """Compilers copy an exit's test into several ways round a loop, so equal tests count as one."""
    edges = [(block, to) for block, to in loop.exits if to not in regions.doomed]
    groups: dict[CountedExit, list[int]] = {}
    for block, to in edges:
        test = tests.get(block) if regions.owners[block] is loop else None
        if test and (found := _counted(test, to, loop, induction, symbols)):
            groups.setdefault(found, []).append(block)
    for found, blocks in groups.items():
        if not _can_avoid(loop, blocks):
            induction.exits.append(found)
            induction.exit_blocks += blocks
    induction.leaves_early = any(block not in induction.exit_blocks for block, _ in edges)


def find_instant_exit(
    loop: Region,
    induction: Induction,
    tests: Mapping[int, Test],
    held: Iterable[Form],
    symbols: Symbols,
) -> None:
    """`held` are the forms at the header. What the loop loads anew may be a flag that it polls."""
    assert loop.loop
    assert loop.parent
    others = [edge for edge in loop.exits if edge[0] not in induction.exit_blocks]
    if len(others) != 1 or not (induction.exits and loop.parent.loop) or loop.loop.irreducible:
        return
    ((block, to),) = others
    test = tests.get(block) if block in loop.own_blocks() else None
    if not test or to not in loop.parent.blocks or _can_avoid(loop, [block]):
        return
    fixed = {it for form in held for it in form.symbols if not symbols.scopes[it] & loop.bit}
    if _follow_from((test.left, test.right), fixed, symbols):
        leaves = test.condition if test.target == to else OPPOSITE[test.condition]
        choice = "select", test.bits, leaves, test.left, test.right, Form(1), ZERO
        induction.instant_exit = InstantExit(block, is_taken := symbols.computed(choice))
        induction.exits.append(CountedExit(ZERO, ZERO, is_taken, "lt", 64))
        induction.exit_blocks.append(block)
        induction.leaves_early = False


def _follow_from(forms: Iterable[Form], known: set[int], symbols: Symbols) -> bool:
    others = [
        operands_of(symbols.definitions[it]) for form in forms for it in {*form.symbols} - known
    ]
    return all(operands and _follow_from(operands, known, symbols) for operands in others)


def _counted(
    test: Test, outside: int, loop: Region, induction: Induction, symbols: Symbols
) -> CountedExit | None:
    test = _as_test_of_sign(test, symbols)
    stays = OPPOSITE[test.condition] if test.target == outside else test.condition
    distance = test.left - test.right
    if test.bits < 64:
        distance = Form(signed(distance.constant, test.bits), distance.terms)
    step = advance(distance, loop, induction, symbols)
    if stays == "eq" or step is None or step == ZERO:
        return None
    if stays == "ne" and (step.terms[0][1] if step.terms else step.constant) < 0:
        distance, step = ZERO - distance, ZERO - step
    if stays in _FALLING:
        distance, step = ZERO - distance, ZERO - step
    if stays != "ne":
        stays = "le" if stays in _INCLUSIVE else "lt"
    first = symbols.substituted(distance, induction.starts, loop.bit)
    return CountedExit(distance, first, step, stays, test.bits)


def _as_test_of_sign(test: Test, symbols: Symbols) -> Test:
    """clang tests the sign of the low half of a wider counter with a mask."""
    if test.condition not in ("eq", "ne") or test.right != ZERO or not test.left.terms:
        return test
    symbol = test.left.symbols[0]
    kind, *details = symbols.definitions[symbol]
    if kind != "and" or test.left != Form(0, ((symbol, 1),)):
        return test
    bits, masked, mask = details
    if mask.terms or mask.constant % (1 << bits) != 1 << 31:
        return test
    return test._replace(condition="ns" if test.condition == "eq" else "s", bits=32, left=masked)


def _can_avoid(loop: Region, blocks: Sequence[int]) -> bool:
    reached = {loop.header}
    for node in loop.order:
        if node in reached and node not in blocks:
            reached.update(loop.successors[node])
    return AGAIN in reached


def last_values(induction: Induction, block: int) -> dict[int, Form]:
    """The counters when the loop is left from a block, where they are known as linear forms."""
    instant = induction.instant_exit
    if instant and block == instant.block:
        return induction.starts
    if block not in induction.exit_blocks or len(induction.exits) != 1 + bool(instant):
        return {}
    _, first, step, stays, _ = induction.exits[0]
    if stays != "ne":
        return {}
    values = {}
    for symbol, counter in induction.counters.items():
        if counter.step == ZERO:
            values[symbol] = counter.start
        elif ratio := _whole_ratio(counter.step, step):
            values[symbol] = counter.start.plus(first, -ratio)
        elif not (first.terms or step.terms or first.constant % step.constant):
            values[symbol] = counter.start.plus(counter.step, -first.constant // step.constant)
    return values


def _whole_ratio(multiple: Form, unit: Form) -> int | None:
    def leading(form: Form) -> int:
        return form.terms[0][1] if form.terms else form.constant

    ratio = leading(multiple) // leading(unit)
    return ratio if ZERO.plus(unit, ratio) == multiple else None


def only_one(forms: Iterable[Form | None]) -> Form | None:
    distinct = set(forms)
    return distinct.pop() if len(distinct) == 1 else None
