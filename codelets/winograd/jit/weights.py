"""The weights pass: native/weights.c."""

import dataclasses
import functools
from typing import Any

from profile_codelet.codelets.direct.jit.registers import (
    address,
    even_rows,
    keep_spills_on_stack,
    multiply_add,
    prefetch,
    store_rows,
    zeros_of,
)
from profile_codelet.codelets.direct.tiles import Tile
from profile_codelet.codelets.layouts import LINE_FLOATS, Array
from profile_codelet.codelets.protocol import Kernel
from profile_codelet.codelets.winograd.design import TAPS
from profile_codelet.codelets.winograd.extension import Fields, Layout, Share
from profile_codelet.codelets.winograd.jit.lines import ALL, from_points, stack_of, to_points
from profile_codelet.codelets.winograd.jit.matrices import matrices_of
from profile_codelet.codelets.winograd.jit.patches import (
    Address,
    kernel,
    next_place,
    patch_transform,
    place_of,
    stage,
)

Block = tuple[int, int]
"""Its first tile and its tiles."""


@functools.cache
def compile_kernel(form: Tile, tile: int) -> Kernel:
    transform_plane, transform_gradient = _plane_stage(form, tile), _gradient_stage(form, tile)
    multiply, transform_weights = _product_stage(form), _weights_stage(form, tile)
    plane_weights = TAPS * TAPS * form.lanes * form.channels

    def winograd_weights(
        conv: Fields,
        layout: Layout,
        share: Share,
        source: Array,
        gradient: Array,
        target: Array,
        scratch: Array,
    ) -> None:
        tiles = conv.batch * layout.tiles_down * layout.tiles_across
        plane_floats = layout.points * layout.plane_point_step
        panel_floats = layout.points * layout.gradient_point_step
        gradients = address(scratch, layout.in_planes * plane_floats)
        sums = address(gradients, layout.band_panels * panel_floats)
        plane_step = plane_floats if share.end_band - share.first_band > 1 else 0
        for first in range(0, tiles, conv.block_tiles):
            block = first, min(conv.block_tiles, tiles - first)
            for band in range(share.first_band, share.end_band):
                first_panel = band * layout.band_panels
                panels = min(layout.band_panels, layout.panels - first_panel)
                for panel in range(panels):
                    points, pixels = address(gradients, panel * panel_floats), address(gradient, 0)
                    transform_gradient(conv, layout, block, first_panel + panel, pixels, points)
                for plane in range(share.first, share.end):
                    patches = address(scratch, plane * plane_step)
                    if band == share.first_band:
                        pixels = address(source, plane * conv.source_plane_step)
                        transform_plane(conv, layout, block, pixels, patches)
                    for panel in range(panels):
                        points = address(gradients, panel * panel_floats)
                        multiply(layout, block[1], patches, points, sums)
                        at = ((first_panel + panel) * layout.in_planes + plane) * plane_weights
                        transform_weights(
                            sums, layout.sum_tile_step, address(target, at), first > 0
                        )

    compiled: Kernel = kernel(winograd_weights)
    return compiled


def _plane_stage(form: Tile, tile: int) -> Any:
    transform_patch, lanes = patch_transform(form.lanes, tile), form.lanes

    def winograd_transform_plane(
        conv: Fields, layout: Layout, block: Block, plane: Address, patches: Address
    ) -> None:
        keep_spills_on_stack()
        place = place_of(layout, block[0], tile)
        for row in range(block[1]):
            points = address(patches, row * lanes)
            transform_patch(conv, plane, place, 2 * tile * lanes, points, layout.plane_point_step)
            place = next_place(place, layout, tile)

    return stage(winograd_transform_plane)


