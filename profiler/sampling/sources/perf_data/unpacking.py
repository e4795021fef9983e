"""The compressed records of `perf record -z`, which form one zstd stream."""

import struct
from collections.abc import Iterator

from profile_codelet.profiler.sampling.sources.perf_data.errors import UnreadableError

_KIND_AND_SIZE = struct.Struct("=I2xH")
_STEP_BYTES = 128  # These unpack to 4 MiB at the most.
_PIECE_BYTES = 1 << 20
# A real record takes a few packed bytes for its time stamp alone, however dull its stack is.
_FREE_RECORDS, _MOST_RECORDS_PER_BYTE = 200_000, 1
_FREE_BYTES, _MOST_GROWTH = 256 << 20, 10_000
_FIRST_OF_PERFS_OWN, _COST_OF_PERFS_OWN = 64, 32


class Unpacker:
    """What it gives, in records and in bytes, stays in proportion to what it was given."""

    def __init__(self) -> None:
        import zstandard

        self._stream = zstandard.ZstdDecompressor().decompressobj(read_across_frames=True)
        self._error = zstandard.ZstdError
        self._pending = bytearray()
        self._spare_records, self._spare_bytes = _FREE_RECORDS, _FREE_BYTES

    def pieces(self, packed: bytes) -> Iterator[bytes]:
        """Of whole records. One may begin in this compressed record and end in the next."""
        self._spare_records += _MOST_RECORDS_PER_BYTE * len(packed)
        self._spare_bytes += _MOST_GROWTH * len(packed)
        for start in range(0, len(packed), _STEP_BYTES):
            try:
                self._pending += self._stream.decompress(packed[start : start + _STEP_BYTES])
            except self._error as error:
                raise UnreadableError(f"its compressed data is damaged ({error})") from error
            if len(self._pending) >= _PIECE_BYTES:
                yield self._take_whole_records()
        yield self._take_whole_records()

    def _take_whole_records(self) -> bytes:
        pending, end = self._pending, 0
        while end + _KIND_AND_SIZE.size <= len(pending):
            kind, size = _KIND_AND_SIZE.unpack_from(pending, end)
            if size < _KIND_AND_SIZE.size:
                raise UnreadableError("it is damaged: a compressed record has a wrong size")
            if end + size > len(pending):
                break
            self._spare_records -= 1 if kind < _FIRST_OF_PERFS_OWN else _COST_OF_PERFS_OWN
            end += size
        self._spare_bytes -= end
        if min(self._spare_records, self._spare_bytes) < 0:
            raise UnreadableError(
                f"it unpacks past the limit of one record and {_MOST_GROWTH:,} bytes for each "
                "compressed byte; record it again without -z"
            )
        self._pending = pending[end:]
        return bytes(pending[:end])
