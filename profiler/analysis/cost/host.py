"""What each operation costs on a core whose instructions the probe has timed."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from profile_codelet.profiler.analysis.cost import timing
from profile_codelet.profiler.analysis.cost.timing import OperationTiming
from profile_codelet.profiler.isa.branches import Flow
from profile_codelet.profiler.isa.operation import FLAGS, Operation
from profile_codelet.profiler.model.timings import CoreTimings, InstructionTiming

_INTEGER = "integer units"
# Kinds with units of their own. Those of the first table pass through an integer unit too.
_INTEGER_UNITS = {
    "integer": _INTEGER,
    "shift": "shift units",
    "integer_multiply": "integer multiplier",
    "integer_divide": "integer divider",
    "branch": timing.BRANCHES,
}
_OWN_UNITS = {"divide": timing.DIVIDER, "sqrt": timing.DIVIDER, "transfer": "register transfers"}
_RUNS_ON_UNITS_OF = {"permute": "shuffle", "resize": "convert", "vector_multiply": "multiply"}
_LEAST_VECTOR_BITS = 128
_BLOCK_BYTES = 64


class _Form(NamedTuple):
    """All of an operation that its timing depends on."""

    kind: str | None  # As the probe names it. None needs no unit: a copy, or a plain access.
    element_bits: int
    vector_bits: int
    is_vector: bool  # It works on vector registers, if only on one element.
    crosses_banks: bool  # Between those and the integer registers.
    load_bits: int
    store_bits: int


class HostCore:
    """For one loop: which kinds compete for units depends on its widest vectors."""

    def __init__(self, measured: CoreTimings, path: Sequence[Operation]) -> None:
        self._measured = measured
        self._tables = _tables(measured, max(operation.vector_bits for operation in path))

    def timings(self, path: Sequence[Operation]) -> list[OperationTiming]:
        """Each operation's own timing, and what its place among the others adds or saves."""
        found = []
        fetch_width, fetched = self._measured.fetch_instructions, 0
        for index, operation in enumerate(path):
            before, after = path[index - 1], path[(index + 1) % len(path)]
            changes: dict[str, float] = {}
            if is_fused := _is_fused(before, operation):
                changes |= {timing.DISPATCH: 0.0, _INTEGER: 0.0}
            if operation.kind == "branch" and index == len(path) - 1:
                changes[timing.TAKEN_BRANCHES] = self._measured.loop_cycles
            elif operation.kind == "branch" and not _follows(operation, after):
                changes[timing.TAKEN_BRANCHES] = self._measured.taken_branch_cycles
            fetched += not is_fused
            is_in_block = before.address // _BLOCK_BYTES == operation.address // _BLOCK_BYTES
            if fetch_width and (
                fetched > fetch_width or not (is_in_block and _follows(before, operation))
            ):
                changes[timing.FETCH], fetched = 1.0, 1
            own = self.timing(operation)
            found.append(own._replace(pressure={**own.pressure, **changes}) if changes else own)
        return found

    def timing(self, operation: Operation) -> OperationTiming:
        return self._tables.timing(_form(operation)) or timing.generic_timing(operation)


def _follows(first: Operation, second: Operation) -> bool:
    return second.address == first.address + first.size


def _is_fused(first: Operation, second: Operation) -> bool:
    """Cores join a conditional branch to the compare before it."""
    is_conditional = second.branch is not None and second.branch.flow is Flow.CONDITIONAL
    return is_conditional and first.kind == "integer" and FLAGS in first.writes


def _form(operation: Operation) -> _Form:
    banks = {name[0] in "zv" for name in operation.reads | operation.writes if name[0] not in "kp"}
    is_vector, crosses_banks = True in banks, len(banks) == 2
    kind: str | None = operation.variant or operation.kind
    if kind == "gather" and operation.stores:
        kind = "scatter"
    elif kind == "move" and crosses_banks:
        kind = "transfer"
    elif kind == "move" and not (operation.reads or operation.access or is_vector):
        kind = "integer"  # It sets a constant.
    elif kind in ("move", "nop") or (kind == "logic" and not (operation.reads or operation.access)):
        kind = None
    elif kind == "integer" and is_vector:
        kind = "logic"
    bits = 8 * operation.access.size_bytes if operation.access else 0
    return _Form(
        kind,
        operation.element_bits,
        operation.vector_bits,
        is_vector,
        crosses_banks,
        bits * operation.loads,
        bits * operation.stores,
    )


