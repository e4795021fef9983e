r"""Spells bytes that are not UTF-8 so that a file can hold them, and give them back exactly.

The byte E9 becomes the six characters \udce9, as everywhere in our reports. Text that already
reads so has its backslash written \u005c, which keeps the two apart.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

_SPELLING = r"(?:u005c)*udc[89a-f][0-9a-f]"
_TO_SPELL = re.compile(rf"[\udc80-\udcff]|\\(?={_SPELLING})")
_TO_RESTORE = re.compile(rf"\\u(dc[89a-f][0-9a-f]|005c(?={_SPELLING}))")


def spell_bytes(data: Any) -> Any:
    """Of a string, or of all strings in a tree of mappings and sequences."""
    return _map_strings(data, lambda text: _TO_SPELL.sub(lambda m: rf"\u{ord(m[0]):04x}", text))


def restore_bytes(data: Any) -> Any:
    """The inverse of `spell_bytes`."""
    return _map_strings(data, lambda text: _TO_RESTORE.sub(lambda m: chr(int(m[1], 16)), text))


def _map_strings(data: object, change: Callable[[str], str]) -> object:
    match data:
        case str():
            return change(data)
        case Mapping():
            return {_map_strings(k, change): _map_strings(v, change) for k, v in data.items()}
        case list() | tuple():
            return [_map_strings(item, change) for item in data]
    return data
