"""Finds the machine code for an implementation and an instruction set."""

from profile_codelet.codelets.direct.tiles import Tile
from profile_codelet.codelets.host import load_build
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.protocol import Kernel

_EXTENSION = "native.conv"


def blocked_kernel(impl: str, isa: str, conv_pass: Pass, tile: Tile) -> Kernel:
    """A function of scalars, vectors, target and the fields of a Schedule. It releases the GIL."""
    if impl == "numba":
        from profile_codelet.codelets.direct.jit.conv import compile_kernel

        return compile_kernel(conv_pass, tile)
    convolve, symbol = load_build(_EXTENSION, isa).convolve, f"{conv_pass.codelet_name}.{tile.name}"
    return lambda *arguments: convolve(symbol, *arguments)


def naive_kernel(impl: str, isa: str) -> Kernel:
    """A function of dx, dy, the filter, the sizes of native/shape.h and a range of planes."""
    if impl == "numba":
        from profile_codelet.codelets.direct.jit.naive import compile_kernel

        return compile_kernel()
    kernel: Kernel = load_build(_EXTENSION, isa).naive_conv_bp
    return kernel
