"""Turns perf's records, from a ring buffer or a file, into events."""

import os
import struct
from functools import partial
from itertools import repeat
from operator import add, itemgetter

from profile_codelet.profiler.sampling.architecture import HOST, Architecture
from profile_codelet.profiler.sampling.events import (
    Event,
    Exec,
    Exit,
    Fork,
    Hit,
    Lost,
    Map,
    Name,
    StackCopy,
    Throttle,
)
from profile_codelet.profiler.sampling.sources.perf.attributes import Attributes, Field, Option

MMAP, LOST, COMM, EXIT, THROTTLE, FORK, SAMPLE, MMAP2, LOST_SAMPLES = 1, 2, 3, 4, 5, 7, 9, 10, 13

_HEADER = struct.Struct("=IHH")
_KIND_AND_SIZE = (0, 1, 2, 3, 6, 7)  # Bytes of the header.
_WORD = struct.Struct("=Q")
_MISC_EXEC = _MISC_DATA_MAPPING = 1 << 13
_MISC_BUILD_ID = 1 << 14
_REGISTERS_64_BIT = 2
_SAMPLE_ORDER = (
    (Field.IDENTIFIER, ("source",)),
    (Field.IP, ("address",)),
    (Field.TID, ("pid", "tid")),
    (Field.TIME, ("time",)),
    (Field.ADDR, ("data",)),
    (Field.ID, ("source",)),
    (Field.STREAM_ID, ("stream",)),
    (Field.CPU, ("cpu",)),
    (Field.PERIOD, ("period",)),
)
_AFTER_TIME = Field.ID | Field.STREAM_ID | Field.CPU | Field.IDENTIFIER
_BEFORE_REGISTERS = Field.READ | Field.CALLCHAIN | Field.RAW | Field.BRANCH_STACK
_STACK = Field.REGS_USER | Field.STACK_USER
_new_hit = partial(tuple.__new__, Hit)  # Hit._make, less its checks: this runs for every sample.


