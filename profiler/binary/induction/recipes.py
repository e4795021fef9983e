"""Finds how to compute a form from the registers and the stack at one instruction.

Each location gives an equation: its form equals what the sample holds there. So do counters, and
symbols that are computed from others. Gaussian elimination combines them.
"""

import struct
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from math import gcd
from typing import NamedTuple

from profile_codelet.profiler.binary.induction.forms import (
    Form,
    compute,
    mostly_positive,
    operands_of,
    signed,
)
from profile_codelet.profiler.binary.induction.machine import Location, Slot, State, Value
from profile_codelet.profiler.binary.induction.regions import Region
from profile_codelet.profiler.binary.induction.values import FunctionValues
from profile_codelet.profiler.isa.effects import LOAD_BIAS
from profile_codelet.profiler.isa.operation import FLAGS, FRAME_POINTER, STACK_POINTER

_MOST_STACK_BYTES = 4 << 10
_SEARCH_DEPTH, _MOST_SYMBOLS, _DEEPEST_NESTING = 3, 40, 4
_UNPACK = {32: struct.Struct("=i").unpack_from, 64: struct.Struct("=q").unpack_from}


class Snapshot(NamedTuple):
    """What a sample holds of one frame. `stack[0]` lies at the address `origin`."""

    registers: Sequence[int]  # Signed.
    stack: bytes
    origin: int
    load_bias: int


class UnreadableError(Exception):
    """The sample lacks a slot, or its values contradict the code."""


Read = Callable[[Snapshot], int]
Uses = tuple[tuple[Location, Value], ...]


class Recipe(NamedTuple):
    """It holds wherever the locations that it `uses` have the same forms."""

    read: Read
    uses: Uses = ()
    wraps: int = 0  # The scope in which it reads a number that varies and has only 32 bits.
    is_narrow: bool = False  # What it reads has only 32 bits, whether that varies or not.


class _Equation(NamedTuple):
    """`form` equals what `combine` makes of the values of `needs`."""

    form: Form
    needs: tuple[Form, ...]
    combine: Callable[[list[int]], int] | None  # None for zero.


class _Row(NamedTuple):
    """A sum of symbols equals a sum of sources."""

    symbols: dict[int, int]
    sources: dict[int, int]

    def without(self, pivot: int, other: "_Row") -> "_Row":
        divisor = gcd(self.symbols[pivot], other.symbols[pivot])
        mine, theirs = other.symbols[pivot] // divisor, self.symbols[pivot] // divisor
        return _Row(*(_difference(a, mine, b, theirs) for a, b in zip(self, other, strict=True)))


def _difference(left: dict[int, int], times: int, right: dict[int, int], by: int) -> dict[int, int]:
    result = {key: value * times for key, value in left.items()}
    for key, value in right.items():
        if total := result.pop(key, 0) - value * by:
            result[key] = total
    return result


_WANTED = -1  # Stands among the sources for the form that is asked for.


