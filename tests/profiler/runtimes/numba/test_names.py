"""Names from origins, and from symbols that Numba's own mangler made."""

import pytest
from numba import types
from numba.core.itanium_mangler import mangle, prepend_namespace

from profile_codelet.profiler.runtimes.numba.agent.profile_codelet_agent.origin import Origin
from profile_codelet.profiler.runtimes.numba.names import name_functions, origin_of
from profile_codelet.profiler.runtimes.numba.objects import JitFunction


def function(origin=None, symbol=""):
    return JitFunction(None, symbol, 0, 0, 0, origin)


def names(*origins, unsampled=()):
    sampled = [function(origin) for origin in origins]
    named = name_functions(sampled, [*sampled, *map(function, unsampled)])
    return [named[each] for each in sampled]


BLUR = Origin("make.<locals>.blur", "float32[::1]", "/a/k.py", 3)


def test_a_name_is_plain_until_something_else_has_it():
    assert names(BLUR) == ["blur"]
    assert names(BLUR, BLUR._replace(file="/a/other.py")) == ["blur", "blur"]
    assert names(BLUR, BLUR._replace(qualname="blur")) == ["make.blur", "blur"]
    assert names(BLUR, BLUR) == ["blur", "blur #2"]
    assert names(BLUR._replace(stub=True), BLUR) == ["blur (wrapper)", "blur"]


def test_a_signature_shows_whether_or_not_the_other_was_sampled():
    assert names(BLUR, unsampled=[BLUR._replace(signature="int64")]) == ["blur(float32[::1])"]


def test_a_long_signature_keeps_only_what_tells_it_apart():
    pattern = "float32[:, ::1], Tuple(int64, bool), {0}, {0}, bool, {1}"
    first, second = (BLUR._replace(signature=pattern.format(*each)) for each in ("ab", "cd"))
    assert names(first, second) == ["blur(…, a, a, …, b)", "blur(…, c, c, …, d)"]
    assert names(first, BLUR)[0] == f"blur({first.signature})"


def test_parallel_loops_of_one_function_differ_by_line():
    first, second = (BLUR._replace(role="prange", line=line) for line in (5, 9))
    assert names(BLUR, first) == ["blur", "blur (prange)"]
    assert names(first, second) == ["blur (prange, line 5)", "blur (prange, line 9)"]


@pytest.mark.parametrize(
    ("path", "qualname", "module"),
    [
        ("__main__.blur", "blur", "__main__"),
        ("pkg.filters.make.<locals>.blur_3d", "blur_3d", "pkg"),
        ("grids.Grid.relax", "Grid.relax", "grids"),
        ("m.größe", "größe", "m"),
        ("<dynamic>.__numba_parfor_gufunc_0x7f00", "parallel loop", "numba"),
    ],
)
def test_a_symbol_alone_gives_the_name(path, qualname, module):
    symbol = mangle(path, [types.int64], abi_tags=["tag9"], uid=12)
    origin = origin_of(function(symbol=symbol))
    assert (origin.qualname, origin.file) == (qualname, module)


def test_a_symbol_alone_gives_the_signature_and_the_role():
    symbol = mangle("m.f", [types.float32[:, ::1], types.int64, types.uint8[:]], uid=1)
    assert origin_of(function(symbol=symbol)).signature == "float32[:, ::1], int64, uint8[:]"
    assert origin_of(function(symbol=prepend_namespace(symbol, "cpython"))).role == "Python wrapper"
    assert origin_of(function(symbol=f"__ufunc__.{symbol}"))[::4] == ("f", "ufunc")
