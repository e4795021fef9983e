"""Rough cycle counts for the steps of native/nchw/, good enough to choose between plans."""

from profile_codelet.codelets.calls.grids import Grid, Region
from profile_codelet.codelets.calls.plans import SHARED_CACHE_FLOATS_PER_CYCLE
from profile_codelet.codelets.direct.tiles import Tile
from profile_codelet.codelets.layouts import ceil_div
from profile_codelet.codelets.shapes import ConvShape

ITEM_CYCLES = 1500
# For starting on a run of memory, a line of a copy, and for moving a vector or a float.
RUN_CYCLES, LINE_CYCLES, VECTOR_CYCLES, FLOAT_CYCLES = 40, 5, 2, 1.5
TRANSPOSE_CYCLES_PER_VECTOR = 4
LANE_SUM_CYCLES = 6
MOST_SHUFFLED_STRIDE = 4
TAIL_TERMS_PER_COLUMN = 48


def fetching(floats: float) -> float:
    """Of one run from beyond L2."""
    return RUN_CYCLES + floats / SHARED_CACHE_FLOATS_PER_CYCLE


def copying(tile: Tile, region: Region, vector_cycles: float = VECTOR_CYCLES) -> float:
    vectors = ceil_div(region.columns, tile.lanes)
    return region.images * region.rows * (LINE_CYCLES + vectors * vector_cycles)


def staged_copies(shape: ConvShape, grid: Grid, region: Region) -> tuple[int, Region]:
    """How many copies of a channel staging.h makes, and the size of each."""
    rows = min(shape.filter_height, shape.stride) * (region.rows - 1) + shape.filter_height
    if (grid.step.images, grid.step.rows, shape.stride) == (1, 1, 1):
        return 1, Region(1, rows, region.columns + shape.filter_width - 1)
    return shape.filter_width, region._replace(rows=rows)


def staging(shape: ConvShape, tile: Tile, grid: Grid, region: Region) -> float:
    """Of one channel."""
    copies, copy = staged_copies(shape, grid, region)
    runs = copy.images * (1 if region.columns == grid.whole.columns else copy.rows)
    cycles = runs * fetching(copy.pixels * shape.stride / runs)
    if region[1:] == grid.whole[1:]:  # The run goes on into the next channel.
        cycles -= runs * RUN_CYCLES
    if shape.stride > MOST_SHUFFLED_STRIDE:
        transposing = ceil_div(copies, tile.lanes) * tile.lanes * TRANSPOSE_CYCLES_PER_VECTOR
        return cycles + copying(tile, copy, transposing)
    if (shape.filter_width, shape.stride, shape.pad) == (1, 1, 0) and grid.has_runs:
        copy = Region(1, 1, copy.pixels)
    return cycles + copies * (LINE_CYCLES + copying(tile, copy, VECTOR_CYCLES * shape.stride))


def product_row(tile: Tile, columns: int, terms: int, stores: int, trims: bool = True) -> float:
    """Fetching its scalars costs a little more. If it `trims`, a short tail is computed apart."""
    vectors: float = ceil_div(columns, tile.lanes)
    tail = columns % tile.lanes
    is_long = vectors > 2 and terms >= stores * tail * TAIL_TERMS_PER_COLUMN
    if trims and is_long and 0 < tail <= (4 if tile.lanes > 4 else 1):
        vectors -= 0.8 - 0.094 * tail
    return (max(vectors, 2) + 0.4) * terms / 2 + stores * (vectors * VECTOR_CYCLES + LINE_CYCLES)


def rows_worth(tile: Tile, rows: int) -> float:
    """The last strip loads as many vectors as a full one, and has less work to hide that."""
    left = rows % tile.rows
    return rows - left + (max(left + 1, 3) if left else 0)


def dots(tile: Tile, rows: int, columns: int, length: int) -> float:
    """Unaligned loads hold these back."""
    tile_rows = 4 if tile.columns == 4 else 3
    summed = 2 if rows == 1 else ceil_div(rows, tile_rows) * tile_rows
    return summed * columns * (ceil_div(length, tile.lanes) * 0.65 + LANE_SUM_CYCLES)
