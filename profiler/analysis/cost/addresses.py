"""Runs a loop's integer arithmetic on made-up values, to see which addresses it touches.

Every register starts as a huge random number. Two addresses are then close only if the code makes
them so, and a step is small only if it is a constant of the code.
"""

import functools
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from profile_codelet.profiler.isa.operation import MEMORY, Formula, Operation

ITERATIONS = 8
NEAR_BYTES = 2**31
_MODULUS = 2**64


class AddressHistory(NamedTuple):
    """One access in each iteration. `loaded`: its address comes from array data."""

    addresses: tuple[int, ...]
    loaded: bool

    @property
    def step_bytes(self) -> int | None:
        """None unless it is the same each time. The first iterations may still be settling."""
        steps = {distance(a, b) for a, b in pairwise(self.addresses[2:])}
        return steps.pop() if len(steps) == 1 else None


class _Value(NamedTuple):
    number: int
    loaded: bool = False


def distance(start: int, end: int) -> int:
    return (end - start + _MODULUS // 2) % _MODULUS - _MODULUS // 2


@functools.cache
def _initial_value(name: str) -> int:
    return _mix(int.from_bytes(name.encode()))


def address_histories(path: Sequence[Operation]) -> dict[int, AddressHistory]:
    """The accesses of a path, by their operation's index."""
    emulator = _Emulator()
    seen: dict[int, list[_Value]] = {}
    for _ in range(ITERATIONS):
        for index, operation in enumerate(path):
            address = emulator.run(index, operation)
            if address is not None:
                seen.setdefault(index, []).append(address)
    return {
        index: AddressHistory(tuple(value.number for value in values), values[-1].loaded)
        for index, values in seen.items()
    }


class _Emulator:
    def __init__(self) -> None:
        self._registers: dict[str, _Value] = {}
        self._memory: dict[int, _Value] = {}
        self._last_address: dict[int, int] = {}

    def run(self, index: int, operation: Operation) -> _Value | None:
        """Returns the address that the operation touched."""
        address = self._evaluate(operation.access.address) if operation.access else None
        inputs = list(operation.reads)
        if address is not None and operation.loads:
            self._registers[MEMORY] = self._load(index, address)
            inputs.append(MEMORY)
        results = {name: self._evaluate(formula) for name, formula in operation.assigns}
        cleared = operation.masks and any(self._read(name).number == 0 for name in inputs)
        for name in (*operation.writes, *([MEMORY] if operation.stores else ())):
            if name not in results:
                results[name] = _Value(0) if cleared else self._scramble(index, name, inputs)
        if address is not None and operation.stores:
            self._memory[address.number] = results.pop(MEMORY)
        self._registers.update(results)
        return address

    def _load(self, index: int, address: _Value) -> _Value:
        moved = self._last_address.get(index, address.number) != address.number
        self._last_address[index] = address.number
        return self._memory.get(address.number) or _Value(_mix(address.number), moved)

    def _read(self, name: str) -> _Value:
        if name not in self._registers:
            self._registers[name] = _Value(_initial_value(name))
        return self._registers[name]

    def _evaluate(self, formula: Formula) -> _Value:
        total, loaded = 0, False
        for term, names in formula:
            for name in names:
                value = self._read(name)
                term *= value.number
                loaded |= value.loaded
            total += term
        return _Value(total % _MODULUS, loaded)

    def _scramble(self, index: int, name: str, inputs: Iterable[str]) -> _Value:
        """A result that cannot be followed: the same for the same inputs, else unrelated."""
        values = [self._read(source) for source in inputs]
        seed = index + _initial_value(name) + sum(value.number for value in values)
        return _Value(_mix(seed), any(value.loaded for value in values))


def _mix(number: int) -> int:
    for _ in range(2):
        number = (number + 1) * 0x9E3779B97F4A7C15 % _MODULUS
        number ^= number >> 31
    return number
