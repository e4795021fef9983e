"""The stubs through which a module calls what the dynamic linker finds for it."""

from bisect import bisect_right
from collections.abc import Iterator

from profile_codelet.profiler.isa.branches import Code
from profile_codelet.profiler.isa.protocol import InstructionSet
from profile_codelet.profiler.objfile.code_symbols import CodeSymbols, Extent, plainest
from profile_codelet.profiler.objfile.elf import ElfFile
from profile_codelet.profiler.objfile.linkage import Linkage

_SECTIONS = (".plt", ".plt.sec", ".plt.got", ".iplt")
_ALIGNMENT_BYTES = 16
"""An instruction starts at every multiple of this from a section's start."""
_LONGEST_STUB_BYTES = 32

_Span = tuple[int, int]
_Stubs = list[tuple[int, int]]
"""Each stub's start, and the slot that it jumps through."""


class Plt:
    """A stub is read when it is asked for: a library may have 50,000."""

    def __init__(
        self, elf: ElfFile, isa: InstructionSet, linkage: Linkage, symbols: CodeSymbols
    ) -> None:
        self._elf, self._isa, self._linkage, self._symbols = elf, isa, linkage, symbols
        sections = filter(None, map(elf.section, _SECTIONS))
        self._sections = [(one.address, one.address + one.size) for one in sections]
        self._whole: dict[_Span, _Stubs] = {}

    def starts(self) -> Iterator[int]:
        return (start for section in self._sections for start, _ in self._all_stubs(section))

    def stub_at(self, address: int) -> Extent | None:
        """None outside the PLT. What precedes a section's first stub is called `[plt]`."""
        section = next((span for span in self._sections if span[0] <= address < span[1]), None)
        if section is None:
            return None
        stubs = self._stubs_around(address, section) or self._all_stubs(section)
        following = bisect_right(stubs, address, key=lambda stub: stub[0])
        start, slot = stubs[following - 1]
        end = stubs[following][0] if following < len(stubs) else section[1]
        name = self._linkage.symbol_in_slot(slot)
        if name is None and (resolver := self._linkage.resolver_of_slot(slot)):
            name = plainest(symbol.name for symbol in self._symbols.at(resolver))
        return Extent(start, end, f"{name}@plt" if name else "[plt]")

    def _stubs_around(self, address: int, section: _Span) -> _Stubs | None:
        """None unless the code nearby shows where the stub starts and ends."""
        middle = address - (address - section[0]) % _ALIGNMENT_BYTES
        start = max(middle - 2 * _LONGEST_STUB_BYTES, section[0])
        end = min(middle + 2 * _LONGEST_STUB_BYTES, section[1])
        stubs = self._stubs_in(start, end)
        if start > section[0]:  # The window may have cut off the beginning of a stub.
            stubs = [stub for stub in stubs if stub[0] >= start + _ALIGNMENT_BYTES]
        has_start = bool(stubs) and stubs[0][0] <= address
        return stubs if has_start and (end == section[1] or stubs[-1][0] > address) else None

    def _all_stubs(self, section: _Span) -> _Stubs:
        if section not in self._whole:
            self._whole[section] = self._stubs_in(*section)
        return self._whole[section]

    def _stubs_in(self, start: int, end: int) -> _Stubs:
        """The first one is at `start`, with slot 0 if no stub starts there."""
        code = Code(start, bytes(self._elf.read(start, end - start)))
        return list(({start: 0} | dict(self._isa.stub_slots(code))).items())
