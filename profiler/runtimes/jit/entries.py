"""What runtimes say of the functions that they generate."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from profile_codelet.profiler.objfile.elf_writer import CodeLine

LARGEST_FUNCTION_BYTES = 16 << 20
LONGEST_NAME = 4096
MOST_ENTRIES = 1_000_000
_BUCKET_BITS = 14


class DebugObject(Protocol):
    """An ELF file with the function's code and DWARF."""

    content: bytes
    identity: bytes  # The same wherever it was loaded.

    def offset_of(self, address: int) -> int | None: ...


@dataclass(frozen=True, eq=False, slots=True)
class Entry:
    """`known_ns` is when it was read, or where the runtime says so, when it was written."""

    start: int
    end: int
    name: str
    known_ns: int
    code: bytes | None = None
    lines: Sequence[CodeLine] = ()
    holder: DebugObject | None = None
    is_timed: bool = False  # It has code, and `known_ns` is the runtime's, on the samples' clock.


class Entries:
    """Those of one source, in its order. `damage` says what is wrong with it, if anything."""

    def __init__(self) -> None:
        self.damage: str | None = None
        self._buckets: defaultdict[int, list[Entry]] = defaultdict(list)
        self._room = MOST_ENTRIES

    def __bool__(self) -> bool:
        return bool(self._buckets)

    def add(self, entry: Entry) -> None:
        """A large function takes the room of several."""
        if not 0 < entry.end - entry.start <= LARGEST_FUNCTION_BYTES:
            return
        buckets = range(entry.start >> _BUCKET_BITS, (entry.end - 1 >> _BUCKET_BITS) + 1)
        self._room -= len(buckets)
        if self.is_full:
            self.damage = f"passes the limit of {MOST_ENTRIES:,} functions"
            return
        for bucket in buckets:
            self._buckets[bucket].append(entry)

    @property
    def is_full(self) -> bool:
        return self._room < 0

    def covering(self, address: int) -> list[Entry]:
        near = self._buckets.get(address >> _BUCKET_BITS, ())
        return [entry for entry in near if entry.start <= address < entry.end]


def name_of(text: bytes) -> str:
    return text[:LONGEST_NAME].decode(errors="replace").strip()
