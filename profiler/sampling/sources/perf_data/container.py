"""The layout of a perf.data file, in its seekable and its piped form."""

import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from profile_codelet.profiler.sampling.sources.perf._records import skip_kernel_records
from profile_codelet.profiler.sampling.sources.perf.attributes import STRUCTURE_BYTES, Attributes
from profile_codelet.profiler.sampling.sources.perf_data.errors import UnreadableError
from profile_codelet.profiler.sampling.sources.perf_data.unpacking import Unpacker

MAGIC = b"PERFILE2"
UNREADABLE_MAGICS = {
    b"2ELIFREP": "it was recorded on a big-endian machine",
    b"PERFFILE": "it has version 1 of the format, from a perf older than Linux 3.4",
}
BUILD_IDS, HOSTNAME, ARCHITECTURE, CPU_NAME, COMMAND_LINE, FOLDER_FORMAT = 2, 3, 6, 8, 11, 24
_USED_FEATURES = {BUILD_IDS, HOSTNAME, ARCHITECTURE, CPU_NAME, COMMAND_LINE, FOLDER_FORMAT}

_ATTRIBUTES, _TRACING_DATA, _BUILD_ID, _AUXILIARY_TRACE, _FEATURE = 64, 66, 67, 71, 80
_COMPRESSED, _COMPRESSED_PADDED = 81, 83
_RECORD_HEADER = struct.Struct("=IHH")
_FILE_HEADER = struct.Struct("=8xQQQQQQ16x32s")
_PIPE_HEADER_BYTES = 16
_SECTION = struct.Struct("=QQ")
_MISC_BUILD_ID_SIZE = 1 << 15
_WINDOW_BYTES = 1 << 20
_MOST_SECTION_MIB = _MOST_PADDING_MIB = 16
_MOST_EVENTS, _MOST_EVENT_IDS = 10_000, 2_000_000


class FileBytes:
    """Slices of a file. A mapping would count against `ulimit -v`, and crash if the file shrank."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._size = descriptor, os.fstat(descriptor).st_size

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, part: slice) -> bytes:
        start, stop, _ = part.indices(self._size)
        return os.pread(self._descriptor, max(0, stop - start), start)


class Record(NamedTuple):
    kind: int
    misc: int
    body: bytes


@dataclass
class Container:
    """`events` pairs each event's attributes with the ids under which it appears in records."""

    content: FileBytes
    start: int = _PIPE_HEADER_BYTES
    end: int = 0
    finished: bool = True
    events: list[tuple[Attributes, tuple[int, ...]]] = field(default_factory=list)
    features: dict[int, bytes] = field(default_factory=dict)
    build_ids: dict[str, str] = field(default_factory=dict)
    _id_count: int = 0

    def add_event(self, attributes: bytes, ids: bytes) -> None:
        self.events.append((Attributes.unpack(attributes), _words(ids)))
        self._id_count += len(self.events[-1][1])
        if len(self.events) > _MOST_EVENTS or self._id_count > _MOST_EVENT_IDS:
            raise UnreadableError(
                f"it passes the limit of {_MOST_EVENTS:,} events with {_MOST_EVENT_IDS:,} ids"
            )

    def records(self) -> Iterator[Record | bytes]:
        """Perf's own records one by one, and between them the kernel's, many at a time.

        All are unpacked. A recording that was cut off yields those that are whole.
        """
        unpacker = None
        for record in _split(self.content, self.start, self.end, self.finished):
            if isinstance(record, bytes):
                yield record
            elif record.kind in (_AUXILIARY_TRACE, _TRACING_DATA):
                raise UnreadableError(
                    "it holds a trace (tracepoints, Intel PT, Arm SPE) and not plain samples; "
                    "record with `-e cycles` or `-e cpu-clock`"
                )
            elif record.kind in (_COMPRESSED, _COMPRESSED_PADDED):
                unpacker = unpacker or Unpacker()
                for piece in unpacker.pieces(_packed(record)):
                    yield from _split(piece, 0, len(piece), strict=False)
            else:
                yield record

    def texts(self, feature: int) -> list[str]:
        data = self.features.get(feature, b"")
        position, found = (4 if feature == COMMAND_LINE else 0), []
        while position + 4 <= len(data):
            (length,) = struct.unpack_from("=I", data, position)
            found.append(_text(data[position + 4 : position + 4 + length]))
            position += 4 + length
        return found


def open_container(content: FileBytes) -> Container:
    if reason := UNREADABLE_MAGICS.get(content[:8]):
        raise UnreadableError(reason)
    container = Container(content, end=len(content))
    if struct.unpack("=Q", content[8:16])[0] == _PIPE_HEADER_BYTES:
        _read_piped_header(container)
    else:
        _read_header(container)
    if FOLDER_FORMAT in container.features:
        raise UnreadableError("it is part of the folder that `perf record --threads` writes")
    return container


