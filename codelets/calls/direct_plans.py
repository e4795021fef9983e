"""The ways to divide a direct pass on NCHW arrays, with their costs. native/nchw/ runs them."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence

from profile_codelet.codelets import host
from profile_codelet.codelets.calls import direct_costs as costs
from profile_codelet.codelets.calls.grids import Grid, Region, even_step, grids_of
from profile_codelet.codelets.calls.plans import TaskPlan, merge_cycles, splits, visits
from profile_codelet.codelets.direct.tiles import Tile, tiles_of
from profile_codelet.codelets.layouts import ceil_div, round_up
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.shapes import ConvShape

REGION_PIXELS = (64, 128, 200, 256, 400, 512, 800, 1024, 2048)
# Longer sums in one lane would gain little, and round worse.
SUMMED_PIXELS = tuple(pixels for pixels in REGION_PIXELS if pixels <= 512)
DOT_PIXELS = (512, 1024, 2048, 4096, 8192)
MOST_FEW_PIXELS = 32
# Rows of an operand that are read side by side where they lie; the prefetchers follow no more.
STREAMS = 16
# The share of L2 for the product's vectors, and for each other array that an item keeps.
VECTORS_IN_L2, OTHERS_IN_L2 = 0.4, 0.25

Plans = Iterator[TaskPlan]


def direct_plans(conv_pass: Pass, shape: ConvShape, isa: str, threads: int) -> Plans:
    if _is_pointwise(shape):  # No pixel has a neighbour that matters, so an image is one long row.
        shape = dataclasses.replace(shape, height=1, width=shape.height * shape.width)
    tile = tiles_of(isa)[0]
    if conv_pass is Pass.BACKWARD_WEIGHTS:
        yield from _weights(shape, tile, threads)
        yield from _weights_as_dots(shape, tile, threads)
        return
    forward = conv_pass is Pass.FORWARD
    yield from (_forward if forward else _backward)(shape, tile, threads)
    if _outputs(shape).pixels <= MOST_FEW_PIXELS:
        yield from (_forward_few if forward else _backward_few)(shape, tile, threads)


def _forward(shape: ConvShape, tile: Tile, threads: int) -> Plans:
    channels, taps = shape.in_channels, shape.taps
    for grid in _grids(shape, tile, _outputs(shape), REGION_PIXELS):
        copies, copy = costs.staged_copies(shape, grid, grid.step)
        fitting = _l2_floats(VECTORS_IN_L2) // (copies * copy.pixels)
        most = shape.out_channels if grid.has_runs else _l2_floats(OTHERS_IN_L2) // grid.step.pixels
        may_stay = _is_pointwise(shape) and grid.has_runs and shape.out_channels <= 2 * tile.rows
        for stays in sorted({False, may_stay}):
            in_block = even_step(channels, min(fitting, STREAMS) if stays else fitting)
            slabs = ceil_div(channels, in_block)
            staging = row = 0.0
            for region, count in grid.sizes():
                reading = costs.staging(shape, tile, grid, region)
                staging += count * channels * reading * (0.5 if stays else 1)
                row += count * costs.product_row(tile, region.pixels, channels * taps, slabs)
                row += count * _writing(tile, region, grid.has_runs)
            for out_block in _blocks(shape.out_channels, most, tile.rows, threads):
                blocks = ceil_div(shape.out_channels, out_block)
                cycles = staging * (blocks if slabs > 1 else visits(grid.regions, blocks, threads))
                cycles += grid.regions * blocks * (costs.ITEM_CYCLES + channels * taps)
                cycles += costs.rows_worth(tile, shape.out_channels) * row
                work = grid.regions * blocks, cycles
                yield TaskPlan("forward", shape, grid, in_block, out_block, *work, variant=stays)


def _backward(shape: ConvShape, tile: Tile, threads: int) -> Plans:
    stride, down = shape.stride, shape.filter_height
    cells = Region(shape.batch, ceil_div(shape.height, stride), ceil_div(shape.width, stride))
    grids = _grids(shape, tile, cells, REGION_PIXELS)
    for grid, apart in itertools.product(grids, sorted({False, down > stride})):
        pixels = _backward_regions(shape, grid.step, apart)[0].pixels
        most_terms = _most_terms(tile) // (1 if apart else ceil_div(down, stride))
        # Short sums leave room for many input channels. But a whole one is staged only once.
        depths = {min(_l2_floats(OTHERS_IN_L2) // pixels, most_terms // 4)}
        if shape.out_channels <= min(_l2_floats(VECTORS_IN_L2) // pixels, most_terms):
            depths.add(shape.out_channels)
        for out_block in {even_step(shape.out_channels, depth) for depth in depths}:
            yield from _backward_blocks(shape, tile, grid, apart, out_block, threads)


def _backward_blocks(
    shape: ConvShape, tile: Tile, grid: Grid, apart: bool, out_block: int, threads: int
) -> Plans:
    stride, down, across = shape.stride, shape.filter_height, shape.filter_width
    in_place = grid.has_runs and (across, stride, shape.pad, apart) == (1, 1, 0, False)
    layers = down if apart else min(stride, down)
    slabs = ceil_div(shape.out_channels, out_block)
    most = _l2_floats(OTHERS_IN_L2 if slabs > 1 else OTHERS_IN_L2 / 2) // (out_block * shape.taps)
    if not in_place:
        sums = layers * across * _backward_regions(shape, grid.step, apart)[1].pixels
        most = min(most, _l2_floats(VECTORS_IN_L2 if slabs > 1 else OTHERS_IN_L2 / 2) // sums)

    staging = products = channel = 0.0
    for region, count in grid.sizes():
        window, columns = _backward_regions(shape, region, apart)
        is_run = grid.has_runs and window.columns == shape.out_width
        reading = costs.copying(tile, Region(1, 1, window.pixels) if is_run else window)
        reading += window.images * costs.fetching(window.rows * window.columns)
        staging += count * shape.out_channels * reading
        row = costs.product_row(
            tile, columns.pixels, shape.out_channels * down, slabs * layers, apart or down == 1
        )
        written = Region(region.images, region.rows * stride, region.columns * stride)
        adding = 0 if in_place else layers * across * costs.copying(tile, columns) / 3
        filters = costs.fetching(shape.out_channels * shape.taps)
        # Taps down that share a sum read the gradient off its alignment.
        products += count * across * row * (1 if layers == down else 1.08)
        channel += count * (filters + adding + _writing(tile, written, in_place))
    rows = shape.taps if apart else across
    multiple = tile.rows // math.gcd(tile.rows, rows)
    for in_block in _blocks(shape.in_channels, most, multiple, threads):
        waste = costs.rows_worth(tile, in_block * rows) / (in_block * rows)
        blocks = ceil_div(shape.in_channels, in_block)
        starting = grid.regions * (costs.ITEM_CYCLES + shape.out_channels * costs.RUN_CYCLES * 1.5)
        cycles = staging * (blocks if slabs > 1 else visits(grid.regions, blocks, threads))
        cycles += blocks * starting + shape.in_channels * (channel + waste * products)
        work = grid.regions * blocks, cycles
        yield TaskPlan("backward", shape, grid, in_block, out_block, *work, variant=apart)


def _backward_regions(shape: ConvShape, cells: Region, apart: bool) -> tuple[Region, Region]:
    """The outputs that some cells take from, and the columns of their products."""
    spare = bool(shape.pad % shape.stride)
    rows = cells.rows + (shape.filter_height - 1) // shape.stride + spare
    columns = min(cells.columns + (shape.filter_width - 1) // shape.stride + spare, shape.out_width)
    window = Region(cells.images, min(rows, shape.out_height) if apart else rows, columns)
    return window, window if apart else window._replace(rows=cells.rows)


def _weights(shape: ConvShape, tile: Tile, threads: int) -> Plans:
    for grid in _grids(shape, tile, _outputs(shape), SUMMED_PIXELS):
        staging = gradient = 0.0
        for region, count in grid.sizes():
            vectors = shape.taps * ceil_div(region.pixels, tile.lanes)
            staging += count * costs.staging(shape, tile, grid, region)
            staging += count * vectors * costs.TRANSPOSE_CYCLES_PER_VECTOR
            runs = region.images * (1 if region.columns == shape.out_width else region.rows)
            gradient += count * runs * costs.RUN_CYCLES
        most = _l2_floats(VECTORS_IN_L2) // (shape.taps * grid.step.pixels)
        for in_block in _blocks(shape.in_channels, most, tile.lanes, threads):
            slabs = ceil_div(shape.in_channels, in_block)
            columns = shape.in_channels * shape.taps // slabs
            row = costs.product_row(tile, columns, grid.whole.pixels, grid.regions, grid.has_runs)
            row += gradient + grid.regions * costs.fetching(columns) / 2
            rest = slabs * costs.rows_worth(tile, shape.out_channels) * row
            yield from _shared_out("weights", shape, tile, grid, in_block, staging, rest, threads)


def _weights_as_dots(shape: ConvShape, tile: Tile, threads: int) -> Plans:
    whole = _outputs(shape)
    sizes = [min(size, whole.rows * whole.columns) for size in DOT_PIXELS]
    for grid in grids_of(whole, sizes, 1, tile.lanes):
        copies, copy = costs.staged_copies(shape, grid, grid.step)
        staging = grid.regions * costs.staging(shape, tile, grid, grid.step)
        most = _l2_floats(VECTORS_IN_L2) // (copies * copy.pixels)
        for in_block in _blocks(shape.in_channels, most, 1, threads):
            slabs, rest = ceil_div(shape.in_channels, in_block), 0.0
            for region, count in grid.sizes():
                columns = shape.in_channels * shape.taps
                summing = costs.dots(tile, shape.out_channels, columns, region.pixels)
                if region.pixels > _most_terms(tile):  # The rows outgrow L1.
                    summing *= 1.3
                rest += count * (
                    summing + slabs * shape.out_channels * costs.fetching(region.pixels) / 2
                )
            own = staging / 2 if _is_pointwise(shape) else staging
            yield from _shared_out("weights_dots", shape, tile, grid, in_block, own, rest, threads)


def _shared_out(
    task: str,
    shape: ConvShape,
    tile: Tile,
    grid: Grid,
    in_block: int,
    staging: float,
    rest: float,
    threads: int,
) -> Plans:
    """Of the weights pass. `staging` is for one input channel, `rest` for all the arithmetic."""
    slabs = ceil_div(shape.in_channels, in_block)
    staging *= shape.in_channels
    for out_block in _blocks(shape.out_channels, shape.out_channels, tile.rows, threads):
        blocks = ceil_div(shape.out_channels, out_block)
        for parts in {min(parts, grid.regions) for parts in splits(threads)}:
            is_kept = task == "weights" and parts == grid.regions
            cycles = (
                staging * (visits(parts * slabs, blocks, threads) if is_kept else blocks) + rest
            )
            cycles += blocks * slabs * grid.regions * costs.ITEM_CYCLES
            work = parts * slabs * blocks, cycles, merge_cycles(shape, parts)
            yield TaskPlan(task, shape, grid, in_block, out_block, *work, parts=parts)


def _forward_few(shape: ConvShape, tile: Tile, threads: int) -> Plans:
    whole, length = _outputs(shape), shape.in_channels * shape.taps
    in_block = even_step(shape.in_channels, _l2_floats(OTHERS_IN_L2) // (whole.pixels * shape.taps))
    summing = costs.dots(tile, shape.out_channels, whole.pixels, length)
    summing += costs.fetching(shape.out_channels * length) / 2
    for out_block in _blocks(shape.out_channels, shape.out_channels, 4, threads):
        blocks = ceil_div(shape.out_channels, out_block)
        cycles = blocks * (costs.ITEM_CYCLES + whole.pixels * length * costs.FLOAT_CYCLES) + summing
        yield TaskPlan(
            "forward_few", shape, Grid(whole, whole), in_block, out_block, blocks, cycles
        )


def _backward_few(shape: ConvShape, tile: Tile, threads: int) -> Plans:
    whole, length = _outputs(shape), shape.in_channels * shape.taps
    out_block = even_step(shape.out_channels, STREAMS)
    slabs = ceil_div(shape.out_channels, out_block)
    cycles = whole.pixels * costs.product_row(tile, length, shape.out_channels, slabs, False)
    cycles += costs.fetching(shape.out_channels * length) / 2
    cycles += whole.pixels * length * costs.FLOAT_CYCLES
    most = _l2_floats(OTHERS_IN_L2) // ((whole.pixels + out_block) * shape.taps)
    for in_block in _blocks(shape.in_channels, most, tile.lanes, threads):
        blocks = ceil_div(shape.in_channels, in_block)
        work = blocks, cycles + blocks * (costs.ITEM_CYCLES + shape.out_channels * costs.RUN_CYCLES)
        yield TaskPlan("backward_few", shape, Grid(whole, whole), in_block, out_block, *work)


def _is_pointwise(shape: ConvShape) -> bool:
    return (shape.taps, shape.stride, shape.pad) == (1, 1, 0)


def _outputs(shape: ConvShape) -> Region:
    return Region(shape.batch, shape.out_height, shape.out_width)


def _grids(shape: ConvShape, tile: Tile, whole: Region, sizes: Sequence[int]) -> list[Grid]:
    """Single rows can be written in place, but taller regions share more of their input."""
    heights = sorted({1, 4 * ((shape.filter_height - 1) // shape.stride) or 1})
    grids = (grid for rows in heights for grid in grids_of(whole, sizes, rows, tile.channels))
    return list(dict.fromkeys(grids))


def _blocks(channels: int, most: int, multiple: int, threads: int) -> list[int]:
    """Sizes of about `most` or less, for as many threads to share."""
    multiple = multiple if most >= multiple else 1
    wanted = (round_up(ceil_div(channels, parts), multiple) for parts in splits(threads))
    return list(dict.fromkeys(even_step(channels, min(size, most), multiple) for size in wanted))


def _l2_floats(share: float) -> int:
    return int(share * host.caches().l2_bytes / 4)


def _most_terms(tile: Tile) -> int:
    """With which a tile's scalars fill half of L1."""
    return host.caches().l1_bytes // (8 * tile.rows)


def _writing(tile: Tile, region: Region, in_place: bool) -> float:
    """Of one channel. Only stores straight from the product overlap with its arithmetic."""
    if in_place:
        return costs.RUN_CYCLES
    return costs.copying(tile, region) + region.images * costs.fetching(
        region.rows * region.columns
    )
