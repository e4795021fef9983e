"""The boundary to native/: what each instruction set's extension offers."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, cast

from profile_codelet.codelets.host import load_build
from profile_codelet.codelets.layouts import Array


class Fields(NamedTuple):
    """`struct winograd`."""

    batch: int
    in_channels: int
    out_channels: int
    height: int
    width: int
    pad: int
    source_plane_step: int
    target_plane_step: int
    tile: int
    block_tiles: int
    band_channels: int


class Layout(NamedTuple):
    """`struct layout`."""

    out_height: int
    out_width: int
    tiles_down: int
    tiles_across: int
    points: int
    in_planes: int
    out_planes: int
    depth: int
    panels: int
    band_panels: int
    block_rows: int
    patch_point_step: int
    sum_tile_step: int
    sum_panel_step: int
    plane_point_step: int
    gradient_point_step: int


class Share(NamedTuple):
    """One thread's work: some bands of some tiles or, in the weights pass, of some planes."""

    first: int
    end: int
    first_band: int
    end_band: int


Compute = Callable[[Fields, Share, Array, Array, Array, Array], None]
"""Its arrays are the source, the second operand, the target and a scratch area."""


class Extension(Protocol):
    """native/winograd.h has the contracts. The computations release the GIL."""

    convolve: Compute
    weights: Compute

    def register_tile(self) -> tuple[int, int, int]:
        """The rows, columns and lanes of the sums that are held in registers."""

    def sizes(self, conv: Fields, /) -> tuple[int, int, int]:
        """The floats of the transformed filters, and of the scratch area of each computation."""

    def layout(self, conv: Fields, /) -> bytes: ...

    def transform_filters(
        self, conv: Fields, plain: Array, backward: bool, filters: Array, /
    ) -> None: ...


def load_extension(isa: str) -> Extension:
    return cast(Extension, load_build("winograd.native.winograd", isa))
