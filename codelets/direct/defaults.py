"""The tile and block sizes that a shape gets from this CPU's cache sizes."""

from profile_codelet.codelets import host
from profile_codelet.codelets.direct.design import BlockedDesign
from profile_codelet.codelets.direct.tiles import Tile, tiles_of
from profile_codelet.codelets.layouts import LINE_FLOATS, ceil_div, round_up
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.shapes import ConvShape

# It may take this many panels to prefetch all rows of the next tile.
LEAST_PANELS = 3


def usable_tiles(conv_pass: Pass, isa: str) -> dict[str, Tile]:
    weights = conv_pass is Pass.BACKWARD_WEIGHTS
    return {tile.name: tile for tile in tiles_of(isa) if not (tile.dot and weights)}


def default_tile(conv_pass: Pass, shape: ConvShape, isa: str) -> Tile:
    """The tile that does most useful work per cycle once channels are padded to fill it."""
    summed, held = _summed_and_held(conv_pass, shape)

    def usefulness(tile: Tile) -> float:
        filled = held / round_up(held, tile.channels)
        if tile.dot:
            return 0.7 * filled * summed / round_up(summed, tile.lanes)
        sums, loads = tile.rows * tile.columns, tile.rows + tile.columns
        is_cramped = tile.columns == 3 and tile.lanes < 16  # It leaves no register spare.
        return filled * (1 - 0.1 * loads / sums) * (0.95 if is_cramped else 1)

    return max(usable_tiles(conv_pass, isa).values(), key=usefulness)


def default_design(conv_pass: Pass, shape: ConvShape, tile: Tile) -> BlockedDesign:
    caches = host.caches()
    l1_floats, l2_floats = caches.l1_bytes // 4, caches.l2_bytes // 4
    # A quarter of L2 leaves room for what streams by and for a sibling hardware thread.
    block_floats = l2_floats // 4
    longest_sum = block_floats // (LEAST_PANELS * tile.channels)

    if conv_pass is Pass.BACKWARD_WEIGHTS:
        # A plane is one tile's rows, so every float fetched is used. Those fill most of L1, and
        # the vectors may take a third of L2, as little else streams by.
        in_l1 = 2 * l1_floats // (3 * tile.rows * shape.stride**2)
        pixels = max(1, min(4 * longest_sum // 3, in_l1))
        # A short second block would cost another pass over the whole result.
        all_pixels = shape.batch * shape.out_height * shape.out_width
        pixels = all_pixels if pixels < all_pixels <= 4 * pixels // 3 else pixels
        width = max(LEAST_PANELS * tile.channels, block_floats // pixels)
        return BlockedDesign(conv_pass, shape, tile, tile.rows, pixels, shape.in_channels, width)

    summed, held = _summed_and_held(conv_pass, shape)
    taps = shape.taps
    summed_taps = ceil_div(taps, shape.stride**2) if conv_pass is Pass.BACKWARD_DATA else taps
    deepest = max(1, min(l1_floats // 32, longest_sum // summed_taps) // LINE_FLOATS) * LINE_FLOATS
    depth = round_up(ceil_div(summed, ceil_div(summed, deepest)), LINE_FLOATS)
    width = max(LEAST_PANELS * tile.channels, block_floats // (min(depth, summed) * taps))
    pixels = max(384, 8 * l2_floats // (summed + held))
    pixels *= shape.stride**2 if conv_pass is Pass.BACKWARD_DATA else 1
    c, k = (width, depth) if conv_pass is Pass.BACKWARD_DATA else (depth, width)
    return BlockedDesign(conv_pass, shape, tile, depth, pixels, c, k)


def _summed_and_held(conv_pass: Pass, shape: ConvShape) -> tuple[int, int]:
    """The channels of the scalars, and those of which a tile holds some."""
    channels = shape.in_channels, shape.out_channels
    return channels[::-1] if conv_pass is Pass.BACKWARD_DATA else channels