def _read_header(container: Container) -> None:
    content = container.content
    _, entry_bytes, first, total, start, size, flags = _FILE_HEADER.unpack(
        content[: _FILE_HEADER.size]
    )
    if entry_bytes <= _SECTION.size or max(first + total, start + size) > len(content):
        raise UnreadableError("it is truncated; copy it again")
    for entry in range(first, first + total, entry_bytes):
        ids = _read_section(content, _section(content, entry + entry_bytes - _SECTION.size))
        container.add_event(content[entry : entry + STRUCTURE_BYTES], ids)
    # Perf fills in the size of the data, and appends the features, only as it exits.
    container.start, container.finished = start, size > 0
    if not size:
        return
    container.end = start + size
    bits = int.from_bytes(flags, "little")
    present = (feature for feature in range(bits.bit_length()) if bits >> feature & 1)
    last = max(first + total, container.end)
    for index, feature in enumerate(present):
        section = _section(content, container.end + index * _SECTION.size)
        last = max(last, section.stop)
        if feature in _USED_FEATURES:
            container.features[feature] = _read_section(content, section)
    if (padding_mib := (len(content) - last) >> 20) > _MOST_PADDING_MIB:
        raise UnreadableError(
            f"it is damaged: {padding_mib:,} MiB follow the end of the recording, past the limit "
            f"of {_MOST_PADDING_MIB} MiB; copy it again"
        )
    listed = container.features.get(BUILD_IDS, b"")
    position = 0
    while record := _record_at(listed, position):
        container.build_ids.update([_build_id(record)])
        position += _RECORD_HEADER.size + len(record.body)


def _read_piped_header(container: Container) -> None:
    container.finished = False
    for record in container.records():
        if isinstance(record, bytes):
            continue
        if record.kind == _ATTRIBUTES:
            (size,) = struct.unpack_from("=I", record.body, 4)
            container.add_event(record.body, record.body[size:])
        elif record.kind == _FEATURE and (feature := _words(record.body[:8])[0]) in _USED_FEATURES:
            container.features[feature] = record.body[8:]
        elif record.kind == _BUILD_ID:
            container.build_ids.update([_build_id(record)])


def _split(data: bytes | FileBytes, start: int, end: int, strict: bool) -> Iterator[Record | bytes]:
    while start < end:
        window, at = data[start : min(end, start + _WINDOW_BYTES)], 0
        while True:
            stop = skip_kernel_records(window, at, len(window))
            if stop > at:
                yield window[at:stop]
                at = stop
            elif record := _record_at(window, at, start):
                yield record
                at += _RECORD_HEADER.size + len(record.body)
            else:
                break
        if not at:
            if strict and len(window) >= _RECORD_HEADER.size:
                raise _wrong_size(start)
            return
        start += at


def _record_at(data: bytes, at: int, data_start: int = 0) -> Record | None:
    """None unless it is whole."""
    if at + _RECORD_HEADER.size > len(data):
        return None
    kind, misc, size = _RECORD_HEADER.unpack_from(data, at)
    if size < _RECORD_HEADER.size:
        raise _wrong_size(data_start + at)
    body = data[at + _RECORD_HEADER.size : at + size]
    return Record(kind, misc, body) if at + size <= len(data) else None


def _wrong_size(position: int) -> UnreadableError:
    return UnreadableError(f"it is damaged: the record at byte {position} has a wrong size")


def _section(content: FileBytes, position: int) -> slice:
    start, size = _SECTION.unpack(content[position : position + _SECTION.size])
    if start + size > len(content):
        raise UnreadableError("it is truncated; copy it again")
    return slice(start, start + size)


def _read_section(content: FileBytes, section: slice) -> bytes:
    if section.stop - section.start > _MOST_SECTION_MIB << 20:
        raise UnreadableError(f"a part of its header passes the limit of {_MOST_SECTION_MIB} MiB")
    return content[section]


def _packed(record: Record) -> bytes:
    if record.kind == _COMPRESSED_PADDED:
        return record.body[8 : 8 + struct.unpack_from("=Q", record.body)[0]]
    return record.body


def _build_id(record: Record) -> tuple[str, str]:
    padded = record.body[4:24]
    if record.misc & _MISC_BUILD_ID_SIZE:
        size = record.body[24]
    else:
        # Older perfs pad the shorter kinds of id with zeros.
        size = next(size for size in (8, 16, 20) if not any(padded[size:]))
    return _text(record.body[28:]), padded[:size].hex()


def _words(data: bytes) -> tuple[int, ...]:
    return struct.unpack_from(f"={len(data) // 8}Q", data)


def _text(data: bytes) -> str:
    return data.partition(b"\0")[0].decode(errors="surrogateescape")
