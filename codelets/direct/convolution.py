"""A cache-blocked convolution with its operands packed, ready to run."""

from profile_codelet.codelets.direct.axes import backward_tap_order
from profile_codelet.codelets.direct.design import BlockedDesign
from profile_codelet.codelets.direct.schedule import schedules_of
from profile_codelet.codelets.layouts import Array, aligned_zeros
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.pieces import Pieces
from profile_codelet.codelets.protocol import Kernel


class BlockedConvolution:
    """Takes operands and gives its result in NCHW and KCRS; `run` touches only blocked arrays."""

    def __init__(
        self, design: BlockedDesign, kernel: Kernel, threads: int, first: Array, second: Array
    ) -> None:
        self.design = design
        self.pieces = Pieces(schedules_of(design, threads))
        self.scalars = design.scalars.pack(first)
        if design.conv_pass is Pass.BACKWARD_DATA:
            second = _backward_filter(second, design.shape.stride)
        self.vectors = design.vectors.pack(second)
        self.target = aligned_zeros(design.target.size)
        self._kernel = kernel

    def run(self, part: int) -> None:
        for schedule in self.pieces.taken_by(part):
            self._kernel(self.scalars, self.vectors, self.target, *schedule)

    def result(self) -> Array:
        return self.design.target.unpack(self.target)


def _backward_filter(filters: Array, stride: int) -> Array:
    down, across = (backward_tap_order(taps, stride) for taps in filters.shape[2:])
    return filters.swapaxes(0, 1)[:, :, down[:, None], across]