class _Tables:
    def __init__(self, measured: CoreTimings, widest_bits: int) -> None:
        self._measured = measured
        self._timings: dict[_Form, OperationTiming | None] = {}
        shared = [it for it in measured.instructions if it.units]
        width = min(
            {it.vector_bits for it in shared}, key=lambda bits: abs(bits - widest_bits), default=0
        )
        self._units = {it.kind: frozenset(it.units) for it in shared if it.vector_bits == width}
        # Any kinds that compete, directly or through others, are limited by all their units.
        groups: set[frozenset[int]] = set()
        for units in [*self._units.values()] * 2:
            groups |= {units, *(units | group for group in groups if units & group)}
        self._groups = sorted(groups, key=lambda group: (len(group), sorted(group)))

    def timing(self, form: _Form) -> OperationTiming | None:
        """None for what the probe has not timed, such as a call."""
        if form not in self._timings:
            try:
                self._timings[form] = self._timing(form)
            except LookupError:
                self._timings[form] = None
        return self._timings[form]

    def _timing(self, form: _Form) -> OperationTiming:
        slots = 2 if form.load_bits and form.store_bits else 1
        pressure = {timing.DISPATCH: slots / self._measured.dispatch_per_cycle}
        load_latency = self._latency("integer_load") if form.load_bits else 0.0
        if form.kind in ("gather", "scatter"):
            cycles = self._issue(form.kind, form.element_bits, form.vector_bits)
            latency = self._latency("gather", form.element_bits, form.vector_bits)
            pressure[timing.GATHERS] = cycles
            return OperationTiming(max(1.0, latency - load_latency), load_latency, pressure)
        self._add_accesses(pressure, form)
        latency, addend_latency = 0.0, None
        if form.kind:
            self._add_units(pressure, form.kind, form.element_bits, form.vector_bits)
            if form.kind != "branch":
                latency = self._latency(form.kind, form.element_bits, form.vector_bits)
            if form.kind == "fma":
                addend_latency = self._latency("accumulate", form.element_bits, form.vector_bits)
            if form.crosses_banks and form.kind != "transfer":
                latency += self._latency("transfer")
        store = "store" if form.is_vector else "integer_store"
        forward_latency = form.load_bits and self._latency(store, 0, _vector_bits(form.load_bits))
        return OperationTiming(latency, load_latency, pressure, forward_latency, addend_latency)

    def _add_accesses(self, pressure: dict[str, float], form: _Form) -> None:
        for kind, units, bits in (
            ("load", timing.LOADS, form.load_bits),
            ("store", timing.STORES, form.store_bits),
        ):
            if not bits:
                continue
            # A pair or a list of registers is one access for each.
            count = math.ceil(bits / max(form.vector_bits, _LEAST_VECTOR_BITS))
            pressure[units] = count * self._issue(f"integer_{kind}")
            if form.is_vector:
                cycles = count * self._issue(kind, 0, _vector_bits(bits // count))
                if cycles > pressure[units]:
                    pressure[f"vector {units}"] = cycles
                if kind in self._units:
                    self._share(pressure, self._units[kind], count * self._issue(kind))
            accesses = pressure.get(timing.ACCESSES, 0.0)
            pressure[timing.ACCESSES] = accesses + count / self._measured.accesses_per_cycle

    def _add_units(
        self, pressure: dict[str, float], kind: str, element_bits: int, vector_bits: int
    ) -> None:
        cycles = self._issue(kind, element_bits, vector_bits)
        if kind in _INTEGER_UNITS:
            pressure[_INTEGER] = self._issue("integer")
            pressure[_INTEGER_UNITS[kind]] = cycles
        elif units := self._units.get(_RUNS_ON_UNITS_OF.get(kind, kind)):
            self._share(pressure, units, cycles)
        else:
            pressure[_OWN_UNITS.get(kind, f"the units for {kind.replace('_', ' ')}")] = cycles

    def _share(self, pressure: dict[str, float], units: frozenset[int], cycles: float) -> None:
        for group in self._groups:
            if units <= group:
                numbers = ", ".join(map(str, sorted(group)))
                name = f"{timing.VECTOR_UNIT}{'s' * (len(group) > 1)} {numbers}"
                pressure[name] = pressure.get(name, 0.0) + cycles * len(units) / len(group)

    def _latency(self, kind: str, element_bits: int = 0, vector_bits: int = 0) -> float:
        timed = [it for it in self._of_kind(kind) if it.latency_cycles is not None]
        return _nearest(timed, element_bits, vector_bits).latency_cycles or 0.0

    def _issue(self, kind: str, element_bits: int = 0, vector_bits: int = 0) -> float:
        timed = [it for it in self._of_kind(kind) if it.issue_cycles is not None]
        nearest = _nearest(timed, element_bits, vector_bits)
        # A wider vector than was timed goes through the units in parts.
        parts = max(1.0, vector_bits / max(nearest.vector_bits, _LEAST_VECTOR_BITS))
        return (nearest.issue_cycles or 0.0) * parts

    def _of_kind(self, kind: str) -> list[InstructionTiming]:
        return [it for it in self._measured.instructions if it.kind == kind]


@functools.lru_cache(maxsize=16)
def _tables(measured: CoreTimings, widest_bits: int) -> _Tables:
    return _Tables(measured, widest_bits)


def _nearest(
    timed: Sequence[InstructionTiming], element_bits: int, vector_bits: int
) -> InstructionTiming:
    """Raises LookupError if there is none."""
    return sorted(
        timed,
        key=lambda it: (abs(it.vector_bits - vector_bits), abs(it.element_bits - element_bits)),
    )[0]


def _vector_bits(access_bits: int) -> int:
    return access_bits if access_bits >= _LEAST_VECTOR_BITS else 0
