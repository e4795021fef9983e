"""Tells functions that were folded into one, as their code is the same, from mere aliases."""

import os
import re
from collections.abc import Sequence

from profile_codelet.profiler.objfile.categories import C_LIBRARY
from profile_codelet.profiler.objfile.code_symbols import CodeSymbol
from profile_codelet.profiler.objfile.names import Names, names_of

_MOST_NAMES = 20
# They give most functions several names.
_ALIASING_LIBRARY = re.compile(rf"{C_LIBRARY}|ld-|lib(m|mvec|pthread|gcc_s|quadmath)[.-]")


def folded_symbols(path: str, symbols: Sequence[CodeSymbol]) -> list[str]:
    """One for each function among the symbols of an address; none unless there are several.

    C has no sign for an alias. One is weak, reserved, versioned, or another name decorated.
    """
    if len(symbols) < 2 or _ALIASING_LIBRARY.match(os.path.basename(path)):
        return []
    functions: dict[str, str] = {}
    for symbol in symbols:
        full = names_of(symbol.name).full
        if symbol.name.startswith(("_Z", "_R")) or "::" in full:
            functions.setdefault(full, symbol.name)
        elif symbol.size and not (symbol.is_weak or re.search(b"^_|@", symbol.stored_name)):
            functions.setdefault(full.lower().rstrip("_"), symbol.name)
    return list(functions.values()) if len(functions) > 1 else []


def joined_names(names: Sequence[Names]) -> Names:
    """`first = second`, or `first = 3 others`."""
    shorts = list(dict.fromkeys(it.short for it in names))
    fulls = [it.full for it in names[:_MOST_NAMES]]
    if len(names) > _MOST_NAMES:
        fulls.append(f"{len(names) - _MOST_NAMES} more")
    if len(shorts) > 2:
        shorts[1:] = [f"{len(shorts) - 1} others"]
    return Names(" = ".join(shorts), " = ".join(fulls))