class Solver:
    def __init__(self, values: FunctionValues, region: Region, state: State) -> None:
        self.state = state
        self._values, self._region = values, region
        self._sources: list[Recipe] = []
        self._pivots: dict[int, _Row] = {}
        self._used: set[object] = set()
        self._nesting = 0

    def recipe(self, form: Form) -> Recipe | None:
        row = self._reduced(_Row(dict(form.terms), {_WANTED: 1}))
        seen = dict.fromkeys(form.symbols)
        layer = list(seen)
        postponed: list[_Equation] = []
        for _ in range(_SEARCH_DEPTH):
            if not row.symbols or len(seen) > _MOST_SYMBOLS:
                break
            found = [it for symbol in layer for it in self._take_in(symbol, postponed)]
            layer = [it for it in dict.fromkeys(found) if it not in seen]
            seen.update(dict.fromkeys(layer))
            row = self._reduced(row)
        for equation in postponed:
            if row.symbols and self._derive(equation):
                row = self._reduced(row)
        return None if row.symbols else self._combined(row, form)

    @cached_property
    def _holders(self) -> dict[int, list[Location]]:
        """Registers come first, since a sample always has them."""
        holders = defaultdict(list)
        for location, value in self.state.items():
            if location != FLAGS and value[1] >= 32:
                for symbol, _ in value[0].terms:
                    holders[symbol].append(location)
        return holders

    @cached_property
    def _counting(self) -> dict[int, list[_Equation]]:
        equations = defaultdict(list)
        for loop in self._region.outward():
            for equation in _counter_equations(self._values, loop):
                for symbol in equation.form.symbols:
                    equations[symbol].append(equation)
        return equations

    def _take_in(self, symbol: int, postponed: list[_Equation]) -> Iterator[int]:
        """Adds the rows that name a symbol, and yields the other symbols in them."""
        for location in self._holders.get(symbol, ()):
            form = self.state[location][0]
            if location not in self._used:
                self._used.add(location)
                if source := self._source(location):
                    self._add(form, source)
            yield from form.symbols
        for equation in self._counting.get(symbol, ()):
            if equation.needs:
                postponed.append(equation)
            else:
                self._derive(equation)
            yield from equation.form.symbols
        definition = self._values.symbols.definitions[symbol]
        if operands := operands_of(definition):
            form = Form(0, ((symbol, 1),))
            postponed.append(_Equation(form, operands, partial(compute, definition)))

    def _derive(self, equation: _Equation) -> bool:
        form, needs, combine = equation
        if (form, needs) in self._used or self._nesting == _DEEPEST_NESTING:
            return False
        self._used.add((form, needs))
        recipes: list[Recipe] = []
        self._nesting += 1
        for need in needs:
            if (recipe := self.recipe(need)) is None:
                break
            recipes.append(recipe)
        self._nesting -= 1
        if len(recipes) < len(needs):
            return False
        reads, uses = [it.read for it in recipes], sum((it.uses for it in recipes), ())
        if combine is None:
            self._add(form, Recipe(_zero))
        else:
            self._add(form, Recipe(lambda at: combine([read(at) for read in reads]), uses))
        return True

    def _add(self, form: Form, source: Recipe) -> None:
        """The source after it stands for the number 1."""
        self._sources += source, Recipe(_one)
        index = len(self._sources) - 2
        sources = {index: 1, index + 1: -form.constant} if form.constant else {index: 1}
        row = self._reduced(_Row(dict(form.terms), sources))
        if row.symbols:
            self._pivots[max(row.symbols)] = row

    def _reduced(self, row: _Row) -> _Row:
        while pivots := self._pivots.keys() & row.symbols.keys():
            pivot = max(pivots)
            row = row.without(pivot, self._pivots[pivot])
        return row

    def _combined(self, row: _Row, form: Form) -> Recipe:
        divisor = -row.sources[_WANTED]
        used = [(self._sources[n], times) for n, times in row.sources.items() if n != _WANTED]
        offset = divisor * form.constant + sum(times for it, times in used if it.read is _one)
        parts = [(it.read, times) for it, times in used if it.read not in (_one, _zero)]
        # Iterations that follow from a counter which wraps round are known but for its range.
        loop_bit = self._loop_counted_by(form)
        modulus = gcd(*(times for it, times in used if it.wraps & loop_bit)) << 32
        # Farther on, an invariant whose top bit was taken for a sign would give the same.
        ambiguous_from = gcd(*(times for it, times in used if it.is_narrow)) << 32
        sign = 1 if divisor > 0 else -1

        def read(snapshot: Snapshot) -> int:
            total = offset
            for part, times in parts:
                total += times * part(snapshot)
            total = sign * mostly_positive(sign * total, modulus) if modulus else signed(total)
            quotient, remainder = divmod(total, divisor)
            if remainder or (modulus and sign * total >= ambiguous_from):
                raise UnreadableError
            return quotient

        return Recipe(read, tuple(dict.fromkeys(use for it, _ in used for use in it.uses)))

    def _loop_counted_by(self, form: Form) -> int:
        """The bit of the loop whose iterations it is, or zero."""
        for loop in self._region.outward():
            if loop.loop and form == self._values.inductions[loop].iteration:
                return loop.bit
        return 0

    def _source(self, location: Location) -> Recipe | None:
        form, bits = self.state[location]
        recipe = self._location(location)
        if recipe and bits == 32:
            return recipe._replace(wraps=self._values.symbols.scope_of([form]), is_narrow=True)
        return recipe

    def _location(self, location: Location) -> Recipe | None:
        value = form, bits = self.state[location]
        is_narrow = len(form.terms) == 1 and form.terms[0][0] in self._values.machine.narrow_symbols
        if isinstance(location, tuple):
            return self._slot(location, 32 if is_narrow else bits)
        uses = ((location, value),)
        if location == LOAD_BIAS:
            return Recipe(lambda at: at.load_bias, uses)
        if location not in self._values.convention.registers:
            return None
        number = self._values.convention.registers.index(location)
        if bits == 32 or is_narrow:
            return Recipe(lambda at: signed(at.registers[number], 32), uses)
        return Recipe(lambda at: at.registers[number], uses)

    def _slot(self, slot: Slot, bits: int) -> Recipe | None:
        """A sample has nothing below the stack pointer, where leaf functions may spill."""
        symbol, offset = slot
        bases = (
            it for it in (STACK_POINTER, FRAME_POINTER) if self.state[it][0].symbols == [symbol]
        )
        if (base := next(bases, None)) is None:
            return None
        distance = offset - self.state[base][0].constant
        if base == STACK_POINTER and not 0 <= distance < _MOST_STACK_BYTES:
            return None
        number, unpack = self._values.convention.registers.index(base), _UNPACK[bits]

        def read(at: Snapshot) -> int:
            position = at.registers[number] + distance - at.origin
            if not 0 <= position <= len(at.stack) - bits // 8:
                raise UnreadableError
            number_read: int = unpack(at.stack, position)[0]
            return number_read

        return Recipe(read, ((slot, self.state[slot]), (base, self.state[base])))


def _zero(snapshot: Snapshot) -> int:
    return 0


def _one(snapshot: Snapshot) -> int:
    return 1


def _quotient(operands: list[int]) -> int:
    dividend, divisor = operands
    if not divisor or dividend % divisor:
        raise UnreadableError
    return dividend // divisor


def _wrapped_quotient(operands: list[int]) -> int:
    dividend, divisor = operands[0], signed(operands[1], 32)
    return _quotient(
        [mostly_positive(-dividend if divisor < 0 else dividend, 1 << 32), abs(divisor)]
    )


def _zero_if_taken(operands: list[int]) -> int:
    if not operands[0]:
        raise UnreadableError
    return 0


def _counter_equations(values: FunctionValues, loop: Region) -> Iterator[_Equation]:
    induction = values.inductions.get(loop)
    for symbol, (start, step) in induction.counters.items() if induction else ():
        assert induction
        travelled = Form(0, ((symbol, 1),)) - start
        if step.terms:
            quotient = _wrapped_quotient if symbol in induction.wrapping else _quotient
            yield _Equation(induction.iteration, (travelled, step), quotient)
            yield _Equation(travelled, (induction.iteration, step), lambda it: it[0] * it[1])
        else:
            yield _Equation(travelled.plus(induction.iteration, -step.constant), (), None)
    if induction and induction.instant_exit:
        yield _Equation(induction.iteration, (induction.instant_exit.is_taken,), _zero_if_taken)
