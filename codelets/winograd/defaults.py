"""The tile and the block sizes that suit a shape and this CPU's caches."""

import functools
from dataclasses import replace

from profile_codelet.codelets import host
from profile_codelet.codelets.layouts import ceil_div, round_up
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.shapes import ConvShape
from profile_codelet.codelets.winograd.costs import total_cycles
from profile_codelet.codelets.winograd.design import TILES, WinogradDesign

# Enough work for each filter to hide its way from memory; more would only crowd the caches.
MOST_BLOCK_TILES = 48
# Longer sums would gain little, and round worse.
MOST_SUMMED_TILES = 128
CHANNELS_PER_BLOCK_TILE = 5
WIDE_BAND_CHANNELS = 32


@functools.lru_cache(maxsize=256)
def default_design(
    conv_pass: Pass, shape: ConvShape, isa: str, tile: int | None = None
) -> WinogradDesign:
    """Large tiles need fewer products, but overhang small images and enlarge the filters."""
    candidates = (
        WinogradDesign(conv_pass, shape, isa, size, 1, 1) for size in ([tile] if tile else TILES)
    )
    blocked = _blocked_for_weights if conv_pass is Pass.BACKWARD_WEIGHTS else _blocked
    return min(map(blocked, candidates), key=total_cycles)


def _blocked_for_weights(design: WinogradDesign) -> WinogradDesign:
    """A band's gradients and one plane of patches fill L2, which makes the sums long."""
    band = min(WIDE_BAND_CHANNELS, design.breadth)
    tile_bytes = 4 * design.points * (band + design.registers.lanes)
    fitting = max(1, host.caches().l2_bytes // tile_bytes)
    blocks = ceil_div(design.tiles, min(fitting, MOST_SUMMED_TILES))
    return replace(design, block_tiles=ceil_div(design.tiles, blocks), band_channels=band)


def _blocked(design: WinogradDesign) -> WinogradDesign:
    """A block's patches fill half of L2 if they can.

    But every block reads all the filters, so with many channels it grows out of L2, and wider
    bands then make up for it by reading the patches less often.
    """
    rows = design.registers.rows
    fitting = host.caches().l2_bytes // 2 // (4 * design.points * design.depth)
    wanted = max(fitting, design.breadth // CHANNELS_PER_BLOCK_TILE, 2 * rows)
    blocks = ceil_div(design.tiles, min(wanted, MOST_BLOCK_TILES) // rows * rows)
    block_tiles = min(round_up(ceil_div(design.tiles, blocks), rows), design.tiles)
    band = design.registers.channels if block_tiles <= fitting else WIDE_BAND_CHANNELS
    return replace(design, block_tiles=block_tiles, band_channels=min(band, design.breadth))
