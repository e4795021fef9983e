"""The forward and backward-data passes: native/winograd.c, input.c, multiply.c and output.c."""

import dataclasses
import functools
from typing import Any

from profile_codelet.codelets.direct.jit.registers import (
    add_rows,
    address,
    even_rows,
    inlined,
    keep_spills_on_stack,
    multiply_add,
    prefetch,
    store_rows,
    zeros_of,
)
from profile_codelet.codelets.direct.tiles import Tile
from profile_codelet.codelets.layouts import LINE_FLOATS, Array
from profile_codelet.codelets.protocol import Kernel
from profile_codelet.codelets.winograd.extension import Fields, Layout, Share
from profile_codelet.codelets.winograd.jit.lines import ALL, from_points, stack_of
from profile_codelet.codelets.winograd.jit.matrices import matrices_of
from profile_codelet.codelets.winograd.jit.patches import (
    Address,
    kernel,
    next_place,
    patch_transform,
    place_of,
    stage,
)

SLAB_CHANNELS = 128

Block = tuple[int, int, int]
"""Its first tile, its tiles, and how many of them go in full groups."""


@functools.cache
def compile_kernel(form: Tile, tile: int) -> Kernel:
    transform_input, transform_output = _input_stage(form, tile), _output_stage(form, tile)
    multiply = _product_stage(form)
    rows, spare_rows, panel = form.rows, form.rows - form.short_rows, form.channels

    def winograd_conv(
        conv: Fields,
        layout: Layout,
        share: Share,
        source: Array,
        filters: Array,
        target: Array,
        scratch: Array,
    ) -> None:
        patches = address(scratch, 0)
        sums = address(scratch, layout.points * layout.patch_point_step)
        panel_lines = layout.depth * panel // LINE_FLOATS
        band_floats = layout.points * (layout.band_panels * panel_lines | 1) * LINE_FLOATS
        for first in range(share.first, share.end, conv.block_tiles):
            tiles = min(conv.block_tiles, share.end - first)
            groups = (tiles + rows - 1) // rows
            block = (
                first,
                tiles,
                (groups - min(groups, (groups * rows - tiles) // spare_rows)) * rows,
            )
            transform_input(conv, layout, block, address(source, 0), patches)
            for band in range(share.first_band, share.end_band):
                first_panel = band * layout.band_panels
                panels = min(layout.band_panels, layout.panels - first_panel)
                own, point_step = band * band_floats, (panels * panel_lines | 1) * LINE_FLOATS
                multiply(layout, block, panels, patches, address(filters, own), point_step, sums)
                transform_output(conv, layout, block, first_panel, panels, sums, address(target, 0))

    compiled: Kernel = kernel(winograd_conv)
    return compiled


def _input_stage(form: Tile, tile: int) -> Any:
    transform_patch = patch_transform(form.lanes, tile)
    full_rows, short_rows, lanes = form.rows, form.short_rows, form.lanes

    def winograd_transform_input(
        conv: Fields, layout: Layout, block: Block, source: Address, patches: Address
    ) -> None:
        keep_spills_on_stack()
        first_tile, tiles, in_full_groups = block
        plane_step, point_step = conv.source_plane_step, layout.patch_point_step
        first, place = 0, place_of(layout, first_tile, tile)
        while first < tiles:
            rows, first_place = full_rows if first < in_full_groups else short_rows, place
            for plane in range(layout.in_planes):
                pixels, place = address(source, plane * plane_step), first_place
                for row in range(min(rows, tiles - first)):
                    points = address(patches, first * layout.depth + (plane * rows + row) * lanes)
                    transform_patch(conv, pixels, place, plane_step, points, point_step)
                    place = next_place(place, layout, tile)
            first += rows

    return stage(winograd_transform_input)


@functools.cache
def _product_stage(form: Tile) -> Any:
    rows, short_rows, panel_floats = form.rows, form.short_rows, form.channels
    full_group = _group_function(form)
    short_group = _group_function(dataclasses.replace(form, rows=short_rows))

    def winograd_multiply(
        layout: Layout,
        block: Block,
        panels: int,
        patches: Address,
        filters: Address,
        point_step: int,
        sums: Address,
    ) -> None:
        keep_spills_on_stack()
        _, tiles, in_full_groups = block
        depth, tile_step, groups = layout.depth, layout.sum_tile_step, (tiles + rows - 1) // rows
        ahead_step = (panel_floats + groups - 1) // groups
        for point in range(layout.points):
            pixels = address(patches, point * layout.patch_point_step)
            for panel in range(panels):
                target = address(sums, panel * layout.sum_panel_step + point * panel_floats)
                for slab in range(0, depth, SLAB_CHANNELS):
                    channels, first = min(SLAB_CHANNELS, depth - slab), 0
                    own = point * point_step + (panel * depth + slab) * panel_floats
                    ahead = address(filters, own + channels * panel_floats)
                    while first < tiles:
                        operands = address(filters, own), channels, ahead, ahead_step
                        results = address(target, first * tile_step), tile_step, slab > 0
                        group = address(pixels, first * depth)
                        if first < in_full_groups:
                            full_group(address(group, slab * rows), operands, results)
                            first += rows
                        else:
                            short_group(address(group, slab * short_rows), operands, results)
                            first += short_rows
                        ahead = address(ahead, channels * ahead_step)

    return stage(winograd_multiply)


def _group_function(form: Tile) -> Any:
    zeros, height, lanes = zeros_of(form), form.rows, form.lanes
    lanes_per_prefetch = 2 if height * form.columns == 12 else 1

    def multiply_group(
        patches: Address,
        operands: tuple[Address, int, Address, int],
        results: tuple[Address, int, bool],
    ) -> None:
        filters, channels, ahead, ahead_step = operands
        sums = zeros()
        for first in range(0, channels, lanes):
            rows = even_rows(sums, address(patches, first * height), lanes)
            for lane in range(0, lanes, lanes_per_prefetch):
                for more in range(lanes_per_prefetch):
                    sums, filters = multiply_add(sums, rows, lane + more, filters)
                prefetch(ahead)
                ahead = address(ahead, lanes_per_prefetch * ahead_step)
        target, tile_step, add = results
        rows = even_rows(sums, target, tile_step)
        store_rows(add_rows(sums, rows) if add else sums, rows)

    return inlined(multiply_group)


def _output_stage(form: Tile, tile: int) -> Any:
    matrices, patch = matrices_of(tile), tile + 2
    lanes, columns, panel = form.lanes, form.columns, form.channels
    transform = from_points(matrices.tile, matrices.pairs, lanes)
    stack, line = stack_of(tile * patch * lanes), patch * lanes

    def winograd_transform_output(
        conv: Fields,
        layout: Layout,
        block: Block,
        first_panel: int,
        panels: int,
        sums: Address,
        target: Address,
    ) -> None:
        keep_spills_on_stack()
        height, width, plane_step = layout.out_height, layout.out_width, conv.target_plane_step
        first_plane, first_place = first_panel * columns, place_of(layout, block[0], tile)
        half_done = stack()
        for plane in range(min(panels * columns, layout.out_planes - first_plane)):
            points = plane // columns * layout.sum_panel_step + plane % columns * lanes
            place = first_place
            for _ in range(block[1]):
                for column in range(patch):
                    source = address(sums, points + column * patch * panel)
                    transform(
                        source, panel, ALL, address(half_done, column * lanes), line, ALL, False
                    )
                image, top, left = place
                corner = (first_plane + plane) * plane_step
                corner += ((image * height + top) * width + left) * lanes
                for row in range(min(tile, height - top)):
                    pixels = address(target, corner + row * width * lanes)
                    for step in range(0, tile * lanes, LINE_FLOATS):
                        prefetch(address(pixels, plane_step + step))
                    source = address(half_done, row * line)
                    transform(source, lanes, ALL, pixels, lanes, width - left, False)
                place = next_place(place, layout, tile)
                points += layout.sum_tile_step

    return stage(winograd_transform_output)
