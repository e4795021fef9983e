"""What each operation costs: on a generic modern core, or on the one that llvm-mca models."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from profile_codelet.profiler.isa.operation import Kind, Operation

DISPATCH = "instruction dispatch"
GATHERS = "gathers"
LOADS = "load units"
STORES = "store units"
_DIVIDER = "divider"
_FLOAT = "floating-point units"
_GENERIC_WIDTH = 5
_INTEGER_LOAD_CYCLES = 5
_VECTOR_LOAD_CYCLES = 7

# Latency, unit and the cycles for which it is taken: round figures for cores since about 2019.
_GENERIC: dict[Kind, tuple[float, str, float]] = {
    "add": (3, _FLOAT, 0.5),
    "multiply": (4, _FLOAT, 0.5),
    "fma": (4, _FLOAT, 0.5),
    "divide": (13, _DIVIDER, 4),
    "sqrt": (18, _DIVIDER, 6),
    "min_max": (3, _FLOAT, 0.5),
    "convert": (4, _FLOAT, 0.5),
    "vector_integer": (1, "vector units", 0.33),
    "shuffle": (2, "shuffle unit", 0.5),
    "integer": (1, "integer units", 0.25),
    "integer_multiply": (3, "integer multiplier", 1),
    "integer_divide": (14, _DIVIDER, 7),
    "move": (0, DISPATCH, 0),
    "gather": (15, DISPATCH, 0),
    "call": (4, "branch units", 2),
    "branch": (0, "branch units", 0.5),
    "nop": (0, DISPATCH, 0),
}
_GENERIC_RESOURCES = {LOADS, STORES, GATHERS, *(unit for _, unit, _ in _GENERIC.values())}
_USES: dict[Kind, str] = {
    "add": "adds",
    "multiply": "multiplies",
    "fma": "FMAs",
    "divide": "divides",
    "sqrt": "square roots",
    "convert": "conversions",
    "vector_integer": "vector integer arithmetic",
    "shuffle": "shuffles",
    "integer": "integer arithmetic",
    "integer_multiply": "integer multiplies",
    "integer_divide": "integer divides",
    "gather": GATHERS,
    "branch": "branches",
}


class OperationTiming(NamedTuple):
    """`latency` counts from the moment the operands are there, `load_latency` comes before it.

    `pressure` holds the cycles for which each resource is taken.
    """

    latency: float
    load_latency: float
    pressure: Mapping[str, float]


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
    return any(name.startswith(("zmm", "v")) for name in operation.reads | operation.writes)


def total_pressure(timings: Iterable[OperationTiming]) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    for timing in timings:
        for resource, cycles in timing.pressure.items():
            totals[resource] += cycles
    return totals


def mean_timing(timings: Sequence[OperationTiming]) -> OperationTiming:
    """llvm-mca spreads like operations evenly over the ports only in sum, and not one by one."""
    return OperationTiming(
        fmean(timing.latency for timing in timings),
        fmean(timing.load_latency for timing in timings),
        {name: cycles / len(timings) for name, cycles in total_pressure(timings).items()},
    )


def busiest(timings: Iterable[OperationTiming]) -> tuple[str, float]:
    """The resource that limits throughput, and the cycles that it needs."""
    return max(total_pressure(timings).items(), key=lambda item: item[1], default=(DISPATCH, 0.0))


def describe_resource(
    resource: str, path: Sequence[Operation], timings: Sequence[OperationTiming]
) -> str:
    """llvm-mca's name for a unit means little, so say what keeps the unit busy."""
    if resource in _GENERIC_RESOURCES:
        return resource
    users = [
        (operation, timing.pressure[resource])
        for operation, timing in zip(path, timings, strict=True)
        if timing.pressure.get(resource)
    ]
    # A unit that plain moves use as well serves the access, and not the arithmetic done on it.
    serves_accesses = all(operation.access for operation, _ in users) and any(
        operation.kind == "move" for operation, _ in users
    )
    uses: dict[str, float] = defaultdict(float)
    for operation, cycles in users:
        is_access = serves_accesses or (operation.kind == "move" and operation.access)
        use = "loads and stores" if is_access else _USES.get(operation.kind, "other instructions")
        uses[use] += cycles
    return f"{max(uses, key=lambda use: uses[use])} on {resource}"
