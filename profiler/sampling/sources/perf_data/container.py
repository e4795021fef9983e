"""The layout of a perf.data file, in its seekable and its piped form."""

import struct
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from mmap import mmap
from typing import NamedTuple

from profile_codelet.profiler.sampling.sources.perf._records import skip_kernel_records
from profile_codelet.profiler.sampling.sources.perf.attributes import Attributes, Field, Option

MAGIC = b"PERFILE2"
UNREADABLE_MAGICS = {
    b"2ELIFREP": "it was recorded on a big-endian machine",
    b"PERFFILE": "it has version 1 of the format, from a perf older than Linux 3.4",
}
BUILD_IDS, HOSTNAME, ARCHITECTURE, CPU_NAME, COMMAND_LINE, FOLDER_FORMAT = 2, 3, 6, 8, 11, 24

_ATTRIBUTES, _TRACING_DATA, _BUILD_ID, _AUXILIARY_TRACE, _FEATURE = 64, 66, 67, 71, 80
_COMPRESSED, _COMPRESSED_PADDED = 81, 83
_RECORD_HEADER = struct.Struct("=IHH")
_FILE_HEADER = struct.Struct("=8xQQQQQQ16x32s")
_PIPE_HEADER_BYTES = 16
_SECTION = struct.Struct("=QQ")
_MISC_BUILD_ID_SIZE = 1 << 15
_MOST_UNPACKED_RECORD_BYTES = 256 << 20
_UNPACK_STEP_BYTES = 256
_MOST_PIECE_BYTES = 4 << 20


class UnreadableError(Exception):
    """The message completes "cannot read FILE: "."""


class Record(NamedTuple):
    kind: int
    misc: int
    body: bytes


@dataclass
class Container:
    """`events` pairs each event's attributes with the ids under which it appears in records."""

    content: mmap
    start: int = _PIPE_HEADER_BYTES
    end: int = 0
    finished: bool = True
    events: list[tuple[Attributes, tuple[int, ...]]] = field(default_factory=list)
    features: dict[int, bytes] = field(default_factory=dict)
    build_ids: dict[str, str] = field(default_factory=dict)

    def records(self) -> Iterator[Record | bytes]:
        """Perf's own records one by one, and between them the kernel's, many at a time.

        All are unpacked. A recording that was cut off yields those that are whole.
        """
        unpack, pending = None, b""
        for record in _split(self.content, self.start, self.end, self.finished):
            if isinstance(record, bytes):
                yield record
            elif record.kind in (_AUXILIARY_TRACE, _TRACING_DATA):
                raise UnreadableError(
                    "it holds a trace (tracepoints, Intel PT, Arm SPE) and not plain samples; "
                    "record with `-e cycles` or `-e cpu-clock`"
                )
            elif record.kind in (_COMPRESSED, _COMPRESSED_PADDED):
                unpack = unpack or _Unpacker()
                pending += unpack(record)
                # A record may begin in one compressed record and end in the next.
                pending = pending[(yield from _split(pending, 0, len(pending), strict=False)) :]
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


class _Unpacker:
    """The compressed records of `perf record -z` form one zstd stream."""

    def __init__(self) -> None:
        import zstandard

        self._stream = zstandard.ZstdDecompressor().decompressobj(read_across_frames=True)
        self._error = zstandard.ZstdError

    def __call__(self, record: Record) -> bytes:
        packed = record.body
        if record.kind == _COMPRESSED_PADDED:
            packed = packed[8 : 8 + struct.unpack_from("=Q", packed)[0]]
        unpacked = bytearray()
        for start in range(0, len(packed), _UNPACK_STEP_BYTES):
            try:
                unpacked += self._stream.decompress(packed[start : start + _UNPACK_STEP_BYTES])
            except self._error as error:
                raise UnreadableError(f"its compressed data is damaged ({error})") from error
            if len(unpacked) > _MOST_UNPACKED_RECORD_BYTES:
                raise UnreadableError("one of its records unpacks past the limit of 256 MiB")
        return bytes(unpacked)


def open_container(content: mmap) -> Container:
    if reason := UNREADABLE_MAGICS.get(content[:8]):
        raise UnreadableError(reason)
    container = Container(content, end=len(content))
    if struct.unpack_from("=Q", content, 8)[0] == _PIPE_HEADER_BYTES:
        _read_piped_header(container)
    else:
        _read_header(container)
    if FOLDER_FORMAT in container.features:
        raise UnreadableError("it is part of the folder that `perf record --threads` writes")
    return container


def _read_header(container: Container) -> None:
    content = container.content
    _, entry_bytes, first, total, start, size, flags = _FILE_HEADER.unpack_from(content)
    if entry_bytes <= _SECTION.size or max(first + total, start + size) > len(content):
        raise UnreadableError("it is truncated; copy it again")
    for entry in range(first, first + total, entry_bytes):
        ids = _section(content, entry + entry_bytes - _SECTION.size)
        container.events.append((_attributes(content[entry : entry + entry_bytes]), _words(ids)))
    # Perf fills in the size of the data, and appends the features, only as it exits.
    container.start, container.finished = start, size > 0
    if not size:
        return
    container.end = start + size
    bits = int.from_bytes(flags, "little")
    present = (feature for feature in range(bits.bit_length()) if bits >> feature & 1)
    for index, feature in enumerate(present):
        container.features[feature] = _section(content, container.end + index * _SECTION.size)
    listed = container.features.get(BUILD_IDS, b"")
    position = 0
    while record := _record_at(listed, position, len(listed), strict=False):
        container.build_ids.update([_build_id(record)])
        position += _RECORD_HEADER.size + len(record.body)


def _read_piped_header(container: Container) -> None:
    container.finished = False
    for record in container.records():
        if isinstance(record, bytes):
            continue
        if record.kind == _ATTRIBUTES:
            (size,) = struct.unpack_from("=I", record.body, 4)
            container.events.append((_attributes(record.body), _words(record.body[size:])))
        elif record.kind == _FEATURE:
            container.features[_words(record.body[:8])[0]] = record.body[8:]
        elif record.kind == _BUILD_ID:
            container.build_ids.update([_build_id(record)])


def _split(
    data: bytes | mmap, start: int, end: int, strict: bool
) -> Generator[Record | bytes, None, int]:
    """Returns where the whole records end."""
    while True:
        stop = skip_kernel_records(data, start, min(end, start + _MOST_PIECE_BYTES))
        if stop > start:
            yield data[start:stop]
            start = stop
        elif record := _record_at(data, start, end, strict):
            yield record
            start += _RECORD_HEADER.size + len(record.body)
        else:
            return start


def _record_at(data: bytes | mmap, start: int, end: int, strict: bool) -> Record | None:
    if start + _RECORD_HEADER.size > end:
        return None
    kind, misc, size = _RECORD_HEADER.unpack_from(data, start)
    if size < _RECORD_HEADER.size or (strict and start + size > end):
        raise UnreadableError(f"it is damaged: the record at byte {start} has a wrong size")
    body = data[start + _RECORD_HEADER.size : start + size]
    return Record(kind, misc, body) if start + size <= end else None


def _section(content: mmap, position: int) -> bytes:
    start, size = _SECTION.unpack_from(content, position)
    if start + size > len(content):
        raise UnreadableError("it is truncated; copy it again")
    return content[start : start + size]


def _attributes(data: bytes) -> Attributes:
    kind, config, rate, fields, options = struct.unpack_from("=I4xQQQ8xQ", data)
    return Attributes(kind, config, rate, Field(fields), Option(options))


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
