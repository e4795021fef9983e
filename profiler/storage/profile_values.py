"""Checks that every number and text of a loaded profile is one that a run can give.

The model is walked a field at a time, so a new field is covered without being named here.
"""

from collections.abc import Iterator, Sequence
from dataclasses import fields, is_dataclass
from itertools import chain
from operator import attrgetter
from typing import Any

# Wide enough for what rounding leaves of a difference, and narrow enough for no product or
# quotient of an analysis to overflow.
_SMALLEST, _LARGEST, _LONGEST_S = 1e-60, 1e30, 1e15
ROUNDING = 1e-6
_LARGEST_INTEGER = 1 << 64
_LONGEST_TEXT = 4 << 20
# A user's kernel may report any error, and a change from next to nothing has any size.
_UNBOUNDED = {"CodeletRun.relative_error", "Change.change_pct", "Change.interval_pct"}
_UNBOUNDED |= {"WorkChange.change_pct", "WorkChange.interval_pct"}
_UNBOUNDED |= {"WorkChange.rate_change_pct", "WorkChange.rate_interval_pct"}
_NEVER_NEGATIVE = {
    *("Amount", "Call", "Chain", "CodeletRun", "Heat", "InstructionMix", "LoopAnalysis"),
    *("LoopCost", "McaCost", "Pace", "Processor", "Roofline", "RowRun", "ThreadTime"),
    *("Change.before_s", "Change.after_s", "Frame.offset", "Function.ranges", "Loop.id"),
    *("Instruction.address", "Loop.header", "Loop.ranges", "Place.address", "Row.address"),
    *("Recording.delay_s", "Recording.frequency_hz", "Recording.lost", "Recording.serial_s"),
    *("Recording.throttled", "Run.cpu_s", "Run.efficiency_pct", "Run.idle_s", "Run.samples"),
    *("Run.serial_pct", "Run.unfollowed_pct", "StackNode.own_s", "Subject.ranks"),
    *("Stream.access_bytes", "Stream.moved_bytes", "Stream.used_bytes", "Thread.pid", "Thread.tid"),
    *("Work", "LoopBody", "Ceilings", "LevelCeiling", "Peak", "Subject.clock_ghz"),
    *("ArrayAccess.used_bytes", "ArrayAccess.moved_bytes", "ArrayAccess.range_bytes"),
    *("ArrayAccess.reuse_bytes", "Run.preempted_s", "Run.blocked_s", "WorkChange.before"),
    *("WorkChange.after", "WorkCount.footprint_bytes", "WorkCount.hits", "WorkCount.iterations"),
    *("WorkCount.bias", "WorkCount.trips", "WorkCount.flops", "WorkCount.bytes"),
    *("WorkCount.own_s", "WorkCount.cpu_s", "WorkCount.flops_doubt", "WorkCount.bytes_doubt"),
    *("CeilingShare", "ElapsedSplit", "FlopRate", "Summary", "VectorShare"),
    *("Diagnosis.combined_gain_pct", "Loop.part_of", "Row.part_of", "Remark"),
    *("PythonLine", "RowShare", "PackageShare", "Compilation"),
}


def impossible_values(root: object) -> Iterator[str]:
    """Says what is wrong with each field that holds one."""
    return _faults([root], "", "")


def _faults(column: Sequence[Any], owner: str, field: str) -> Iterator[str]:
    kinds = set(map(type, column))
    for kind in kinds:
        values: Any = column if len(kinds) == 1 else [it for it in column if type(it) is kind]
        if names := _field_names(kind):
            for name in names:
                yield from _faults(list(map(attrgetter(name), values)), kind.__name__, name)
        elif kind is tuple:
            yield from _faults(list(chain.from_iterable(values)), owner, field)
        elif kind is dict:
            yield from _faults([*chain(*values, *map(dict.values, values))], owner, field)
        elif kind in (str, bytes) and max(map(len, values)) > _LONGEST_TEXT:
            yield f"{field} is longer than the limit of {_LONGEST_TEXT >> 20} MiB"
        elif kind in (int, float) and f"{owner}.{field}" not in _UNBOUNDED:
            extremes = min(values), max(values), min(filter(None, map(abs, values)), default=0)
            for number in extremes:
                if not _is_possible(number, owner, field):
                    yield f"{field} cannot be {number!s:.24}"


def _field_names(kind: type) -> Sequence[str]:
    return [it.name for it in fields(kind)] if is_dataclass(kind) else getattr(kind, "_fields", ())


def _is_possible(number: float, owner: str, field: str) -> bool:
    if number < -ROUNDING and not _NEVER_NEGATIVE.isdisjoint((owner, f"{owner}.{field}")):
        return False
    if isinstance(number, int):
        return abs(number) <= _LARGEST_INTEGER
    if field == "variance":
        return not number or _SMALLEST**2 <= abs(number) <= _LARGEST**2
    is_time = field.endswith("_s") and not field.endswith(("_per_s", "_gb_s"))
    return not number or _SMALLEST <= abs(number) <= (_LONGEST_S if is_time else _LARGEST)
