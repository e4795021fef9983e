"""Turns perf's records, from a ring buffer or a file, into a batch."""

import os
import struct
from collections.abc import Mapping
from typing import NamedTuple

from profile_codelet.profiler.isa.registers import HOST, RegisterSet
from profile_codelet.profiler.sampling.batch import Batch, Samples
from profile_codelet.profiler.sampling.events import (
    Event,
    Exec,
    Exit,
    Fork,
    Lost,
    Map,
    Name,
    Throttle,
)
from profile_codelet.profiler.sampling.sources.perf import _records
from profile_codelet.profiler.sampling.sources.perf.attributes import Attributes, Field, Option

_DAMAGED, _MMAP, _LOST, _COMM, _EXIT, _THROTTLE = range(6)
_FORK, _MMAP2, _LOST_SAMPLES = 7, 10, 13
_MISC_EXEC = _MISC_DATA_MAPPING = 1 << 13
_MISC_BUILD_ID = 1 << 14
_MISC_MODE, _USER_MODES = 7, (0, 2)


class Layout(NamedTuple):
    """What records.c needs to know of an event."""

    fields: int
    period: int  # For samples that don't hold theirs.
    register_mask: int  # With 0, neither registers nor a stack are read.
    others_are_timed: bool
    is_wanted: bool
    excludes_kernel: bool = False
    read_format: int = 0
    branch_format: int = 0
    # Registers are then kept even if they are not the sample's own, and perf's chain is read.
    gives_callers: bool = False

    @classmethod
    def of(cls, event: Attributes, is_wanted: bool = True) -> "Layout":
        return cls(
            event.fields,
            event.rate,
            event.register_mask if Field.REGS_USER in event.fields else 0,
            Option.SAMPLE_ID_ALL in event.options,
            is_wanted,
            Option.EXCLUDE_KERNEL in event.options,
            event.read_format,
            event.branch_format,
        )


def register_mask(registers: RegisterSet = HOST) -> int:
    return sum(1 << number for number in registers.perf_numbers)


class RecordParser:
    """A record that makes no sense becomes a `Lost` event; nothing raises.

    `layouts_by_id` is for a stream of several events, and leaves out the samples of any other.
    """

    def __init__(
        self,
        layout: Layout,
        layouts_by_id: Mapping[int, Layout] | None = None,
        registers: RegisterSet = HOST,
    ) -> None:
        self._format = layout, dict(layouts_by_id or {}), bytes(registers.perf_numbers)
        self._latest_ns = 0

    def parse(self, data: bytes) -> Batch:
        columns, others, self._latest_ns = _records.parse(data, *self._format, self._latest_ns)
        events = [event for record in others if (event := _event_or_loss(*record))]
        return Batch(Samples.from_columns(columns), events)


def _event_or_loss(kind: int, misc: int, time_ns: int, body: bytes) -> Event | None:
    try:
        return _event(kind, misc, time_ns, body)
    except (struct.error, IndexError, OverflowError):
        return Lost(time_ns, 1)


def _event(kind: int, misc: int, time_ns: int, body: bytes) -> Event | None:
    """None for the kinds that don't matter."""
    if kind in (_FORK, _EXIT):
        pid, parent_pid, tid, parent_tid, time_ns = struct.unpack_from("=IIIIq", body)
        if kind == _EXIT:
            return Exit(time_ns, pid, tid)
        return Fork(time_ns, pid, tid, parent_pid, parent_tid)
    if kind == _COMM:
        pid, tid = struct.unpack_from("=II", body)
        name = _text(body, 8).decode(errors="replace")
        return Exec(time_ns, pid, name) if misc & _MISC_EXEC else Name(time_ns, pid, tid, name)
    if kind in (_MMAP, _MMAP2):
        is_users_code = misc & _MISC_MODE in _USER_MODES and not misc & _MISC_DATA_MAPPING
        return _map(kind, misc, time_ns, body) if is_users_code else None
    if kind == _THROTTLE:
        return Throttle(*struct.unpack_from("=q", body))
    if kind in (_LOST, _LOST_SAMPLES):
        return Lost(time_ns, *struct.unpack_from("=Q", body, 8 if kind == _LOST else 0))
    return Lost(time_ns, 1) if kind == _DAMAGED else None


def _map(kind: int, misc: int, time_ns: int, body: bytes) -> Map:
    pid, _, start, length, offset = struct.unpack_from("=IIQQQ", body)
    path = os.fsdecode(_text(body, 32 if kind == _MMAP else 64))
    found = Map(time_ns, pid, start, start + length, offset, path)
    if kind == _MMAP:
        return found
    if misc & _MISC_BUILD_ID:
        return found._replace(build_id=body[36 : 36 + min(body[32], 20)].hex())
    major, minor, inode = struct.unpack_from("=IIQ", body, 32)
    return found._replace(device=os.makedev(major, minor), inode=inode)


def _text(body: bytes, start: int) -> bytes:
    return body[start:].partition(b"\0")[0]
