"""Writes each pass as rows of results and runs of terms, in offsets into the blocked arrays."""

from dataclasses import dataclass

import numpy as np

from profile_codelet.codelets.direct.axes import ConvAxis, Integers, axes_of
from profile_codelet.codelets.direct.design import BlockedDesign
from profile_codelet.codelets.layouts import ceil_div
from profile_codelet.codelets.passes import Pass


@dataclass(frozen=True)
class Sums:
    """What a pass computes, for every panel and row.

        target[panel + row] = Σ scalars[row + run + i·step] × vectors[panel + run + i·vector_step]

    The sum is over the runs of the row's kind and each i below the run's length. It is cut into
    slabs; a run's `span` is slab × kinds + kind.
    """

    rows: Integers  # kind, scalars, target
    runs: Integers  # span, scalars, vectors, length
    panels: Integers  # vectors, target
    kinds: int
    slab_starts: Integers  # scalars, vectors
    rows_per_block: int
    scalar_step: int
    vector_step: int


def sums_of(design: BlockedDesign) -> Sums:
    describe = _over_pixels if design.conv_pass is Pass.BACKWARD_WEIGHTS else _over_taps
    return describe(design, *axes_of(design.conv_pass, design.shape))


def _over_taps(design: BlockedDesign, down: ConvAxis, across: ConvAxis) -> Sums:
    """A row is a pixel of the result. A run is a row of the filter over one plane of channels."""
    source, weights, result = design.scalars, design.filter, design.vector_image
    batch, _, height, width = source.dims
    kinds = len(down.count) * len(across.count)

    n, h, w = np.ogrid[:batch, : result.dims[2], : result.dims[3]]
    rows = _table(
        down.kind[h] * len(across.count) + across.kind[w],
        ((n * height + down.first_scalar[h]) * width + across.first_scalar[w]) * source.block,
        ((n * result.dims[2] + h) * result.dims[3] + w) * result.block,
    )

    slabs = ceil_div(source.planes, max(1, design.block_scalar_channels // source.block))
    plane, tall, wide, r = np.ogrid[
        : source.planes, : len(down.count), : len(across.count), : max(1, down.count.max())
    ]
    first_tap = (down.first_vector[tall] + r) * weights.dims[3] + across.first_vector[wide]
    runs = _table(
        plane * slabs // source.planes * kinds + tall * len(across.count) + wide,
        plane * source.plane_step + r * width * source.block,
        plane * weights.plane_step + first_tap * weights.tap_step,
        (r < down.count[tall]) * across.count[wide] * (source.block // weights.lanes),
    )

    panel = np.arange(weights.panels)
    panels = _table(panel * weights.panel_step, result.channel_offset(panel * weights.panel))
    steps = weights.lanes, weights.lanes * weights.panel
    first_plane = ceil_div(np.arange(slabs) * source.planes, slabs)
    starts = _table(first_plane * source.plane_step, first_plane * weights.plane_step)
    return Sums(rows, runs, panels, kinds, starts, design.block_pixels, *steps)


def _over_pixels(design: BlockedDesign, down: ConvAxis, across: ConvAxis) -> Sums:
    """A row is one input channel at one tap. A run is a row of the output's gradient."""
    source, gradient, result = design.scalars, design.vector_image, design.filter
    batch, channels, height, width = source.dims
    out_height, out_width = gradient.dims[2:]
    filter_height, filter_width = result.dims[2:]
    stride = design.shape.stride
    kinds = len(down.count) * len(across.count)

    c, r, s = np.ogrid[:channels, :filter_height, :filter_width]
    rows = _table(
        down.kind[r] * len(across.count) + across.kind[s],
        source.channel_offset(c)
        + (down.first_scalar[r] * width + across.first_scalar[s]) * source.block,
        c // result.block * result.plane_step
        + (r * filter_width + s) * result.tap_step
        + c % result.block * result.panel,
    )

    lines = batch * out_height
    slabs = ceil_div(lines, max(1, design.block_pixels // out_width))
    n, h, tall, wide = np.ogrid[:batch, :out_height, : len(down.count), : len(across.count)]
    line, term = n * out_height + h, h - down.first_vector[tall]
    runs = _table(
        line * slabs // lines * kinds + tall * len(across.count) + wide,
        (n * height + term * stride) * width * source.block,
        (line * out_width + across.first_vector[wide]) * gradient.block,
        ((term >= 0) & (term < down.count[tall])) * across.count[wide],
    )

    panel = np.arange(result.panels)
    panels = _table(gradient.channel_offset(panel * result.panel), panel * result.panel_step)
    rows_per_block = design.block_c * filter_height * filter_width
    steps = stride * source.block, gradient.block
    first_line = ceil_div(np.arange(slabs) * lines, slabs)
    starts = _table(
        first_line * stride * width * source.block, first_line * out_width * gradient.block
    )
    return Sums(rows, runs, panels, kinds, starts, rows_per_block, *steps)


def _table(*columns: Integers) -> Integers:
    return np.stack(np.broadcast_arrays(*columns), axis=-1).reshape(-1, len(columns))
