"""Holds what an effect claims against what an emulated instruction did."""

import operator

from profile_codelet.profiler.binary.induction.forms import Comparison, holds
from profile_codelet.profiler.isa.effects import OPPOSITE
from tests.support.emulator import MASK, condition_holds

_ADDRESSES = 1 << 52  # The emulator ignores the bits above.
_PLAIN = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul,
    "and": operator.and_, "or": operator.or_, "xor": operator.xor,
}  # fmt: skip


def false_claims(stepper, effect, step):
    """In words. Leaving out a register or a store counts as a claim that it stays as it is."""
    claims = _Claims(stepper, effect, step)
    return [*claims.registers(), *claims.flags(), *claims.branch(), *claims.memory()]


def _signed(number, bits):
    number %= 1 << bits
    return number - (number >> bits - 1 << bits)


class _Claims:
    def __init__(self, stepper, effect, step):
        self._stepper, self._effect, self._step = stepper, effect, step
        self._architecture = stepper.processor.architecture

    def registers(self):
        effect, (before, after, *_) = self._effect, self._step
        named = {write.register for write in effect.writes}
        for register, value in after.items():
            may_change = register in named or (
                register in effect.clobbers and register not in self._stepper.processor.general
            )
            if (value ^ before[register]) & MASK and not may_change:
                yield f"{register} changes"
        for write in effect.writes:
            if write.register == "flags" or write.register not in after:
                continue
            real, bits = after[write.register] & MASK, write.bits
            if write.value is not None:
                upper = before[write.register] >> bits << bits if bits < 32 else 0
                if real != upper | self._value(write.value, bits):
                    yield f"{write.register} is not {write.value}"
            elif bits == 32 and real >> 32:
                yield f"{write.register} keeps its upper half"

    def flags(self):
        for write in self._effect.writes:
            for condition in OPPOSITE if write.register == "flags" else ():
                real = condition_holds(self._architecture, condition, self._step.after["flags"])
                if self._outcome(write, condition) not in (None, real):
                    yield f"{condition} is not as after {write.value}"

    def branch(self):
        effect, step = self._effect, self._step
        if effect.condition:
            claimed = (
                self._outcome(effect.test, effect.condition)
                if effect.test
                else condition_holds(self._architecture, effect.condition, step.after["flags"])
            )
            if claimed != step.has_jumped:
                yield f"it is not taken on {effect.condition}"

    def memory(self):
        effect, step, use = self._effect, self._step, self._effect.memory
        stored = set()
        for store in effect.stores:
            span = self._span(store.address, store.size_bytes)
            stored.update(span)
            if store.value is not None:
                claimed = self._value(store.value, 8 * store.size_bytes)
                if [*claimed.to_bytes(len(span), "little")] != [*map(step.written.get, span)]:
                    yield f"it does not store {store.value}"
        if step.written.keys() - stored and not (use and use.stores and use.address is None):
            yield "it stores elsewhere"
        # The emulator does not tell of SVE's contiguous loads.
        if use and (touched := step.read | step.written.keys()):
            if use.address is not None and touched != {*self._span(use.address, use.size_bytes)}:
                yield f"it does not touch {use.size_bytes} bytes at {use.address}"
            if step.read and not use.loads:
                yield "it loads"

    def _span(self, address, size_bytes):
        start = self._value(address, 64) % _ADDRESSES
        return range(start, start + size_bytes)

    def _outcome(self, write, condition):
        kind, *sides = write.value
        left, right = (self._value(side, write.bits) for side in sides)
        plain = Comparison(kind, left, right, write.bits).meaning(condition)
        return plain and holds(plain, write.bits, left, right)

    def _value(self, expression, bits):
        return self._unbounded(expression, bits) % (1 << bits)

    def _unbounded(self, expression, bits):
        if isinstance(expression, int):
            return expression
        if isinstance(expression, str):
            return self._step.before[expression]
        kind, first, second, *rest = expression
        if kind == "load":
            return self._stepper.load(self._value(first, 64), second)
        if kind == "select":
            is_met = condition_holds(self._architecture, first, self._step.before["flags"])
            return self._value(second if is_met else rest[0], bits)
        if kind in ("signed", "low"):
            kept = self._value(first, second)
            return _signed(kept, second) if kind == "signed" else kept
        left, right = self._value(first, bits), self._value(second, bits)
        if kind in _PLAIN:
            return _PLAIN[kind](left, right)
        count = right % max(32, bits)
        if kind == "shl":
            return left << count
        return (left if kind == "shr" else _signed(left, bits)) >> count
