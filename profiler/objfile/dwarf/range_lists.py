"""The lists of address ranges of code that is not in one piece."""

from collections.abc import Callable, Iterator

from profile_codelet.profiler.objfile.cursor import Cursor
from profile_codelet.profiler.objfile.dwarf import constants as dw

_SELECTS_BASE = (1 << 64) - 1


def read_old_ranges(cursor: Cursor, base: int) -> Iterator[tuple[int, int]]:
    """From `.debug_ranges`, up to DWARF 4."""
    while (pair := (cursor.unsigned(8), cursor.unsigned(8))) != (0, 0):
        if pair[0] == _SELECTS_BASE:
            base = pair[1] or _SELECTS_BASE
        else:
            yield base + pair[0], base + pair[1]


def read_range_list(
    cursor: Cursor, base: int, indexed_address: Callable[[int], int]
) -> Iterator[tuple[int, int]]:
    """From `.debug_rnglists`. A base of 0 marks discarded code, which is moved out of the way."""
    while kind := cursor.unsigned(1):
        if kind == dw.RLE_OFFSET_PAIR:
            yield base + cursor.uleb128(), base + cursor.uleb128()
        elif kind == dw.RLE_BASE_ADDRESS:
            base = cursor.unsigned(8) or _SELECTS_BASE
        elif kind == dw.RLE_BASE_ADDRESSX:
            base = indexed_address(cursor.uleb128()) or _SELECTS_BASE
        elif kind == dw.RLE_START_END:
            yield cursor.unsigned(8), cursor.unsigned(8)
        elif kind == dw.RLE_STARTX_ENDX:
            yield indexed_address(cursor.uleb128()), indexed_address(cursor.uleb128())
        elif kind == dw.RLE_START_LENGTH:
            start = cursor.unsigned(8)
            yield start, start + cursor.uleb128()
        elif kind == dw.RLE_STARTX_LENGTH:
            start = indexed_address(cursor.uleb128())
            yield start, start + cursor.uleb128()
        else:
            raise ValueError(f"a range list has an entry of unknown kind {kind}")
