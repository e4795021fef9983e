"""A Winograd convolution with its images packed and its filters transformed, ready to run."""

from functools import partial

import numpy as np

from profile_codelet.codelets.layouts import Array, aligned_zeros
from profile_codelet.codelets.pieces import Pieces
from profile_codelet.codelets.protocol import Kernel
from profile_codelet.codelets.winograd.design import WinogradDesign
from profile_codelet.codelets.winograd.extension import load_extension
from profile_codelet.codelets.winograd.shares import pieces_of, shares_of


class WinogradConvolution:
    """Takes operands in NCHW and KCRS. `run` includes every transform but that of given filters."""

    def __init__(
        self, design: WinogradDesign, threads: int, images: Array, second: Array, impl: str = "c"
    ) -> None:
        self.design = design
        shares = shares_of(design, threads)
        self._pieces = Pieces([pieces_of(design, share, threads) for share in shares])
        self.source = design.source.pack(images)
        self.target = aligned_zeros(design.target.size)
        self._scratches = [aligned_zeros(design.scratch_floats) for _ in shares]
        self._second = design.tiled.pack(second) if design.for_weights else _points(design, second)
        self._kernel = _kernel(design, impl)

    def run(self, part: int) -> None:
        arrays = self.source, self._second, self.target, self._scratches[part]
        for piece in self._pieces.taken_by(part):
            self._kernel(piece, *arrays)

    def result(self) -> Array:
        return self.design.target.unpack(self.target)


def _points(design: WinogradDesign, filters: Array) -> Array:
    points = aligned_zeros(design.second_floats)
    plain = np.require(filters, requirements=("C_CONTIGUOUS", "ALIGNED"))
    load_extension(design.isa).transform_filters(design.fields, plain, design.backward, points)
    return points


def _kernel(design: WinogradDesign, impl: str) -> Kernel:
    """A function of a share and the four arrays. It releases the GIL."""
    if impl == "numba":
        from profile_codelet.codelets.winograd.jit import images, weights

        compile_kernel = (weights if design.for_weights else images).compile_kernel
        return partial(compile_kernel(design.registers, design.tile), design.fields, design.layout)
    extension = load_extension(design.isa)
    return partial(extension.weights if design.for_weights else extension.convolve, design.fields)
