"""Everything that is decided about one cache-blocked convolution before memory is touched."""

from dataclasses import dataclass
from functools import cached_property

from profile_codelet.codelets.direct.tiles import Tile
from profile_codelet.codelets.layouts import FilterLayout, ImageLayout, ceil_div, round_up
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.shapes import ConvShape


@dataclass(frozen=True)
class BlockedDesign:
    """The kernel reads `scalars` and `vectors` and writes `target`; these are their layouts.

    The block sizes are upper bounds: each dimension is cut into blocks of about equal size.
    """

    conv_pass: Pass
    shape: ConvShape
    tile: Tile
    layout_channels: int
    block_pixels: int
    block_c: int
    block_k: int

    @cached_property
    def scalars(self) -> ImageLayout:
        dims = self.conv_pass.dims(self.shape)[0]
        return ImageLayout(dims, self._layout_block(dims[1], self.tile.terms_per_step))

    @cached_property
    def vector_image(self) -> ImageLayout:
        """The image whose channels a tile holds side by side."""
        if self.conv_pass is Pass.BACKWARD_WEIGHTS:
            return ImageLayout(self.shape.output_dims, self.tile.channels)
        backward = self.conv_pass is Pass.BACKWARD_DATA
        dims = self.shape.input_dims if backward else self.shape.output_dims
        return ImageLayout(dims, self._layout_block(dims[1], self.tile.channels))

    @cached_property
    def filter(self) -> FilterLayout:
        """For the backward-data pass C and K trade places."""
        dims = self.vector_image.dims[1], self.scalars.dims[1], *self.shape.filter_dims[2:]
        return FilterLayout(dims, self.tile.channels, self.scalars.block, self.tile.terms_per_step)

    @property
    def vectors(self) -> ImageLayout | FilterLayout:
        return self.vector_image if self.conv_pass is Pass.BACKWARD_WEIGHTS else self.filter

    @property
    def target(self) -> ImageLayout | FilterLayout:
        return self.filter if self.conv_pass is Pass.BACKWARD_WEIGHTS else self.vector_image

    @property
    def block_scalar_channels(self) -> int:
        return self.block_k if self.conv_pass is Pass.BACKWARD_DATA else self.block_c

    @property
    def block_vector_channels(self) -> int:
        return self.block_c if self.conv_pass is Pass.BACKWARD_DATA else self.block_k

    def _layout_block(self, channels: int, multiple: int) -> int:
        planes = ceil_div(channels, round_up(self.layout_channels, multiple))
        return round_up(ceil_div(channels, planes), multiple)
