"""The tables that steer the kernels, in C and in Numba alike. native/schedule.h names the columns.

A kernel works out no address or bound. Rows that sum the same terms share a register tile even
when they lie in different lines or images, so tiles stay full while all padding is skipped.
"""

import functools
from typing import NamedTuple

import numpy as np

from profile_codelet.codelets.direct.axes import Indices, Integers
from profile_codelet.codelets.direct.design import BlockedDesign
from profile_codelet.codelets.direct.shares import shares_of
from profile_codelet.codelets.direct.sums import Sums, sums_of
from profile_codelet.codelets.direct.tiles import Tile
from profile_codelet.codelets.layouts import LINE_FLOATS, ceil_div
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.pieces import split


class Schedule(NamedTuple):
    """A piece of the work. Only `blocks` differs from piece to piece."""

    blocks: Integers
    panels: Integers
    tiles: Integers
    spans: Indices
    runs: Integers
    scalar_step: int


@functools.lru_cache(maxsize=64)
def schedules_of(design: BlockedDesign, threads: int) -> list[list[Schedule]]:
    """The pieces of each thread's share."""
    sums = sums_of(design)
    tiles = _cut_into_tiles(design, sums)
    runs = _joined_runs(sums)
    spans = np.searchsorted(runs[:, 0], np.arange(len(sums.slab_starts) * sums.kinds + 1))
    shared = sums.panels, tiles, spans.astype(np.uint64), runs[:, 1:].copy(), sums.scalar_step
    return [
        [Schedule(_blocks(design, sums, *piece), *shared) for piece in share]
        for share in shares_of(design, sums, tiles, threads)
    ]


def _cut_into_tiles(design: BlockedDesign, sums: Sums) -> Integers:
    """Tiles in the order of their results. Spare rows repeat the last one."""
    rows, tile = sums.rows, design.tile
    rows = rows[np.lexsort((rows[:, 2], rows[:, 0]))]
    counts = np.unique(rows[:, 0], return_counts=True)[1]
    heights = np.concatenate([_tile_heights(count, tile) for count in counts.tolist()])
    starts = np.cumsum(heights) - heights
    order = np.argsort(rows[starts, 2], kind="stable")
    starts, heights = starts[order], heights[order]
    members = starts[:, None] + np.minimum(np.arange(tile.rows), heights[:, None] - 1)
    scalars, target = rows[members, 1], rows[members, 2]
    fields = np.stack([scalars, target, *_scalars_ahead(design, sums, scalars)], axis=-1)
    return np.column_stack([rows[starts, 0], heights, fields.reshape(len(starts), -1)])


def _scalars_ahead(design: BlockedDesign, sums: Sums, scalars: Integers) -> list[Integers]:
    """The two places that each row prefetches at its turn. Together they cover the next tile."""
    ahead = np.roll(scalars, -1, axis=0)
    ahead[-1] += sums.slab_starts[:2, 0].max()
    if design.conv_pass is Pass.BACKWARD_WEIGHTS:
        # Here the rows share their lines, and four steps span several.
        lines = np.arange(design.tile.rows + 1) % ceil_div(4 * sums.scalar_step, LINE_FLOATS)
        ahead = ahead[:, -1:] + lines * max(LINE_FLOATS, sums.scalar_step)
        return [ahead[:, :-1], ahead[:, 1:]]
    return [ahead, np.roll(ahead, design.tile.rows // 2, axis=1)]


def _tile_heights(count: int, tile: Tile) -> Integers:
    full, left = divmod(count, tile.rows)
    last = [left] if left else []
    if full and left and left + tile.rows <= 2 * tile.short_rows:
        full, last = full - 1, [tile.short_rows, left + tile.rows - tile.short_rows]
    return np.concatenate([np.full(full, tile.rows), np.array(last, np.int64)])


def _joined_runs(sums: Sums) -> Integers:
    """The runs by span, without empty ones; a run that continues another becomes part of it."""
    runs = sums.runs[sums.runs[:, 3] > 0]
    runs = runs[np.argsort(runs[:, 0], kind="stable")]
    ends = runs[:, :3] + runs[:, 3:] * [0, sums.scalar_step, sums.vector_step]
    is_start = np.ones(len(runs), bool)
    is_start[1:] = (runs[1:, :3] != ends[:-1]).any(axis=1)
    joined = runs[is_start]
    joined[:, 3] = np.add.reduceat(runs[:, 3], np.flatnonzero(is_start))
    return joined


def _blocks(design: BlockedDesign, sums: Sums, tiles: range, panels: range) -> Integers:
    """Some tiles are finished before the next begin, so that what they reuse stays in L3."""
    tiles_per_block = max(1, sums.rows_per_block // design.tile.rows)
    panels_per_block = max(1, design.block_vector_channels // design.tile.channels)
    blocks = [
        (some_tiles.start, some_tiles.stop, some_panels.start, some_panels.stop, slab * sums.kinds)
        for some_tiles in split(tiles, ceil_div(len(tiles), tiles_per_block))
        for slab in range(len(sums.slab_starts))
        for some_panels in split(panels, ceil_div(len(panels), panels_per_block))
    ]
    table = np.array(blocks, np.int64).reshape(-1, 5)
    first_vectors = sums.panels[table[:, 2], 0] + sums.slab_starts[table[:, 4] // sums.kinds, 1]
    return np.column_stack([table, np.roll(first_vectors, -1) - first_vectors])


def schedule_bytes(design: BlockedDesign) -> int:
    """An upper estimate of the memory that making the tables takes."""
    shape, source, image = design.shape, design.scalars, design.vector_image
    taps = shape.taps
    if design.conv_pass is Pass.BACKWARD_WEIGHTS:
        lines = shape.batch * shape.out_height
        rows, runs = shape.in_channels * taps, lines * taps
        slabs = ceil_div(lines, max(1, design.block_pixels // shape.out_width))
        row_blocks = ceil_div(shape.in_channels, design.block_c)
    else:
        kinds = min(image.dims[2], 2 * shape.filter_height) * min(
            image.dims[3], 2 * shape.filter_width
        )
        rows, runs = image.pixels, source.planes * kinds * shape.filter_height
        slabs = ceil_div(source.planes, max(1, design.block_scalar_channels // source.block))
        row_blocks = ceil_div(rows, max(design.block_pixels, design.tile.rows))
    panel_blocks = ceil_div(image.dims[1], max(design.block_vector_channels, design.tile.channels))
    return 160 * (rows + runs) + 300 * row_blocks * panel_blocks * slabs
