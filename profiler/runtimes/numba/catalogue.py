"""Picks one copy of each function that was compiled several times, and makes modules of them."""

import hashlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence

from profile_codelet.profiler.model.recording import Module, ModuleImage
from profile_codelet.profiler.runtimes.numba.agent.profile_codelet_agent.elf import (
    without_addresses,
)
from profile_codelet.profiler.runtimes.numba.agent.profile_codelet_agent.symbols import (
    parse_symbol,
    unwrap,
)
from profile_codelet.profiler.runtimes.numba.names import (
    module_name,
    name_functions,
    origin_of,
    plain_name,
)
from profile_codelet.profiler.runtimes.numba.objects import JitFunction, JitObject

ModuleKey = tuple[JitObject, str]
"""An object, and the source file of those of its functions that the module stands for."""


class Catalogue:
    """Two functions are one only if their machine code is the same, byte for byte."""

    def __init__(
        self,
        objects: Iterable[JitObject],
        recompiled: Mapping[tuple[str, str], Sequence[JitFunction]],
    ) -> None:
        self._functions = [function for loaded in objects for function in loaded.functions]
        self._recompiled = recompiled
        self._by_symbol: dict[str, list[JitFunction]] = defaultdict(list)
        self._first: dict[Hashable, JitFunction] = {}
        for function in self._functions:
            self._by_symbol[function.symbol].append(function)
            self._first.setdefault(_identity(function), function)

    def representative(self, function: JitFunction) -> JitFunction:
        """The copy that stands for all: of each process, or compiled again to get its lines."""
        copies = (
            self._recompiled.get(unwrap(function.symbol), ()) if function.origin is None else ()
        )
        described = next((copy for copy in copies if copy.code == function.code), function)
        return self._first.get(_identity(described), described)

    def modules(
        self, sampled: Iterable[JitFunction], sources: Mapping[str, str]
    ) -> dict[ModuleKey, tuple[Module, ModuleImage]]:
        """In the order of the source, with the unsampled objects of each sampled file.

        Loops are numbered through the modules of one name, and must keep their ids from run to run.
        """
        wanted = set(sampled)
        files = {origin_of(function).file for function in wanted}
        chosen = [f for f in self._first.values() if origin_of(f).file in files]
        chosen.sort(key=origin_of)
        names = name_functions([f for f in chosen if f in wanted], chosen)
        keys = [module_key(f) for f in chosen if f in wanted or _is_home(f, self._by_symbol)]
        return {key: _module(*key, names, sources) for key in dict.fromkeys(keys)}


def module_key(function: JitFunction) -> ModuleKey:
    return function.owner, origin_of(function).file


def _is_home(function: JitFunction, copies: Mapping[str, Sequence[JitFunction]]) -> bool:
    """Whether this is the function's first definition, and not a copy linked into a caller."""
    return function.origin is not None and copies[function.symbol][0] is function


def _identity(function: JitFunction) -> Hashable:
    if function.origin is not None:
        return function.origin, function.code
    symbol = parse_symbol(function.symbol)
    # Generated code without an origin has no name but its serial number.
    return symbol.path, symbol.arguments, symbol.role, function.code


def _module(
    loaded: JitObject, file: str, names: Mapping[JitFunction, str], sources: Mapping[str, str]
) -> tuple[Module, ModuleImage]:
    origins = {function: origin_of(function) for function in loaded.functions}
    own = [function for function, origin in origins.items() if origin.file == file]
    digest = hashlib.sha1(usedforsecurity=False)
    for function in own:
        digest.update(repr(origins[function]).encode(errors="replace") + function.code)
    image = ModuleImage(
        without_addresses(loaded.content),
        f"JIT code of {file}",  # Not the source's path: its time would pass for that of the build.
        function_names={f.symbol: names.get(f) or plain_name(o) for f, o in origins.items()},
        function_files={f.symbol: f.origin.file for f in origins if f.origin is not None},
        sources=sources,
    )
    return Module(module_name(origins[own[0]]), file, "jit", digest.hexdigest()), image
