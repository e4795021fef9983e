"""The file in which one process tells the profiler what it compiled.

A record is two lengths, a JSON object with a `kind`, and a payload. The first is of kind
`process` and gives the version. Records are written as things happen, so a kill loses nothing.
"""

from __future__ import annotations

import json
import os
import struct
import time
from typing import Any, Iterator

from .clock import clock_offset_ns

VERSION = 2
SUFFIX = ".journal"
_LENGTHS = struct.Struct("<II")


class Journal:
    """Holds no descriptor between records: the program may close, count or inherit them."""

    def __init__(self, folder: str, parent: Journal | None = None) -> None:
        offset_ns = clock_offset_ns()
        self.name = f"{os.getpid()}-{time.monotonic_ns() - offset_ns:020}{SUFFIX}"
        self.folder = folder
        self.size_bytes = 0
        self._usable = True
        inherited = None if parent is None else [parent.name, parent.size_bytes]
        self.write("process", version=VERSION, inherited=inherited, clock_offset_ns=offset_ns)

    def write(self, kind: str, payload: bytes = b"", **fields: object) -> None:
        if not self._usable:
            return
        header = json.dumps({"kind": kind, **fields}).encode()
        record = _LENGTHS.pack(len(header), len(payload)) + header + payload
        try:
            with open(os.path.join(self.folder, self.name), "ab") as file:
                file.write(record)
        except OSError:
            # The disk is full or the profiler has gone. Nothing may follow half a record.
            self._usable = False
        else:
            self.size_bytes += len(record)


def read_records(data: bytes) -> Iterator[tuple[dict[str, Any], bytes, int]]:
    """Fields, payload and end of each whole record."""
    start = 0
    while start + _LENGTHS.size <= len(data):
        header_bytes, payload_bytes = _LENGTHS.unpack_from(data, start)
        middle = start + _LENGTHS.size + header_bytes
        end = middle + payload_bytes
        if end > len(data):
            return
        yield json.loads(data[start + _LENGTHS.size : middle]), data[middle:end], end
        start = end
