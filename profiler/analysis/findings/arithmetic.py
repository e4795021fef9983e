"""Findings on needlessly slow arithmetic: divides, and float32 that is made float64."""

import re
from collections.abc import Hashable, Iterator

from profile_codelet.profiler.analysis.cost.loop import CHAIN_LIMIT
from profile_codelet.profiler.analysis.findings import safety
from profile_codelet.profiler.analysis.findings.hot_loop import LEAST_SPEEDUP, HotLoop
from profile_codelet.profiler.analysis.findings.program import Advice
from profile_codelet.profiler.isa.operation import FLOAT_KINDS, MEMORY, Operation
from profile_codelet.profiler.model.cost import cycles_text
from profile_codelet.profiler.model.diagnosis import Finding
from profile_codelet.profiler.model.text import counted

_LEAST_DIVIDE_SPEEDUP = 1.3
_WIDENING = re.compile(r"v?cvt[ps]s2[ps]d|fcvtl2? v\d+\.2d|fcvt d\d+, s")
_SINGLE_VECTOR_SPEEDUP = 1.6
"""Twice the lanes and no conversions, less the ends of the loop, which grow."""

# No option does this reliably: gcc's needs three divides by one value, or a hoisted divisor.
RECIPROCAL = "Take the divisor's reciprocal once, before the loop if it stays, and multiply by it."
_INTEGER_DIVIDE = (
    "Make the divisor a compile-time constant or a power of two, or replace the divide or "
    "remainder of an index by a counter that wraps round."
)
_STAY_SINGLE: Advice = {
    "c": "Keep the arithmetic in float: write constants as 0.5f, call sqrtf and its like, and "
    "make temporaries float. -Wdouble-promotion shows where it leaves float.",
    "fortran": "Keep the arithmetic in real(4): write constants without d0, and declare "
    "temporaries real(4). -Wconversion-extra shows where it leaves that kind.",
    "rust": "Keep the arithmetic in f32, without converting to f64 in the loop.",
    "numba": "Keep the arithmetic in float32: start sums as np.float32(0), and pass or wrap "
    "scalars and constants as np.float32, since Python's are float64.",
}


def divide(loop: HotLoop) -> Finding | None:
    """Only where the divider sets the pace, and there is a way to use it less."""
    cost, mix = loop.cost, loop.cost.mix
    needless = needless_divides(loop)
    if not needless or cost.limit == CHAIN_LIMIT:
        return None
    after = max(cost.undivided_cycles, cost.cycles * (1 - len(needless) / mix.divides))
    if cost.cycles < _LEAST_DIVIDE_SPEEDUP * after:
        return None
    is_integer = any(it.kind == "integer_divide" for it in needless)
    name = "integer divide" if is_integer else "divide"
    addresses = {it.address for it in needless}
    lines = sorted(
        {it.line for it in loop.body.instructions if it.address in addresses and it.line}
    )
    where = f" (line{'s' * (len(lines) > 1)} {', '.join(map(str, lines))})" if lines else ""
    evidence = (
        f"It has {counted(len(needless), name)} by a value that stays the same or was divided by "
        f"already{where}: an estimated {cycles_text(cost.cycles)} cycles per iteration, against "
        f"{cycles_text(after)} with multiplies."
    )
    advice = _INTEGER_DIVIDE if is_integer else RECIPROCAL
    check = None if is_integer else safety.RECIPROCAL
    title = f"{name.capitalize()} in the loop"
    speedup = loop.speedup_to(after)
    return loop.core_finding("divide", title, evidence, advice, speedup, check=check)


def needless_divides(loop: HotLoop) -> list[Operation]:
    """Those by a value that the loop never changes, or that an earlier one divided by."""
    found, divisors = [], set()
    for operation, divisor in _divisors(loop):
        if divisor is None or (divisor in divisors and operation.kind == "divide"):
            found.append(operation)
        divisors.add(divisor)
    return found


def _divisors(loop: HotLoop) -> Iterator[tuple[Operation, Hashable]]:
    """Each with something that stands for the value, or None for one that never changes."""
    path = loop.operations
    streaming = {address for stream in loop.cost.streams for address in stream.addresses}
    stored = {it.access.address for it in path if it.access and it.stores}
    values: dict[str, Hashable] = {name: name for it in path for name in it.writes}
    for operation in path:
        if (access := operation.access) and operation.loads:
            changes = operation.address in streaming or access.address in stored
            place = access.address, *map(values.get, sorted(access.registers))
            values[MEMORY] = place if changes else None
        if operation.divisor:
            yield operation, values.get(operation.divisor)
        inputs = {values.get(name) for name in (*operation.reads, *[MEMORY] * operation.loads)}
        is_copy = operation.kind == "move" and len(inputs) == 1
        is_fixed = inputs <= {None} and operation.kind != "call"
        result = inputs.pop() if is_copy else None if is_fixed else operation.address
        values.update(dict.fromkeys(operation.writes, result))


def promotion(loop: HotLoop) -> Finding | None:
    cost, mix, path = loop.cost, loop.cost.mix, loop.operations
    widening = [it for it in path if _WIDENING.match(it.text)]
    streaming = {address for stream in cost.streams for address in stream.addresses}
    arithmetic = [it for it in path if it.kind in FLOAT_KINDS]
    in_double = [it for it in arithmetic if it.element_bits == 64]
    # With float64 arrays in it too, the arithmetic has its reason.
    has_double_data = any(
        it.address in streaming and it.element_bits == 64 and it.kind != "convert" for it in path
    )
    if not (widening and in_double) or has_double_data or mix.calls:
        return None
    conversions = sum(it.kind == "convert" and "cvt" in it.text for it in path)
    speedup = _SINGLE_VECTOR_SPEEDUP
    if loop.is_scalar:
        speedup = 1 + conversions / mix.instructions * (cost.limit != CHAIN_LIMIT)
    if speedup < LEAST_SPEEDUP:
        return None
    evidence = (
        f"It loads float32 and converts it ({loop.quoted(widening[0].address)}), so "
        f"{len(in_double)} of its {counted(len(arithmetic), 'arithmetic instruction')} work in "
        f"float64{'' if loop.is_scalar else ', on half as many lanes'}."
    )
    check = f"{safety.SINGLE} A long sum may be in float64 on purpose."
    title = "float32 promoted to float64"
    return loop.core_finding("promotion", title, evidence, _STAY_SINGLE, speedup, check=check)
