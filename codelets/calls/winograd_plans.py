"""The ways to divide a Winograd pass on NCHW arrays, with their costs."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from profile_codelet.codelets import host
from profile_codelet.codelets.calls.accuracy import CAREFUL_TILES
from profile_codelet.codelets.calls.direct_costs import fetching
from profile_codelet.codelets.calls.grids import Grid, Region, even_step, grids_of
from profile_codelet.codelets.calls.plans import (
    TaskPlan,
    merge_cycles,
    splits,
    visits,
)
from profile_codelet.codelets.direct.tiles import Tile
from profile_codelet.codelets.layouts import ceil_div, round_up
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.shapes import ConvShape
from profile_codelet.codelets.winograd.defaults import MOST_SUMMED_TILES
from profile_codelet.codelets.winograd.design import TAPS
from profile_codelet.codelets.winograd.extension import load_extension

BAND_CHANNELS = 32
# Every band reads all of a region's patches, so larger ones would come from ever further away.
REGION_TILES = (12, 16, 24, 32, 36, 48, 56, 64)
SUMMED_TILES = (*REGION_TILES, 96, MOST_SUMMED_TILES)
# Filters that would be larger once transformed are never held all at once, unless prepared.
MOST_FILTER_BYTES = 48 << 20
CALL_CYCLES, ITEM_CYCLES = 30_000, 3000
# For one vector at one point of a transform, and for one vector that is transposed.
IMAGE_POINT_CYCLES, FILTER_POINT_CYCLES, TRANSPOSE_CYCLES = 3.8, 2.5, 6.0
FILTER_FLOAT_CYCLES = 0.55  # Transposing it, with its way from or to the shared cache.


def winograd_plans(
    conv_pass: Pass, shape: ConvShape, isa: str, threads: int, prepared: bool = False
) -> Iterator[TaskPlan]:
    registers = Tile(*load_extension(isa).register_tile())
    for tile in CAREFUL_TILES:
        if conv_pass is Pass.BACKWARD_WEIGHTS:
            yield from _weights(shape, registers, tile, threads)
        else:
            backward = conv_pass is Pass.BACKWARD_DATA
            yield from _images(shape, backward, registers, tile, threads, prepared)


class _Filters(NamedTuple):
    """A way to transform them: `slab` channels at a time in each item, or all beforehand."""

    slab: int
    cycles_per_region: float
    cycles_once: float


def _images(
    shape: ConvShape, backward: bool, registers: Tile, tile: int, threads: int, prepared: bool
) -> Iterator[TaskPlan]:
    lanes, points = registers.lanes, (tile + TAPS - 1) ** 2
    source, _, target = (Pass.BACKWARD_DATA if backward else Pass.FORWARD).dims(shape)
    depth, breadth = round_up(source[1], lanes), round_up(target[1], registers.channels)
    filter_floats, l2_floats = points * depth * breadth, host.caches().l2_bytes // 4
    streaming = fetching(filter_floats) if filter_floats > l2_floats // 2 else 0
    transforming = depth * breadth // lanes * _filter_cycles(points, lanes)
    slab = min(max(l2_floats // 4 // (points * BAND_CHANNELS) // lanes, 1) * lanes, depth)
    ways = [_Filters(0, 0, 0) if prepared else _Filters(slab, transforming, 0)]
    if not prepared and 4 * filter_floats <= MOST_FILTER_BYTES:
        ways.append(_Filters(0, 0, transforming + streaming * (1 if threads == 1 else 3)))

    for grid, way in itertools.product(_grids(target, tile, REGION_TILES), ways):
        reading, rest = 0.0, way.cycles_once + grid.regions * way.cycles_per_region
        for region, count in grid.sizes():
            tiles = _tiles(region, tile)
            rows = max(round_up(tiles, registers.rows - registers.short_rows), registers.short_rows)
            products = filter_floats // lanes * rows / 2
            if points * tiles * (depth + BAND_CHANNELS) > l2_floats * (0.4 if way.slab else 0.7):
                products *= 1.1  # The patches outgrow L2.
            if way.slab:
                products *= 1 + 8 / way.slab  # The sums are stored after each slab.
            else:
                products = max(products, streaming) + streaming / 5
            reading += count * depth // lanes * _plane_cycles(region, tile, lanes, TAPS - 1)
            rest += count * (products + breadth // lanes * _plane_cycles(region, tile, lanes))
        for out_block in _blocks(target[1], BAND_CHANNELS, threads):
            blocks = ceil_div(target[1], out_block)
            items = grid.regions * blocks
            cycles = visits(grid.regions, blocks, threads) * reading + rest + items * ITEM_CYCLES
            work = items, cycles, CALL_CYCLES
            yield TaskPlan("images", shape, grid, way.slab, out_block, *work, 1, backward, tile)


def _weights(shape: ConvShape, registers: Tile, tile: int, threads: int) -> Iterator[TaskPlan]:
    lanes, points = registers.lanes, (tile + TAPS - 1) ** 2
    depth = round_up(shape.in_channels, lanes)
    breadth = round_up(shape.out_channels, registers.channels)
    filter_vectors, l2_floats = depth * breadth // lanes, host.caches().l2_bytes // 4
    for grid in _grids(shape.output_dims, tile, SUMMED_TILES):
        inputs = gradients = products = 0.0
        for region, count in grid.sizes():
            inputs += count * depth // lanes * _plane_cycles(region, tile, lanes, TAPS - 1)
            gradients += count * breadth // lanes * _plane_cycles(region, tile, lanes)
            summing = points * (_tiles(region, tile) / 2 + 1.5) + _filter_cycles(points, lanes)
            products += count * filter_vectors * summing
        if points * _tiles(grid.step, tile) * (lanes + BAND_CHANNELS) > l2_floats * 0.7:
            products *= 1.1  # A band's gradients outgrow L2.
        # The patches of all of an item's planes are kept for its later bands.
        most = max(4 * l2_floats // (points * _tiles(grid.step, tile)), lanes)
        for in_block, out_block, parts in itertools.product(
            _blocks(shape.in_channels, lanes, threads, most),
            _blocks(shape.out_channels, BAND_CHANNELS, threads),
            splits(threads),
        ):
            slabs, parts = ceil_div(shape.in_channels, in_block), min(parts, grid.regions)
            blocks = ceil_div(shape.out_channels, out_block)
            cycles = blocks * inputs + slabs * gradients + products
            cycles += slabs * blocks * grid.regions * ITEM_CYCLES
            work = parts * slabs * blocks, cycles, CALL_CYCLES + merge_cycles(shape, parts)
            yield TaskPlan("gradient", shape, grid, in_block, out_block, *work, parts, tile=tile)


def _grids(dims: tuple[int, int, int, int], tile: int, sizes: Sequence[int]) -> Iterator[Grid]:
    """In pixels, cut between tiles."""
    whole = Region(dims[0], *dims[2:])
    tiles = Region(whole.images, ceil_div(whole.rows, tile), ceil_div(whole.columns, tile))
    for _, step in grids_of(tiles, sizes):
        rows, columns = min(step.rows * tile, whole.rows), min(step.columns * tile, whole.columns)
        yield Grid(whole, Region(step.images, rows, columns))


def _blocks(channels: int, multiple: int, threads: int, most: int = 1 << 62) -> list[int]:
    units = ceil_div(channels, multiple)
    wanted = (min(ceil_div(units, parts), most // multiple) for parts in splits(threads))
    return list(dict.fromkeys(even_step(units, size) * multiple for size in wanted))


def _tiles(region: Region, tile: int) -> int:
    return region.images * ceil_div(region.rows, tile) * ceil_div(region.columns, tile)


def _filter_cycles(points: int, lanes: int) -> float:
    return points * FILTER_POINT_CYCLES + TAPS * TAPS * lanes * FILTER_FLOAT_CYCLES


def _plane_cycles(region: Region, tile: int, lanes: int, border: int = 0) -> float:
    """Of transposing and transforming LANES channels of a region."""
    vectors = region.images * (region.rows + border) * round_up(region.columns + border, lanes)
    points = _tiles(region, tile) * (tile + TAPS - 1) ** 2
    return (
        vectors * TRANSPOSE_CYCLES
        + points * IMAGE_POINT_CYCLES
        + lanes * fetching(region.pixels) / 2
    )
