"""Runs single instructions on linear forms."""

from collections.abc import Mapping
from typing import Any

from profile_codelet.profiler.binary.induction.forms import Comparison, Form, Symbols, signed
from profile_codelet.profiler.isa.effects import LOAD_BIAS, Convention, Effect, Expression, Write
from profile_codelet.profiler.isa.operation import FLAGS, STACK_POINTER

Slot = tuple[int, int]
"""A place on the stack: a symbol that the stack pointer has been at, and an offset from that."""
Location = str | Slot
Value = tuple[Form, int]
"""With the number of the location's low bits that hold it."""
State = dict[Location, Any]
"""A `Value` for each location, and a `Comparison` for the flags."""

_NOTHING: Value = Form(0), 0
_SLOT_ALIGNMENT, _WIDEST_SLOT_BYTES = 4, 8
_FIELD_REACH_BYTES = 64  # Of a structure whose address a callee gets.


class _OpaqueError(Exception):
    """An expression has no form."""


def _is_logic(expression: Expression | None) -> bool:
    return isinstance(expression, tuple) and expression[0] in ("and", "or", "xor")


class SymbolicMachine:
    """Only stack slots that integers are loaded from are followed. A first run finds those."""

    def __init__(self, convention: Convention, destroyed: Mapping[int, frozenset[str]]) -> None:
        self.symbols = Symbols()
        self.destroyed = destroyed
        self.slots: dict[Slot, int] = {}  # With their bits.
        self.stack_symbols: set[int] = set()
        self.narrow_symbols: set[int] = set()  # Their upper 32 bits mean nothing.
        self._convention = convention
        self._general = frozenset(convention.registers)
        self._stored_to: set[Form] = set()
        self._slot_spacing = _SLOT_ALIGNMENT  # Until a slot is seen to lie elsewhere.

    def entry_state(self) -> State:
        widths: dict[Location, int] = dict.fromkeys((*self._convention.registers, LOAD_BIAS), 64)
        widths.update(self.slots.items())
        state: State = {
            location: (self.symbols.named(("entry", location), 0), bits)
            for location, bits in widths.items()
        }
        self.note_stack_pointer(state)
        return state

    def note_stack_pointer(self, state: State) -> None:
        self.stack_symbols.update(state[STACK_POINTER][0].symbols)

    def run(self, effect: Effect, state: State, scope: int) -> None:
        """`scope` is that of the loop that the instruction lies in."""
        results = [(it.register, self.result(it, effect, state, scope)) for it in effect.writes]
        for store in effect.stores:
            address = self.form(store.address, 64, state)
            if address is not None:
                value = self.form(store.value, 8 * store.size_bytes, state)
                self._store(address, store.size_bytes, value, effect, state, scope)
        for register in effect.clobbers:
            state.pop(register, None)
        for register, result in results:
            if result is None:
                state.pop(register, None)
            else:
                state[register] = result
        if effect.is_call:
            self._call(effect, state, scope)

    def result(
        self, write: Write, effect: Effect, state: State, scope: int
    ) -> Value | Comparison | None:
        register, expression, bits = write.register, write.value, write.bits
        if register == FLAGS:
            assert isinstance(expression, tuple)
            left, right = (self.form(side, bits, state) for side in expression[1:])
            return None if left is None or right is None else Comparison(
                expression[0], left, right, bits
            )  # fmt: skip
        form = self.form(expression, bits, state)
        if register == STACK_POINTER:
            if form is None or len(form.terms) != 1 or form.terms[0][1] != 1:
                form = self._opaque(effect, register, scope)
            self.stack_symbols.add(form.terms[0][0])
        # Truth values in low bytes are combined as whole registers, whose rest is rubbish.
        may_be_truth = form is None and bits == 32 and _is_logic(expression)
        if may_be_truth and (low_byte := self.form(expression, 8, state)):
            return low_byte, 8
        if form is None:
            is_kept = register in self._general
            return (self._opaque(effect, register, scope), bits) if is_kept else None
        if bits < 32:
            was_cleared = state.get(register) == (Form(0), 64)
            return form, 64 if was_cleared else bits
        if bits == 32 and not form.terms:
            return Form(form.constant % (1 << 32)), 64
        return (Form(signed(form.constant, 32), form.terms) if bits == 32 else form), bits

    def form(self, expression: Expression | None, bits: int, state: State) -> Form | None:
        try:
            return None if expression is None else self._evaluate(expression, bits, state)
        except _OpaqueError:
            return None

    def slot_at(self, address: Form) -> Slot | None:
        if len(address.terms) != 1:
            return None
        symbol, coefficient = address.terms[0]
        return (
            (symbol, address.constant)
            if coefficient == 1 and symbol in self.stack_symbols
            else None
        )

    def _evaluate(self, expression: Expression, bits: int, state: State) -> Form:
        if isinstance(expression, str):
            form: Form
            form, held_bits = state.get(expression) or _NOTHING
            # Writing 32 bits clears the upper ones, and a narrower write leaves them.
            if held_bits < min(bits, 32):
                raise _OpaqueError
            return form
        if isinstance(expression, int):
            return Form(signed(expression))
        kind = expression[0]
        if kind == "load":
            return self._load(self._evaluate(expression[1], 64, state), expression[2], state)
        if kind in ("signed", "low"):
            return self._extended(kind, expression[1], expression[2], state)
        if kind == "select":
            return self._selected(expression, bits, state)
        left = self._evaluate(expression[1], bits, state)
        right = self._evaluate(
            expression[2], 8 if kind[0] == "s" and kind != "sub" else bits, state
        )
        if kind == "add":
            return left + right
        return left - right if kind == "sub" else self.symbols.computed((kind, bits, left, right))

    def _extended(self, kind: str, operand: Expression, bits: int, state: State) -> Form:
        form = self._evaluate(operand, bits, state)
        if not form.terms:
            return Form(
                signed(form.constant, bits) if kind == "signed" else form.constant % (1 << bits)
            )
        if bits == 32 and kind == "signed" and len(form.terms) == 1:
            self.narrow_symbols.add(form.terms[0][0])
        # A count that needs no more than 31 bits is not changed by this.
        if bits >= 31 or kind == "signed":
            return form
        return self.symbols.computed(("and", 64, form, Form((1 << bits) - 1)))

    def _selected(self, expression: tuple[Any, ...], bits: int, state: State) -> Form:
        flags: Comparison | None = state.get(FLAGS)
        condition = flags and flags.meaning(expression[1])
        if not (flags and condition):
            raise _OpaqueError
        results = (self._evaluate(result, bits, state) for result in expression[2:])
        definition = ("select", flags.bits, condition, flags.left, flags.right, *results)
        return self.symbols.computed(definition)

    def _load(self, address: Form, size_bytes: int, state: State) -> Form:
        """Memory off the stack is taken to stay as it is, unless the function stores just there."""
        if (slot := self.slot_at(address)) is None:
            if address in self._stored_to:
                raise _OpaqueError
            scope = self.symbols.scope_of([address])
            return self.symbols.named(("load", size_bytes, address), scope)
        self.slots[slot] = max(8 * size_bytes, self.slots.get(slot, 0))
        if slot[1] % _SLOT_ALIGNMENT:
            self._slot_spacing = 1
        form: Form
        form, held_bits = state.get(slot) or _NOTHING
        if held_bits < 8 * size_bytes:
            raise _OpaqueError
        return form

    def _store(
        self,
        address: Form,
        size_bytes: int,
        value: Form | None,
        effect: Effect,
        state: State,
        scope: int,
    ) -> None:
        if (slot := self.slot_at(address)) is None:
            self._stored_to.add(address)
            return
        symbol, start = slot
        for offset in self._slot_offsets(start - _WIDEST_SLOT_BYTES + 1, start + size_bytes):
            other = symbol, offset
            if other in state and offset + state[other][1] // 8 > start:
                state[other] = self._opaque(effect, other, scope), self.slots[other]
        if value is not None and slot in state:
            is_narrow = size_bytes == 4
            constant = signed(value.constant, 32) if is_narrow else value.constant
            state[slot] = Form(constant, value.terms), 8 * size_bytes

    def _call(self, effect: Effect, state: State, scope: int) -> None:
        destroyed = self.destroyed[effect.address]
        for symbol, start in filter(None, [self.slot_at(state[it][0]) for it in destroyed]):
            for offset in self._slot_offsets(start, start + _FIELD_REACH_BYTES):
                # Farther on may lie the function's own spills. Losing a constant costs little.
                slot = symbol, offset
                if slot in state and (offset == start or not state[slot][0].terms):
                    state[slot] = self._opaque(effect, slot, scope), self.slots[slot]
        for location in [it for it in state if isinstance(it, str) and it not in self._general]:
            if location != LOAD_BIAS:
                del state[location]
        for register in destroyed:
            state[register] = self._opaque(effect, register, scope), 64

    def _slot_offsets(self, start: int, end: int) -> range:
        return range(start + -start % self._slot_spacing, end, self._slot_spacing)

    def _opaque(self, effect: Effect, location: Location, scope: int) -> Form:
        return self.symbols.named(("result", effect.address, location), scope)
