"""Everything that is decided about one Winograd convolution before memory is touched."""

from dataclasses import dataclass
from functools import cached_property

from profile_codelet.codelets.direct.tiles import Tile
from profile_codelet.codelets.layouts import FilterLayout, ImageLayout, ceil_div, round_up
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.shapes import ConvShape
from profile_codelet.codelets.winograd.extension import Fields, Layout, load_extension

TAPS = 3
TILES = range(2, 8)


def applies(shape: ConvShape) -> bool:
    return (shape.filter_height, shape.filter_width, shape.stride) == (TAPS, TAPS, 1)


@dataclass(frozen=True)
class WinogradDesign:
    """The backward pass is a forward one from dy to dx, with the filters turned half a circle.

    `tile` is the m of F(m×m, 3×3). `block_tiles` tiles are transformed together, and then summed
    for `band_channels` channels of the tiled image at a time.
    """

    conv_pass: Pass
    shape: ConvShape
    isa: str
    tile: int
    block_tiles: int
    band_channels: int

    @cached_property
    def registers(self) -> Tile:
        return Tile(*load_extension(self.isa).register_tile())

    @cached_property
    def source(self) -> ImageLayout:
        return ImageLayout(self.conv_pass.dims(self.shape)[0], self.registers.lanes)

    @cached_property
    def tiled(self) -> ImageLayout:
        """The image that is cut into tiles: the result or, in the weights pass, dy."""
        dims = self.shape.input_dims if self.backward else self.shape.output_dims
        return ImageLayout(dims, self.registers.lanes)

    @cached_property
    def target(self) -> ImageLayout | FilterLayout:
        if not self.for_weights:
            return self.tiled
        return FilterLayout(self.shape.filter_dims, self.registers.channels, self.registers.lanes)

    @property
    def for_weights(self) -> bool:
        return self.conv_pass is Pass.BACKWARD_WEIGHTS

    @property
    def backward(self) -> bool:
        return self.conv_pass is Pass.BACKWARD_DATA

    @property
    def points(self) -> int:
        return (self.tile + TAPS - 1) ** 2

    @property
    def tiles(self) -> int:
        batch, _, height, width = self.tiled.dims
        return batch * ceil_div(height, self.tile) * ceil_div(width, self.tile)

    @property
    def depth(self) -> int:
        """The source's channels, with the zeros that fill its last vector."""
        return self.source.planes * self.source.block

    @property
    def breadth(self) -> int:
        """The tiled image's channels, with the zeros that fill its last register tile."""
        return round_up(self.tiled.dims[1], self.registers.channels)

    @property
    def band_width(self) -> int:
        return min(round_up(self.band_channels, self.registers.channels), self.breadth)

    @property
    def bands(self) -> int:
        return ceil_div(self.breadth, self.band_width)

    @property
    def product_flops(self) -> int:
        """Those of the matrix products on real channels. The transforms are not counted."""
        return 2 * self.points * self.tiles * self.shape.in_channels * self.shape.out_channels

    @cached_property
    def second_floats(self) -> int:
        """Of the second operand, as the kernel reads it."""
        filters, _, _ = load_extension(self.isa).sizes(self.fields)
        return self.tiled.size if self.for_weights else filters

    @cached_property
    def scratch_floats(self) -> int:
        """Of one thread."""
        _, convolve, weights = load_extension(self.isa).sizes(self.fields)
        return weights if self.for_weights else convolve

    @cached_property
    def fields(self) -> Fields:
        batch, channels, height, width = self.source.dims
        pad = TAPS - 1 - self.shape.pad if self.backward else self.shape.pad
        geometry = batch, channels, self.tiled.dims[1], height, width, pad
        steps = self.source.plane_step, self.tiled.plane_step
        blocking = self.tile, min(self.block_tiles, self.tiles), self.band_width
        return Fields(*geometry, *steps, *blocking)

    @cached_property
    def layout(self) -> Layout:
        return Layout(*memoryview(load_extension(self.isa).layout(self.fields)).cast("q"))
