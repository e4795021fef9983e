"""Unpacks compressed sections, within a limit."""

import mmap
import struct
import zlib
from collections.abc import Iterator

MAX_SECTION_BYTES = 4 << 30
_IN_MEMORY_BYTES = 32 << 20
_CHUNK_BYTES = 4 << 20
_ZLIB, _ZSTD = 1, 2
_HEADER = struct.Struct("<I4xQ8x")
_GNU_HEADER = struct.Struct(">4xQ")


def unpack_section(packed: memoryview, gnu_style: bool) -> memoryview:
    """The content of an SHF_COMPRESSED section, or with `gnu_style` of a `.zdebug_*` one."""
    if gnu_style:
        method, (size,) = _ZLIB, _GNU_HEADER.unpack_from(packed)
        stream = packed[_GNU_HEADER.size :]
    else:
        method, size = _HEADER.unpack_from(packed)
        stream = packed[_HEADER.size :]
    if method not in (_ZLIB, _ZSTD):
        raise ValueError(f"a section is compressed by unknown method {method}")
    if size > MAX_SECTION_BYTES:
        raise ValueError(f"a section unpacks to more than {MAX_SECTION_BYTES >> 30} GiB")
    chunks = _up_to(size, _inflate(stream) if method == _ZLIB else _unzstd(stream))
    return memoryview(b"".join(chunks)) if size <= _IN_MEMORY_BYTES else _spill(chunks)


def _up_to(size: int, chunks: Iterator[bytes]) -> Iterator[bytes]:
    for chunk in chunks:
        size -= len(chunk)
        if size < 0:
            raise ValueError("a compressed section is larger than it says")
        yield chunk


def _inflate(stream: memoryview) -> Iterator[bytes]:
    inflater = zlib.decompressobj()
    for start in range(0, len(stream), _CHUNK_BYTES):
        yield inflater.decompress(stream[start : start + _CHUNK_BYTES], _CHUNK_BYTES)
        while inflater.unconsumed_tail and not inflater.eof:
            yield inflater.decompress(inflater.unconsumed_tail, _CHUNK_BYTES)
    yield inflater.flush()


def _unzstd(stream: memoryview) -> Iterator[bytes]:
    import zstandard

    try:
        reader = zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True)
        while chunk := reader.read(_CHUNK_BYTES):
            yield chunk
    except zstandard.ZstdError as error:
        raise ValueError(str(error)) from error


def _spill(chunks: Iterator[bytes]) -> memoryview:
    """Through a temporary file, so that only the pages that are read take memory."""
    import tempfile

    try:
        with tempfile.TemporaryFile() as file:
            file.writelines(chunks)
            file.flush()
            return memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
    except OSError as error:
        raise ValueError(f"no room to unpack a section: {error.strerror}") from error
