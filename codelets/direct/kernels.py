"""Finds the machine code for an implementation and an instruction set."""

import importlib
from types import ModuleType

from profile_codelet.codelets import host
from profile_codelet.codelets.direct.passes import Pass
from profile_codelet.codelets.direct.tiles import EMULATED_AVX512, Tile
from profile_codelet.codelets.errors import CodeletError
from profile_codelet.codelets.protocol import Kernel

IMPLS = ("c", "numba")


def choose_impl(wanted: str | None) -> str:
    if wanted is not None and wanted not in IMPLS:
        raise CodeletError(f"unknown implementation {wanted!r}; use {' or '.join(IMPLS)}")
    return wanted or IMPLS[0]


def choose_isa(wanted: str) -> str:
    return wanted if wanted == EMULATED_AVX512 else host.choose_isa(wanted)


def blocked_kernel(impl: str, isa: str, conv_pass: Pass, tile: Tile) -> Kernel:
    """A function of scalars, vectors, target and the fields of a Schedule. It releases the GIL."""
    if impl == "numba":
        from profile_codelet.codelets.direct.jit.conv import compile_kernel

        return compile_kernel(conv_pass, tile)
    convolve, symbol = _extension(isa).convolve, f"{conv_pass.codelet_name}.{tile.name}"
    return lambda *arguments: convolve(symbol, *arguments)


def naive_kernel(impl: str, isa: str) -> Kernel:
    """A function of dx, dy, the filter, the sizes of native/naive.h and a range of planes."""
    if impl == "numba":
        from profile_codelet.codelets.direct.jit.naive import compile_kernel

        return compile_kernel()
    kernel: Kernel = _extension(isa).naive_conv_bp
    return kernel


def _extension(isa: str) -> ModuleType:
    name = f"profile_codelet.codelets.native.conv_{isa.replace('-', '_')}"
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise CodeletError(
            f"the C kernels cannot be loaded ({error}); reinstall profile-codelet or use Numba"
        ) from error