def _gradient_stage(form: Tile, tile: int) -> Any:
    matrices, patch = matrices_of(tile), tile + 2
    lanes, columns, panel_floats = form.lanes, form.columns, form.channels
    transform = to_points(matrices.tile, matrices.pairs, lanes)
    stack, line = stack_of(tile * patch * lanes), tile * lanes

    def winograd_transform_gradient(
        conv: Fields, layout: Layout, block: Block, panel: int, gradient: Address, points: Address
    ) -> None:
        keep_spills_on_stack()
        height, width, point_step = layout.out_height, layout.out_width, layout.gradient_point_step
        half_done = stack()
        for plane in range(panel * columns, min((panel + 1) * columns, layout.out_planes)):
            place = place_of(layout, block[0], tile)
            for index in range(block[1]):
                image, top, left = place
                corner = plane * conv.target_plane_step
                corner += ((image * height + top) * width + left) * lanes
                inside = (1 << min(tile, width - left)) - 1
                for row in range(tile):
                    pixels = address(gradient, corner + row * width * lanes)
                    target = address(half_done, row * lanes)
                    if left + tile <= width and top + row < height:
                        transform(pixels, lanes, ALL, target, line, ALL, False)
                    else:
                        mask = inside if top + row < height else 0
                        transform(pixels, lanes, mask, target, line, ALL, False)
                    for step in range(0, line, LINE_FLOATS):
                        prefetch(address(pixels, 2 * line + step))
                own = index * panel_floats + plane % columns * lanes
                for column in range(patch):
                    source = address(half_done, column * line)
                    target = address(points, own + column * patch * point_step)
                    transform(source, lanes, ALL, target, point_step, ALL, False)
                place = next_place(place, layout, tile)

    return stage(winograd_transform_gradient)


@functools.cache
def _product_stage(form: Tile) -> Any:
    lanes, panel_floats, height = form.lanes, form.channels, 8 if form.lanes == 16 else 4
    zeros = zeros_of(dataclasses.replace(form, rows=height))

    def winograd_multiply_tiles(
        layout: Layout, tiles: int, patches: Address, gradients: Address, target: Address
    ) -> None:
        keep_spills_on_stack()
        for point in range(layout.points):
            pixels = address(patches, point * layout.plane_point_step)
            for first in range(0, lanes, height):
                sums, factors = zeros(), address(gradients, point * layout.gradient_point_step)
                rows = even_rows(sums, address(pixels, first), 1)
                for at in range(0, tiles * lanes, lanes):
                    prefetch(address(pixels, layout.plane_point_step + at))
                    sums, factors = multiply_add(sums, rows, at, factors)
                results = address(target, point * panel_floats + first * layout.sum_tile_step)
                store_rows(sums, even_rows(sums, results, layout.sum_tile_step))

    return stage(winograd_multiply_tiles)


def _weights_stage(form: Tile, tile: int) -> Any:
    matrices, patch, lanes, panel = matrices_of(tile), tile + 2, form.lanes, form.channels
    transform = from_points(matrices.taps, matrices.pairs, lanes)
    stack, line, tap_step = stack_of(TAPS * patch * lanes), patch * lanes, lanes * panel

    def winograd_transform_weights(
        sums: Address, lane_step: int, filters: Address, add: bool
    ) -> None:
        keep_spills_on_stack()
        half_done = stack()
        for lane in range(lanes):
            for offset in range(0, panel, lanes):
                for column in range(patch):
                    source = address(sums, lane * lane_step + offset + column * patch * panel)
                    transform(
                        source, panel, ALL, address(half_done, column * lanes), line, ALL, False
                    )
                for row in range(TAPS):
                    taps = address(filters, lane * panel + offset + row * TAPS * tap_step)
                    for column in range(TAPS):
                        prefetch(address(taps, (TAPS * TAPS + column) * tap_step))
                    source = address(half_done, row * line)
                    if add:  # A constant folds away.
                        transform(source, lanes, ALL, taps, tap_step, ALL, True)
                    else:
                        transform(source, lanes, ALL, taps, tap_step, ALL, False)

    return stage(winograd_transform_weights)
