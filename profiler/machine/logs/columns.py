"""Decides which columns hold what, and reads them in known units."""

from collections.abc import Sequence
from dataclasses import dataclass

from profile_codelet.profiler.machine.logs import units
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.machine import LatencyUnit
from profile_codelet.profiler.storage.table import TextTable
from profile_codelet.profiler.storage.table_layout import TextRow, words_above

# A sweep starts near the first cache and ends in a memory that exists.
_FIRST_SIZE_BYTES = (64, 1 << 20)
_LAST_SIZE_BYTES = (32 << 10, 64 << 30)
_LATENCY_RANGE = (1e-3, 1e12)


@dataclass(frozen=True)
class Hints:
    """What the user says of a log. It goes before anything that the log says."""

    trace: bool = False
    stride_bytes: int | None = None
    size_unit: str | None = None
    latency_unit: LatencyUnit | None = None
    column: str | None = None
    clock_ghz: float | None = None


def is_header(names: Sequence[str]) -> bool:
    """Whether the words above a log's numbers name them. `size=4` states a setting instead."""
    roles = set(map(units.role_of, names)) - {None, "stride", "other"}
    return bool(roles) and "=" not in "".join(names)


class LogColumns:
    def __init__(self, table: TextTable, hints: Hints) -> None:
        self.table, self._hints = table, hints
        first = table.rows[0]
        self._labels = {c: f"{table.columns[c]} {first.units[c]}" for c in first.numeric_columns}
        # Without a header, a line such as "KB against latency in cycles" may give the units.
        above = words_above(table.all_rows, first)
        titles = (row.cells for row in above if "latency" in map(units.role_of, row.cells))
        self._title = "" if table.has_header else " ".join(next(titles, ()))

    def having(self, role: units.Role) -> list[int]:
        return [column for column, label in self._labels.items() if units.role_of(label) == role]

    def position(self) -> int | None:
        """The column of sizes, offsets or access numbers; None if there are only latencies."""
        named = self.having("size") or self.having("offset") or self.having("index")
        return next(iter(named or self._unnamed()), None) if len(self._labels) > 1 else None

    def latency(self) -> int:
        if chosen := self._hints.column:
            if chosen.isdecimal() and int(chosen) - 1 in self._labels:
                return int(chosen) - 1
            return self.table.require(chosen)
        unnamed = [c for c in self._unnamed() if c != self.position()]
        if not (found := self.having("latency") or unnamed):
            raise UserError(
                f"{self.table.source} has no column of latencies; add one, or name it with --column"
            )
        if len(found) > 1 and (pair := self.cycles_and_ns()):
            return pair[self._hints.latency_unit == "ns"]
        if len(found) == 1:
            return found[0]
        names = ", ".join(self.table.columns[c] or str(c + 1) for c in found)
        raise UserError(
            f"{self.table.source}: can't tell which column is the latency ({names}); choose one "
            "with --column NAME or --column NUMBER"
        )

    def cycles_and_ns(self) -> tuple[int, int] | None:
        """The two columns of a table that gives one latency in both units."""
        found = self.having("latency")
        by_unit = {(units.latency_unit(self._labels[c]) or ("", 1))[0]: c for c in found}
        if len(found) == 2 and set(by_unit) == {"cycles", "ns"}:
            return by_unit["cycles"], by_unit["ns"]
        return None

    def numbers(self, rows: Sequence[TextRow], column: int) -> list[float]:
        return [self.table.number(row, column) for row in rows]

    def latencies(
        self, rows: Sequence[TextRow], column: int
    ) -> tuple[list[float], LatencyUnit | None]:
        """The unit is None where the log states none."""
        default = units.latency_unit(self._labels.get(column, "") + " " + self._title)
        stated = [units.latency_unit(row.units[column]) or default for row in rows]
        values = []
        for row, unit in zip(rows, stated, strict=True):
            values.append(self.table.number(row, column) * (unit[1] if unit else 1))
            if not _LATENCY_RANGE[0] <= values[-1] <= _LATENCY_RANGE[1]:
                problem = f"{values[-1]:g} can't be a latency; correct or remove the row"
                raise self.table.error(row, column, problem)
            if unit and default and unit[0] != default[0]:
                problem = "cycles and nanoseconds are mixed; give all rows in one unit"
                raise self.table.error(row, column, problem)
        return values, default[0] if default else None

    def sizes_bytes(
        self, rows: Sequence[TextRow], column: int, usual_factor: int | None
    ) -> list[int]:
        """`usual_factor` is that of the tool that wrote the log, where it is known."""
        numbers = self.numbers(rows, column)
        own = [units.size_factor(row.units[column]) for row in rows]
        factor = (
            units.SIZE_UNITS.get(self._hints.size_unit or "")
            or units.size_factor(self.table.columns[column])
            or (1 if any(own) else None)
            or usual_factor
            or units.size_factor(self._title)
            or self._only_possible_factor(numbers)
        )
        sizes = [number * (each or factor) for number, each in zip(numbers, own, strict=True)]
        for row, size in zip(rows, sizes, strict=True):
            if not 1 <= size < 1 << 60:
                problem = f"{size:g} bytes can't be a working set; check the row and --size-unit"
                raise self.table.error(row, column, problem)
        return list(map(round, sizes))

    def _unnamed(self) -> list[int]:
        return [column for column, label in self._labels.items() if not units.role_of(label)]

    def _only_possible_factor(self, numbers: Sequence[float]) -> int:
        least, most = min(numbers), max(numbers)
        possible = [
            name
            for name, factor in units.SIZE_UNITS.items()
            if _FIRST_SIZE_BYTES[0] <= least * factor <= _FIRST_SIZE_BYTES[1]
            and _LAST_SIZE_BYTES[0] <= most * factor <= _LAST_SIZE_BYTES[1]
        ]
        if len(possible) != 1:
            raise UserError(
                f"{self.table.source}: the working sets, {least:g} to {most:g}, have no unit and "
                f"may be in {' or '.join(possible or units.SIZE_UNITS)}; say which with --size-unit"
            )
        self.table.notes.append(
            f"The working sets have no unit and were read as {possible[0]}, the only one that fits."
        )
        return units.SIZE_UNITS[possible[0]]
