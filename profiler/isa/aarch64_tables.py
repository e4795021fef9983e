"""Recognises the jump tables that gcc and LLVM make for aarch64.

Both load an entry of one, two or four bytes, scale it, add it to a base address and branch.
"""

from collections import deque
from collections.abc import Iterable, Sequence

from profile_codelet.profiler.isa.protocol import JumpTable

_WINDOW = 12
_ENTRIES_BEYOND_LIMIT = {0x8: 1, 0x2: 0}  # b.hi, b.hs
_LOWER_OR_SAME = 0x9


def bits(word: int, shift: int, width: int) -> int:
    return word >> shift & (1 << width) - 1


def signed_bits(word: int, shift: int, width: int) -> int:
    return bits(word, shift, width) - (bits(word, shift + width - 1, 1) << width)


class RegisterConstants:
    """The last page and the last whole address that were put in each register."""

    def __init__(self) -> None:
        self.pages: dict[int, int] = {}
        self.addresses: dict[int, int] = {}

    def follow(self, address: int, word: int) -> int | None:
        """Returns the whole address that the instruction makes, if it makes one."""
        written, source = bits(word, 0, 5), bits(word, 5, 5)
        if word & 0x1F000000 == 0x10000000:  # adr, adrp
            distance = signed_bits(word, 5, 19) << 2 | bits(word, 29, 2)
            if word >> 31:
                self.pages[written] = (address & ~0xFFF) + (distance << 12)
                return None
            self.addresses[written] = address + distance
        elif word & 0xFFC00000 == 0x91000000 and source in self.pages:  # add x, x, #low
            page = self.pages.pop(source) if source == written else self.pages[source]
            self.addresses[written] = page + bits(word, 10, 12)
        else:
            return None
        return self.addresses[written]


def find_jump_tables(words: Iterable[tuple[int, int]]) -> dict[int, JumpTable]:
    tables = {}
    registers = RegisterConstants()
    loaded: dict[int, JumpTable] = {}
    summed: dict[int, JumpTable] = {}
    recent: deque[int] = deque(maxlen=_WINDOW)
    for address, word in words:
        registers.follow(address, word)
        written, first, second = bits(word, 0, 5), bits(word, 5, 5), bits(word, 16, 5)
        if word & 0x3F200C00 == 0x38200800 and first in registers.addresses:  # ldr, by register
            size, signed = 1 << bits(word, 30, 2), bool(bits(word, 23, 1))
            count = _checked_count(recent)
            loaded[written] = JumpTable(registers.addresses[first], size, signed, 0, 1, count)
        elif word & 0xFF000000 == 0x8B000000:  # add x, x, register
            if first in loaded and second not in loaded:
                first, second = second, first
            if second in loaded and first in registers.addresses:
                summed[written] = _added(loaded.pop(second), registers.addresses[first], word)
        elif word & 0xFFFFFC1F == 0xD61F0000:  # br
            if table := summed.get(first) or loaded.get(first):
                tables[address] = table
            for state in (loaded, summed, recent):
                state.clear()
        recent.appendleft(word)
    return tables


def _added(table: JumpTable, base: int, add: int) -> JumpTable:
    if bits(add, 21, 1):  # the entry is extended, then shifted
        return table._replace(base=base, scale=1 << bits(add, 10, 3), signed=bool(bits(add, 15, 1)))
    return table._replace(base=base, scale=1 << bits(add, 10, 6))


def _checked_count(backwards: Sequence[int]) -> int | None:
    """The number of entries, from the `cmp index, #limit` and `b.hi default` before the load."""
    guard = None
    for word in backwards:
        if word & 0xFF000010 == 0x54000000 and guard is None:  # b.cond
            condition = bits(word, 0, 4)
            # gcc also writes `b.ls table`, with the default case in between.
            guard = 1 if condition == _LOWER_OR_SAME else _ENTRIES_BEYOND_LIMIT.get(condition)
            if guard is None:
                return None
        elif word & 0x7FC0001F == 0x7100001F and guard is not None:  # cmp with an immediate
            return bits(word, 10, 12) + guard
    return None