class RecordParser:
    """Parses the records of events opened with `attributes`, which must ask for IP, TID and TIME.

    A record that makes no sense becomes a `Lost` event; nothing raises.
    """

    def __init__(self, attributes: Attributes, architecture: Architecture = HOST) -> None:
        fields = attributes.fields
        present = [names for field, names in _SAMPLE_ORDER if field in fields]
        self._sample = struct.Struct("=" + "".join("II" if n[1:] else "Q" for n in present))
        self._whole_sample = struct.Struct(f"={_HEADER.size}x{self._sample.format[1:]}")
        header = _HEADER.pack(SAMPLE, 0, self._whole_sample.size)
        self._sample_header = [(index, header[index : index + 1]) for index in _KIND_AND_SIZE]
        # What a record does not hold is picked from the defaults that follow its values.
        self._defaults = (attributes.rate, 0)
        self._no_stack = (*self._defaults, None)
        names = [*(name for names in present for name in names), "period", "source", "stack"]
        wanted = ("time", "pid", "tid", "address", "period", "source", "stack")
        self._pick = itemgetter(*map(names.index, wanted))
        timed = Option.SAMPLE_ID_ALL in attributes.options
        self._time_from_end = 8 * (1 + (fields & _AFTER_TIME).bit_count()) if timed else 0
        self._latest_ns = 0

        mask = attributes.register_mask
        self._has_stacks = _STACK in fields and not fields & _BEFORE_REGISTERS
        self._registers = struct.Struct(f"={mask.bit_count()}Q")
        places = [(mask & ((1 << n) - 1)).bit_count() for n in architecture.perf_registers]
        self._in_dwarf_order = itemgetter(*places)
        self._stack_pointer = architecture.stack_pointer

    def parse(self, data: bytes) -> list[Event]:
        return self._only_samples(data) or self._any_records(data)

    def _only_samples(self, data: bytes) -> list[Event]:
        """What a ring mostly holds, parsed without a step of Python per record; else empty."""
        size = self._whole_sample.size
        count = len(data) // size
        if self._has_stacks or not count or len(data) % size:
            return []
        if any(data[index::size] != byte * count for index, byte in self._sample_header):
            return []
        values = map(add, self._whole_sample.iter_unpack(data), repeat(self._no_stack))
        hits: list[Event] = list(map(_new_hit, map(self._pick, values)))
        self._latest_ns = hits[-1].time_ns
        return hits

    def _any_records(self, data: bytes) -> list[Event]:
        events: list[Event] = []
        # Stacks are large, and a view of one is no copy.
        content = memoryview(data) if self._has_stacks else data
        start, last_header = 0, len(data) - _HEADER.size
        while start <= last_header:
            kind, misc, size = _HEADER.unpack_from(data, start)
            if size < _HEADER.size or start + size > len(data):
                break
            event = self.parse_record(kind, misc, content[start + _HEADER.size : start + size])
            if event is not None:
                events.append(event)
            start += size
        return events if start == len(data) else [*events, Lost(self._latest_ns, 1)]

    def parse_record(self, kind: int, misc: int, body: bytes | memoryview) -> Event | None:
        """One record without its header. None for the kinds that don't matter."""
        event: Event | None
        try:
            if kind == SAMPLE:
                rest = (*self._defaults, self._stack(body)) if self._has_stacks else self._no_stack
                event = _new_hit(self._pick(self._sample.unpack_from(body) + rest))
            else:
                event = self._other(kind, misc, bytes(body))
        except (struct.error, IndexError, OverflowError):
            return Lost(self._latest_ns, 1)
        if event is not None:
            self._latest_ns = event[0]
        return event

    def _stack(self, body: bytes | memoryview) -> StackCopy | None:
        start = self._sample.size
        if _WORD.unpack_from(body, start)[0] != _REGISTERS_64_BIT:
            return None
        registers = self._in_dwarf_order(self._registers.unpack_from(body, start + 8))
        start += 8 + self._registers.size
        (room,) = _WORD.unpack_from(body, start)
        filled = min(room, _WORD.unpack_from(body, start + 8 + room)[0]) if room else 0
        memory = body[start + 8 : start + 8 + filled]
        return StackCopy(registers[self._stack_pointer], registers, memory)

    def _other(self, kind: int, misc: int, body: bytes) -> Event | None:
        if kind in (FORK, EXIT):
            pid, parent_pid, tid, parent_tid, time_ns = struct.unpack_from("=IIIIQ", body)
            if kind == EXIT:
                return Exit(time_ns, pid, tid)
            return Fork(time_ns, pid, tid, parent_pid, parent_tid)
        if kind == THROTTLE:
            return Throttle(_WORD.unpack_from(body)[0])
        if kind in (LOST, LOST_SAMPLES):
            (count,) = _WORD.unpack_from(body, 8 if kind == LOST else 0)
            return Lost(self._time_of(body), count)
        if kind == COMM:
            pid, tid = struct.unpack_from("=II", body)
            name = _text(body, 8).decode(errors="replace")
            if misc & _MISC_EXEC:
                return Exec(self._time_of(body), pid, name)
            return Name(self._time_of(body), pid, tid, name)
        if kind in (MMAP, MMAP2) and not misc & _MISC_DATA_MAPPING:
            return self._map(kind, misc, body)
        return None

    def _map(self, kind: int, misc: int, body: bytes) -> Map:
        pid, _, start, length, offset = struct.unpack_from("=IIQQQ", body)
        path = os.fsdecode(_text(body, 32 if kind == MMAP else 64))
        found = Map(self._time_of(body), pid, start, start + length, offset, path)
        if kind == MMAP:
            return found
        if misc & _MISC_BUILD_ID:
            return found._replace(build_id=body[36 : 36 + min(body[32], 20)].hex())
        major, minor, inode = struct.unpack_from("=IIQ", body, 32)
        return found._replace(device=os.makedev(major, minor), inode=inode)

    def _time_of(self, body: bytes) -> int:
        if not self._time_from_end:
            return self._latest_ns
        time_ns: int = _WORD.unpack_from(body, -self._time_from_end)[0]
        return time_ns


def _text(body: bytes, start: int) -> bytes:
    return body[start:].partition(b"\0")[0]
