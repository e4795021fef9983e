"""A Winograd convolution with its images packed and its filters transformed, ready to run."""

import numpy as np

from profile_codelet.codelets.layouts import Array, aligned_zeros
from profile_codelet.codelets.pieces import Pieces
from profile_codelet.codelets.winograd.design import WinogradDesign
from profile_codelet.codelets.winograd.extension import load_extension
from profile_codelet.codelets.winograd.shares import pieces_of, shares_of


class WinogradConvolution:
    """Takes operands in NCHW and KCRS. `run` includes every transform but that of given filters."""

    def __init__(self, design: WinogradDesign, threads: int, images: Array, second: Array) -> None:
        self.design = design
        shares = shares_of(design, threads)
        self._pieces = Pieces([pieces_of(design, share, threads) for share in shares])
        self.source = design.source.pack(images)
        self.target = aligned_zeros(design.target.size)
        self._scratches = [aligned_zeros(design.scratch_floats) for _ in shares]
        extension = load_extension(design.isa)
        if design.for_weights:
            self._compute, self._second = extension.weights, design.tiled.pack(second)
        else:
            self._compute, self._second = extension.convolve, aligned_zeros(design.second_floats)
            plain = np.require(second, requirements=("C_CONTIGUOUS", "ALIGNED"))
            extension.transform_filters(design.fields, plain, design.backward, self._second)

    def run(self, part: int) -> None:
        arrays = self.source, self._second, self.target, self._scratches[part]
        for piece in self._pieces.taken_by(part):
            self._compute(self.design.fields, piece, *arrays)

    def result(self) -> Array:
        return self.design.target.unpack(self.target)
