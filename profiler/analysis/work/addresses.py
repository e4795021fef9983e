"""Sorts a loop's memory accesses into arrays, by the forms of their addresses."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from profile_codelet.profiler.binary.induction.counters import advance
from profile_codelet.profiler.binary.induction.forms import ZERO, Form, Symbols, operands_of
from profile_codelet.profiler.binary.induction.regions import Region
from profile_codelet.profiler.binary.induction.values import FunctionValues
from profile_codelet.profiler.isa.effects import MemoryUse

_NEAR_BYTES = 256
_LEAST_FREQUENCY = 0.02


@dataclass
class Access:
    instruction: int
    address: Form | None
    use: MemoryUse
    frequency: float
    next_address: Form | None = None  # In a chase, where a load overwrites its own address.


@dataclass
class AccessGroup:
    """Neighbours that move together by `stride`, or without one, accesses from one base."""

    stride: Form | None
    is_chase: bool = False
    accesses: list[Access] = field(default_factory=list)


def access_groups(
    values: FunctionValues, loop: Region, frequencies: Mapping[int, float]
) -> list[AccessGroup]:
    """Those whose address never changes in the loop are left out."""
    induction, symbols = values.inductions[loop], values.symbols
    regular: defaultdict[tuple[Form, Form], list[Access]] = defaultdict(list)
    irregular: dict[object, AccessGroup] = {}
    for access in _accesses(values, loop, frequencies):
        address = access.address
        stride = address and advance(address, loop, induction, symbols)
        if address and stride:
            if stride != ZERO:
                regular[Form(0, address.terms), stride].append(access)
            continue
        terms = address.terms if address else ()
        base = tuple(it for it in terms if not symbols.scopes[it[0]] & loop.bit)
        is_chase = bool(address and _is_chase(address, loop, values))
        if address and is_chase:
            access.next_address = symbols.substituted(address, induction.next_values, loop.bit)
        group = irregular.setdefault(
            base or terms or access.instruction, AccessGroup(None, is_chase)
        )
        group.accesses.append(access)
    groups = list(irregular.values())
    for (_, stride), accesses in regular.items():
        last, reach = None, max(_NEAR_BYTES, abs(stride.constant))
        for access in sorted(accesses, key=offset_of):
            if last is None or offset_of(access) - last > reach:
                groups.append(AccessGroup(stride))
            groups[-1].accesses.append(access)
            last = offset_of(access)
    return groups


def offset_of(access: Access) -> int:
    return access.address.constant if access.address else 0


def levels_outward(
    address: Form, loop: Region, values: FunctionValues
) -> Iterator[tuple[Region, Form, Form]]:
    """For the loop and each around it: where an iteration's first access is, and how that moves.

    It ends at the first loop in which the address has no fixed step.
    """
    while (stride := advance(address, loop, values.inductions[loop], values.symbols)) is not None:
        yield loop, address, stride
        if not (loop.parent and loop.parent.loop):
            return
        first = values.symbols.substituted(address, values.inductions[loop].starts, loop.bit)
        address, loop = without_wrapping(first, values.symbols), loop.parent


def _accesses(
    values: FunctionValues, loop: Region, frequencies: Mapping[int, float]
) -> Iterator[Access]:
    for block in loop.own_blocks():
        if (frequency := frequencies.get(block, 0.0)) < _LEAST_FREQUENCY:
            continue
        for effect, state in values.states(block):
            if (use := effect.memory) and (use.address is not None or use.lanes > 1):
                address = values.machine.form(use.address, 64, state)
                if address is None or values.symbols.scope_of([address]) & loop.bit:
                    address = address and without_wrapping(address, values.symbols)
                    yield Access(effect.address, address, use, frequency)


def without_wrapping(form: Form, symbols: Symbols) -> Form:
    """Python adds an array's length to an index that is negative, which in a loop it seldom is."""
    for symbol, coefficient in form.terms:
        definition, plain = symbols.definitions[symbol], None
        kind = definition[0]
        if kind == "select" and definition[4] == ZERO and definition[2] in ("s", "lt", "ns", "ge"):
            plain = without_wrapping(definition[6 if definition[2] in ("s", "lt") else 5], symbols)
        elif kind == "sar" and definition[3] == Form(definition[1] - 1):
            plain = ZERO
        elif kind in ("and", "mul"):
            operands = [without_wrapping(it, symbols) for it in operands_of(definition)]
            plain = ZERO if ZERO in operands else symbols.computed((*definition[:2], *operands))
        if plain is not None:
            form = form.plus(plain - Form(0, ((symbol, 1),)), coefficient)
    return form


def _is_chase(address: Form, loop: Region, values: FunctionValues) -> bool:
    """A counted loop may carry a random number, so there a load must be seen to lead on."""
    induction, symbols = values.inductions[loop], values.symbols
    if not _is_carried(address, loop, values):
        return False
    following = symbols.substituted(address, induction.next_values, loop.bit)
    return not induction.exits or any(
        _is_carried(it, loop, values) for it in _loaded_from(following, symbols)
    )


def _loaded_from(form: Form, symbols: Symbols) -> Iterator[Form]:
    for definition in (symbols.definitions[symbol] for symbol in form.symbols):
        if definition[0] == "load":
            yield from (definition[2], *_loaded_from(definition[2], symbols))
        for operand in operands_of(definition):
            yield from _loaded_from(operand, symbols)


def _is_carried(form: Form, loop: Region, values: FunctionValues) -> bool:
    """Whether it depends on what the last iteration left, other than a counter."""
    induction = values.inductions[loop]
    return any(
        (symbol in induction.starts and symbol not in induction.counters)
        or any(
            _is_carried(it, loop, values) for it in operands_of(values.symbols.definitions[symbol])
        )
        for symbol in form.symbols
    )
