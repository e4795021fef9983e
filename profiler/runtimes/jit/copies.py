"""Copies one process's sampled functions, and notices when they change."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from profile_codelet.profiler.isa.branches import Code
from profile_codelet.profiler.isa.protocol import InstructionSet
from profile_codelet.profiler.isa.sweep import function_around, function_holding, sweep
from profile_codelet.profiler.runtimes import marks
from profile_codelet.profiler.runtimes.jit.entries import Entry
from profile_codelet.profiler.runtimes.jit.function_copy import CopyTable, FunctionCopy, are_alike
from profile_codelet.profiler.runtimes.jit.sources import NameSources
from profile_codelet.profiler.system import procfs

MOST_COPIES, MOST_COPIED_BYTES = 100_000, 256 << 20
_REACHES_BYTES = (4 << 10, 32 << 10, 256 << 10, 2 << 20)
_PAGE_BYTES = 4096
_NEAR_EDGE_BYTES = 256

SpanFinder = Callable[[int], tuple[int, int] | None]
"""The executable memory around an address."""


@dataclass
class Room:
    """What all processes together may still copy."""

    copies: int = MOST_COPIES
    size_bytes: int = MOST_COPIED_BYTES


class NotCopiedError(Exception):
    def __init__(self, mark: int) -> None:
        self.mark = mark


class ProcessCode:
    """It outlasts an exec, as the process's module does. Reading goes through the thread `tid`."""

    def __init__(
        self, isa: InstructionSet, sources: NameSources, span_at: SpanFinder, room: Room
    ) -> None:
        self._isa, self.sources, self._span_at, self._room = isa, sources, span_at, room
        self.tid = sources.identity.pid
        self.present = CopyTable()
        self.replaced: list[FunctionCopy] = []  # Lately, so that samples of them may yet come.
        self.new_at_ns = self.replaced_at_ns = 0
        self._versions: list[CopyTable] = []
        self._claims: dict[Entry, FunctionCopy] = {}
        self._written: dict[tuple[str, Code], FunctionCopy] = {}
        self._round_ns = self._files_read_ns = self._list_read_ns = 0

    def begin_round(self, oldest_sample_ns: int) -> None:
        """Within a round, nothing is read twice."""
        self._round_ns = time.monotonic_ns()
        self.replaced = [it for it in self.replaced if (it.replaced_ns or 0) >= oldest_sample_ns]

    def start_afresh(self, sources: NameSources) -> None:
        self.sources, self.present, self.replaced = sources, CopyTable(), []

    def version_at(self, address: int, version: int) -> FunctionCopy | None:
        return self._versions[version - 1].at(address) if version <= len(self._versions) else None

    def history_at(self, address: int) -> list[FunctionCopy]:
        """What was read from memory, oldest first."""
        found = filter(None, (table.at(address) for table in self._versions))
        return sorted((it for it in found if not it.written), key=lambda copy: copy.copied_ns)

    def timed_entries(self, address: int) -> list[Entry]:
        self._read_files()
        return self.sources.timed_entries(address)

    def copy_of(self, entry: Entry) -> FunctionCopy:
        """From a record that holds its code. Raises NotCopiedError."""
        code = Code(entry.start, entry.code or b"")
        if (key := (entry.name, code)) not in self._written:
            self._written[key] = self._new_copy(code)
            self._written[key].written = entry
        return self._written[key]

    def check(self, copy: FunctionCopy) -> bool:
        """False if it has been replaced. Code that is only freed counts as still there."""
        if copy.checked_ns >= self._round_ns or copy.replaced_ns:
            return not copy.replaced_ns
        now_ns = time.monotonic_ns()
        try:
            data = self._read(copy.start, copy.end)
        except NotCopiedError:
            return True
        if data != (copy.patched or copy.code.data):
            if self._isa.shape(Code(copy.start, data)) != copy.shape:
                return self._retire(copy)
            copy.patched = data
        self._read_files()
        if self._has_new_name(copy):
            return self._retire(copy)
        copy.checked_ns = now_ns
        return True

    def copy_at(self, address: int) -> FunctionCopy:
        """For a sample. Raises NotCopiedError."""
        if (copy := self.present.at(address)) and self.check(copy):
            return copy
        return self._copy(address, is_sure=not self.history_at(address))

    def caller_at(self, address: int) -> FunctionCopy | None:
        """`address` is a return address less one, or only looks like one."""
        if (copy := self.present.at(address)) and self.check(copy):
            return copy
        with suppress(NotCopiedError):
            return self._copy(address, is_sure=False)
        return None

    def _copy(self, address: int, is_sure: bool) -> FunctionCopy:
        """`is_sure`: an instruction of the code that lies there now starts at the address."""
        self._read_names()
        code, entry = self._named_code(address) or (self._swept_code(address, is_sure), None)
        for other in list(self.present.overlapping(code.address, code.end)):
            shared = max(code.address, other.start), min(code.end, other.end)
            if shared[0] >= shared[1]:
                continue
            # It may have changed since it was checked, even within this round.
            if not are_alike(self._isa, code.cut(*shared), other.code.cut(*shared)):
                self._retire(other)
            elif self.check(other):
                is_below = other.end <= address
                code = code.cut(*(other.end, code.end) if is_below else (code.address, other.start))
        copy = self._earlier_copy(code) or self._new_copy(code)
        self.present.add(copy)
        if entry:
            self._claims.setdefault(entry, copy)
        return copy

    def _retire(self, copy: FunctionCopy) -> bool:
        copy.replaced_ns = self.replaced_at_ns = time.monotonic_ns()
        self.present.remove(copy)
        self.replaced.append(copy)
        self._files_read_ns = self._list_read_ns = 0
        return False

    def _has_new_name(self, copy: FunctionCopy) -> bool:
        """The same bytes may be generated again at the same place, as another function."""
        for entries in self.sources.own():
            *_, before, last = None, None, *entries.covering(copy.start)
            if before and last and self._claims.get(before) is copy and last.name != before.name:
                return last.known_ns > copy.copied_ns
        return False

    def _read_names(self) -> None:
        self._read_files()
        if self._list_read_ns < self._round_ns:
            self._list_read_ns = time.monotonic_ns()
            self.sources.refresh_list(self._list_read_ns, is_thorough=bool(self.replaced))

    def _read_files(self) -> None:
        if self._files_read_ns < self._round_ns:
            self._files_read_ns = time.monotonic_ns()
            self.sources.refresh_files(self._files_read_ns)

    def _named_code(self, address: int) -> tuple[Code, Entry] | None:
        """An entry that was another version's says nothing of this one's bounds."""
        for entry in self._latest_entries(address):
            code = Code(entry.start, self._read(entry.start, entry.end))
            claimant = self._claims.get(entry)
            written = entry.code or (claimant.code.data if claimant else None)
            if written is None or are_alike(self._isa, Code(entry.start, written), code):
                return code, entry
        return None

    def _latest_entries(self, address: int) -> Iterator[Entry]:
        start, end = self._span(address)
        for entries in (each for sources in self.sources.lineage() for each in sources.own()):
            for entry in entries.covering(address)[-1:]:
                if start <= entry.start and entry.end <= end:
                    yield entry

    def _swept_code(self, address: int, is_sure: bool) -> Code:
        """Reads further for as long as the function may go on."""
        floor, ceiling = self._span(address)
        for reach in _REACHES_BYTES:
            start = max(floor, address - reach & -_PAGE_BYTES)
            end = min(ceiling, address + reach + _PAGE_BYTES & -_PAGE_BYTES)
            window = self._read_around(address, start, end)
            if is_sure:
                found = function_around(self._isa, window, address)
            else:
                found = function_holding(sweep(self._isa, window), address)
            if found is None:
                raise NotCopiedError(marks.NO_CODE)
            near = (found.start - _NEAR_EDGE_BYTES, found.end + _NEAR_EDGE_BYTES)
            wanted = (it for it in (*near, *found.jump_targets()) if floor <= it < ceiling)
            if all(start <= it < end or abs(it - address) > _REACHES_BYTES[-1] for it in wanted):
                break
        assert found, "every reach has found one"
        return window.cut(found.start, found.end)

    def _read_around(self, address: int, start: int, end: int) -> Code:
        """Memory beside it may have been freed, of which no sampler tells."""
        page = address & -_PAGE_BYTES
        above, below = self._read_part(page, end), b""
        if len(above) <= address - page:
            raise NotCopiedError(marks.GONE)
        while start < page and len(below := self._read_part(start, page)) < page - start:
            start, below = start + len(below) + _PAGE_BYTES, b""
        return Code(page - len(below), below + above)

    def _span(self, address: int) -> tuple[int, int]:
        if span := self._span_at(address):
            return span
        raise NotCopiedError(marks.GONE)

    def _read(self, start: int, end: int) -> bytes:
        if len(data := self._read_part(start, end)) < end - start:
            raise NotCopiedError(marks.GONE)
        return data

    def _read_part(self, start: int, end: int) -> bytes:
        for tid in dict.fromkeys((self.tid, self.sources.identity.pid)):
            try:
                return procfs.read_memory(tid, start, end - start)
            except PermissionError as error:
                if procfs.is_running(tid):
                    raise NotCopiedError(marks.DENIED) from error
            except OSError:
                continue
        return b""

    def _earlier_copy(self, code: Code) -> FunctionCopy | None:
        """Nameless code that comes and goes takes no further room."""
        if any(sources.own() for sources in self.sources.lineage()):
            return None
        for copy in self.history_at(code.address):
            if copy.code == code and copy.replaced_ns and copy not in self.replaced:
                copy.replaced_ns, copy.checked_ns = None, time.monotonic_ns()
                return copy
        return None

    def _new_copy(self, code: Code) -> FunctionCopy:
        free = (
            version
            for version, table in enumerate(self._versions, 1)
            if not any(table.overlapping(code.address, code.end))
        )
        version, room = next(free, len(self._versions) + 1), self._room
        if version > marks.MOST_VERSIONS or not room.copies or len(code.data) > room.size_bytes:
            raise NotCopiedError(marks.OVER_LIMIT)
        room.copies, room.size_bytes = room.copies - 1, room.size_bytes - len(code.data)
        self.new_at_ns = now_ns = time.monotonic_ns()
        copy = FunctionCopy(self._isa, code, self.sources, now_ns, now_ns, version=version)
        if version > len(self._versions):
            self._versions.append(CopyTable())
        self._versions[version - 1].add(copy)
        return copy
