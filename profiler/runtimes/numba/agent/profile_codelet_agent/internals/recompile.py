"""Compiles functions again, now with lines. It wrecks their dispatchers: use a forked process."""

from __future__ import annotations

import gc
import re
from collections import defaultdict
from contextlib import suppress
from functools import partial
from typing import Any, Callable, Iterable, Iterator, NamedTuple

from ..symbols import parse_symbol, unwrap


class _Compiled(NamedTuple):
    """One signature of one function. `again` compiles it and returns the new library."""

    symbol: str
    library: Any
    again: Callable[[], Any]


def compiler_lock() -> Any:
    from numba.core.compiler_lock import global_compiler_lock

    return global_compiler_lock


def compile_again(symbols: Iterable[str]) -> Iterator[dict[str, str]]:
    """For each function compiled on the way to these symbols, its old and new symbols."""
    wanted = {unwrap(symbol)[0] for symbol in symbols}
    compiled = {id(each.library): each for each in _all_compiled()} if wanted else {}
    owners = [each for each in compiled.values() if each.symbol in wanted]
    # A parallel loop's body has no dispatcher; it is made anew with the function around it.
    orphans = wanted - {owner.symbol for owner in owners}
    if orphans:
        owners += [each for each in compiled.values() if orphans & set(_defined(each.library))]
    done: set[int] = set()
    for owner in owners:
        for library in _callees_first(owner.library, done):
            each = compiled.get(id(library))
            # Numba's own functions would take long, and their lines are little use.
            if each is not None and (each is owner or parse_symbol(each.symbol).is_users):
                with suppress(Exception):
                    yield _pair(_defined(library), _defined(each.again()))


def _callees_first(library: Any, done: set[int]) -> Iterator[Any]:
    if id(library) not in done:
        done.add(id(library))
        for callee in library._linking_libraries:
            yield from _callees_first(callee, done)
        yield library


def _defined(library: Any) -> list[str]:
    """A wrapper counts as the function that it wraps, which may be inlined and gone."""
    # A library from the cache has an empty final module.
    module = library._shared_module or library._final_module
    names = (function.name for function in module.functions if not function.is_declaration)
    return list(dict.fromkeys(unwrap(name)[0] for name in names))


def _pair(old: list[str], new: list[str]) -> dict[str, str]:
    """Namesakes are paired in order. The profiler then checks that their code is the same."""
    candidates = defaultdict(list)
    for symbol in reversed(new):
        candidates[parse_symbol(symbol).stem].append(symbol)
    pairs = {}
    for symbol in old:
        namesakes = candidates[parse_symbol(symbol).stem]
        if namesakes:
            pairs[symbol] = namesakes.pop()
    return pairs


def _all_compiled() -> Iterator[_Compiled]:
    from numba.core.ccallback import CFunc
    from numba.core.dispatcher import Dispatcher
    from numba.np.ufunc.dufunc import DUFunc
    from numba.np.ufunc.ufuncbuilder import GUFuncBuilder

    for found in gc.get_objects():
        kind = type(found)
        if issubclass(kind, Dispatcher):
            yield from _signatures(found, found, _jitted_again)
        elif issubclass(kind, DUFunc):
            yield from _signatures(found, found._dispatcher, _ufunc_again)
        elif issubclass(kind, GUFuncBuilder):
            yield from _signatures(found, found.nb_func, _gufunc_again)
        elif issubclass(kind, CFunc) and found.native_name:
            again = partial(_cfunc_again, found)
            yield _Compiled(unwrap(found.native_name)[0], found._library, again)


def _signatures(owner: Any, dispatcher: Any, again: Callable[[Any, Any], Any]) -> list[_Compiled]:
    return [
        _Compiled(result.fndesc.mangled_name, result.library, partial(again, owner, result))
        for result in getattr(dispatcher, "overloads", {}).values()
    ]


def _no_cache() -> Any:
    from numba.core.caching import NullCache

    return NullCache()


def _jitted_again(dispatcher: Any, old: Any) -> Any:
    arguments = tuple(old.signature.args)
    could_compile = dispatcher._can_compile
    dispatcher._cache, dispatcher._can_compile = _no_cache(), True
    del dispatcher.overloads[arguments]
    try:
        with _inheriting_flags_of(old):
            dispatcher.compile(old.signature)
    finally:
        dispatcher._can_compile = could_compile
    return dispatcher.overloads[arguments].library


def _inheriting_flags_of(old: Any) -> Any:
    """A callee takes these from its first caller. Its symbol's tag says what they came to."""
    from numba.core.compiler import Flags
    from numba.core.targetconfig import ConfigStack

    summary, flags = Flags.demangle(old.fndesc.abi_tags[0]), Flags()
    flags.nrt = "nrt=True" in summary
    flags.forceinline = "forceinline=True" in summary
    flags.error_model = "numpy" if "error_model=numpy" in summary else "python"
    fastmath = re.search(r"fastmath=\w+\(\{(.*?)\}", summary)
    flags.fastmath = set(re.findall(r"\w+", fastmath[1])) if fastmath else False
    return ConfigStack().enter(flags)


def _kernel_again(dispatcher: Any, old: Any, options: Any) -> Any:
    dispatcher.cache = _no_cache()
    del dispatcher.overloads[old.signature]
    return dispatcher.compile(old.signature, **options)


def _ufunc_again(ufunc: Any, old: Any) -> Any:
    from numba.np.ufunc.ufuncbuilder import _build_element_wise_ufunc_wrapper

    new = _kernel_again(ufunc._dispatcher, old, ufunc.targetoptions)
    _build_element_wise_ufunc_wrapper(new, new.signature)
    return new.library


def _gufunc_again(builder: Any, old: Any) -> Any:
    new = _kernel_again(builder.nb_func, old, builder.targetoptions)
    builder.cache = False
    builder.build(new)
    return new.library


def _cfunc_again(cfunc: Any) -> Any:
    cfunc._cache = _no_cache()
    cfunc.compile()
    return cfunc._library
