"""A Winograd convolution with its images packed and its filters transformed, ready to run."""

import numpy as np

from profile_codelet.codelets.layouts import Array, aligned_zeros
from profile_codelet.codelets.pieces import Pieces
from profile_codelet.codelets.winograd.design import WinogradDesign
from profile_codelet.codelets.winograd.extension import load_extension
from profile_codelet.codelets.winograd.shares import pieces_of, shares_of


class WinogradConvolution:
    """Takes NCHW images and KCRS filters. `run` includes both transforms of the images."""

    def __init__(self, design: WinogradDesign, threads: int, images: Array, filters: Array) -> None:
        self.design = design
        shares = shares_of(design, threads)
        self._pieces = Pieces([pieces_of(design, share, threads) for share in shares])
        self._extension = load_extension(design.isa)
        filter_floats, scratch_floats = self._extension.sizes(design.fields)
        self.source = design.source.pack(images)
        self.target = aligned_zeros(design.target.size)
        self._filters = aligned_zeros(filter_floats)
        self._scratches = [aligned_zeros(scratch_floats) for _ in shares]
        plain = np.require(filters, requirements=("C_CONTIGUOUS", "ALIGNED"))
        self._extension.transform_filters(design.fields, plain, design.backward, self._filters)

    def run(self, part: int) -> None:
        arrays = self.source, self._filters, self.target, self._scratches[part]
        for piece in self._pieces.taken_by(part):
            self._extension.convolve(self.design.fields, piece, *arrays)

    def result(self) -> Array:
        return self.design.target.unpack(self.target)
