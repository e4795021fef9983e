"""The tile and block sizes that a shape gets from this CPU's cache sizes."""

from profile_codelet.codelets import host
from profile_codelet.codelets.direct.design import Design
from profile_codelet.codelets.direct.passes import Pass
from profile_codelet.codelets.direct.tiles import Tile, tiles_of
from profile_codelet.codelets.layouts import LINE_FLOATS, round_up
from profile_codelet.codelets.shapes import ConvShape


def usable_tiles(conv_pass: Pass, isa: str) -> dict[str, Tile]:
    weights = conv_pass is Pass.BACKWARD_WEIGHTS
    return {tile.name: tile for tile in tiles_of(isa) if not (tile.dot and weights)}


def default_tile(conv_pass: Pass, shape: ConvShape, isa: str) -> Tile:
    """The tile that does most useful work per cycle once channels are padded to fill it."""
    summed, held = shape.in_channels, shape.out_channels
    if conv_pass is Pass.BACKWARD_DATA:
        summed, held = held, summed

    def usefulness(tile: Tile) -> float:
        filled = held / round_up(held, tile.channels)
        if tile.dot:
            return 0.7 * filled * summed / round_up(summed, tile.lanes)
        sums, loads = tile.rows * tile.columns, tile.rows + tile.columns
        return filled * (1 - 0.1 * loads / sums) * (0.95 if tile.columns == 3 else 1)

    return max(usable_tiles(conv_pass, isa).values(), key=usefulness)


def default_design(conv_pass: Pass, shape: ConvShape, tile: Tile) -> Design:
    l2_floats = host.caches().l2_bytes // 4
    layout = max(LINE_FLOATS, tile.channels)
    if conv_pass is Pass.BACKWARD_WEIGHTS:
        return Design(conv_pass, shape, tile, layout, 196, 128, 128)
    summed = shape.out_channels if conv_pass is Pass.BACKWARD_DATA else shape.in_channels
    pixels = max(96, l2_floats // 4 // summed)
    return Design(conv_pass, shape, tile, layout, pixels, shape.in_channels, shape.out_channels)
