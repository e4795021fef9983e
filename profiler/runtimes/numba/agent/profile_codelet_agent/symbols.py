"""Reads Numba's symbols, which is all there is to go by for code compiled without the agent."""

from __future__ import annotations

import re
from typing import NamedTuple

PARALLEL_BODY = "__numba_parfor_gufunc_"
ARRAY_EXPRESSION = "__numba_array_expr_"
STENCIL = "__numba_stencil_"

_WRAPPERS = (
    (re.compile(r"\.kernel\.\d+_(?:__gufunc__\.)?(?:__ufunc__\.)?(.*)"), r"\1", "scheduler"),
    (re.compile(r"__ufunc__\.(.*)"), r"\1", "ufunc"),
    (re.compile(r"__gufunc__\.(.*)"), r"\1", "gufunc"),
    (re.compile(r"cfunc\.(.*)"), r"\1", "C wrapper"),
    (re.compile(r"_ZN7cpython(.*)"), r"_ZN\1", "Python wrapper"),
)
_COMPONENT = re.compile(r"(B?)(\d+)")
_ESCAPE = re.compile(r"_(3c|3e|2d|20|[c-f][0-9a-f](?:_[89ab][0-9a-f])+)")


class Symbol(NamedTuple):
    """`path` is the module's and the function's names; `arguments` stay mangled."""

    path: tuple[str, ...]
    arguments: str
    role: str

    @property
    def is_users(self) -> bool:
        """Neither Numba's runtime nor its own Python. It makes stencils in a module of its own."""
        return len(self.path) > 1 and (self.path[0] != "numba" or self.path[-1].startswith(STENCIL))

    @property
    def stem(self) -> tuple[str, ...]:
        """What stays the same when the function is compiled again: no serial numbers."""
        return (self.role, *(re.sub(r"0x\w+|\d+$", "", part) for part in self.path))


def unwrap(symbol: str) -> tuple[str, str]:
    """The symbol that a wrapper calls and the wrapper's role; for no wrapper, an empty role."""
    for pattern, wrapped, role in _WRAPPERS:
        match = pattern.fullmatch(symbol)
        if match:
            return match.expand(wrapped), role
    return symbol, ""


def parse_symbol(symbol: str) -> Symbol:
    mangled, role = unwrap(symbol)
    if not mangled.startswith("_ZN"):
        return Symbol((mangled,), "", role)
    path, position = [], len("_ZN")
    while match := _COMPONENT.match(mangled, position):
        position = match.end() + int(match[2])
        if not match[1]:
            path.append(_ESCAPE.sub(_unescape, mangled[match.end() : position]))
    return Symbol(tuple(path) or (mangled,), mangled[position + 1 :], role)


def _unescape(match: re.Match[str]) -> str:
    try:
        return bytes.fromhex(match[1].replace("_", "")).decode()
    except UnicodeDecodeError:
        return match[0]
