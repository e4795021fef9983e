"""The timing of an operation, that of a generic modern core, and sums over a loop."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from profile_codelet.profiler.isa.operation import Kind, Operation

ACCESSES = "loads and stores together"
BRANCHES = "branch units"
DISPATCH = "instruction dispatch"
FETCH = "instruction fetch"
GATHERS = "gathers"
LOADS = "load units"
STORES = "store units"
DIVIDER = "divider"
TAKEN_BRANCHES = "taken branches"
VECTOR_UNIT = "vector unit"
_FLOAT = "floating-point units"
_VECTOR_REGISTERS = frozenset(f"{bank}{n}" for bank in ("zmm", "v") for n in range(32))
_GENERIC_WIDTH = 5
_INTEGER_LOAD_CYCLES = 5
_VECTOR_LOAD_CYCLES = 7

# Latency, unit and the cycles for which it is taken: round figures for cores since about 2019.
_GENERIC: dict[Kind, tuple[float, str, float]] = {
    "add": (3, _FLOAT, 0.5),
    "multiply": (4, _FLOAT, 0.5),
    "fma": (4, _FLOAT, 0.5),
    "divide": (13, DIVIDER, 4),
    "sqrt": (18, DIVIDER, 6),
    "min_max": (3, _FLOAT, 0.5),
    "convert": (4, _FLOAT, 0.5),
    "vector_integer": (1, "vector units", 0.33),
    "shuffle": (2, "shuffle unit", 0.5),
    "integer": (1, "integer units", 0.25),
    "integer_multiply": (3, "integer multiplier", 1),
    "integer_divide": (14, DIVIDER, 7),
    "move": (0, DISPATCH, 0),
    "gather": (15, DISPATCH, 0),
    "call": (4, BRANCHES, 2),
    "branch": (0, BRANCHES, 0.5),
    "nop": (0, DISPATCH, 0),
}
_USES: dict[Kind, str] = {
    "add": "adds",
    "multiply": "multiplies",
    "fma": "FMAs",
    "min_max": "minima and maxima",
    "convert": "conversions",
    "vector_integer": "vector integer arithmetic",
    "shuffle": "shuffles",
}


class OperationTiming(NamedTuple):
    """`latency` counts from the moment the operands are there, `load_latency` comes before it.

    `pressure` holds the cycles for which each resource is taken.
    """

    latency: float
    load_latency: float
    pressure: Mapping[str, float]
    forward_latency: float | None = None  # In place of `load_latency`, for a value just stored.
    addend_latency: float | None = None  # In place of `latency`, for the sum of an FMA.

    def latency_from(self, register: str, operation: Operation) -> float:
        is_addend = self.addend_latency is not None and register == operation.addend
        return (self.addend_latency or 0.0) if is_addend else self.latency


def generic_timing(operation: Operation) -> OperationTiming:
    latency, unit, cycles = _GENERIC[operation.kind]
    pressure = {unit: cycles, DISPATCH: 1 / _GENERIC_WIDTH}
    if operation.loads:
        pressure[LOADS] = operation.lanes if operation.kind == "gather" else 0.5
    if operation.stores:
        pressure[STORES] = operation.lanes if operation.kind == "gather" else 1
        latency += 1
    load_cycles = _VECTOR_LOAD_CYCLES if uses_vector_unit(operation) else _INTEGER_LOAD_CYCLES
    return OperationTiming(latency, load_cycles if operation.loads else 0, pressure)


def uses_vector_unit(operation: Operation) -> bool:
    return not _VECTOR_REGISTERS.isdisjoint(operation.reads | operation.writes)


def _total_pressure(timings: Iterable[OperationTiming]) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    for timing in timings:
        for resource, cycles in timing.pressure.items():
            totals[resource] += cycles
    return totals


def busiest(timings: Iterable[OperationTiming]) -> tuple[str, float]:
    """The resource that limits throughput, and the cycles that it needs."""
    totals = ((name, round(cycles, 6)) for name, cycles in _total_pressure(timings).items())
    return max(totals, key=lambda item: item[1], default=(DISPATCH, 0.0))


def describe_resource(
    resource: str, path: Sequence[Operation], timings: Sequence[OperationTiming]
) -> str:
    """A vector unit's number means little, so say what keeps it busy."""
    if not resource[-1].isdigit():
        return resource
    uses: dict[str, float] = defaultdict(float)
    for operation, timing in zip(path, timings, strict=True):
        use = "stores" if operation.stores else _USES.get(operation.kind, "other instructions")
        uses[use] += timing.pressure.get(resource, 0.0)
    return f"{max(uses, key=lambda use: uses[use])} on {resource}"
