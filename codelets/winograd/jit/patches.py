"""What both Numba kernels share: the walk over tiles, and the transform of a patch."""

import functools
from typing import Any

from numba import njit, types

from profile_codelet.codelets.direct.jit.registers import address, inlined, prefetch
from profile_codelet.codelets.layouts import LINE_FLOATS
from profile_codelet.codelets.winograd.extension import Fields, Layout, Share
from profile_codelet.codelets.winograd.jit.lines import ALL, stack_of, to_points
from profile_codelet.codelets.winograd.jit.matrices import matrices_of

Address = Any
Place = tuple[int, int, int]
"""A tile's image, top and left."""

_RECORDS = [types.NamedUniTuple(types.int64, len(it._fields), it) for it in (Fields, Layout, Share)]
kernel = njit(
    types.void(*_RECORDS, *[types.float32[::1]] * 4), nogil=True, error_model="numpy", _nrt=False
)
stage = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy", _nrt=False)


def _place_of(layout: Layout, index: int, tile: int) -> Place:
    row, column = divmod(index, layout.tiles_across)
    return row // layout.tiles_down, row % layout.tiles_down * tile, column * tile


def _next_place(place: Place, layout: Layout, tile: int) -> Place:
    image, top, left = place
    if left + tile < layout.out_width:
        return image, top, left + tile
    return (image, top + tile, 0) if top + tile < layout.out_height else (image + 1, 0, 0)


def _inside_mask(first: int, size: int, patch: int) -> int:
    before, within = min(max(-first, 0), patch), min(max(size - first, 0), patch)
    return (1 << within) - 1 >> before << before


place_of, next_place, inside_mask = stage(_place_of), inlined(_next_place), inlined(_inside_mask)


@functools.cache
def patch_transform(lanes: int, tile: int) -> Any:
    matrices, patch = matrices_of(tile), tile + 2
    transform = to_points(matrices.patch, matrices.pairs, lanes)
    stack, line = stack_of(patch * patch * lanes), patch * lanes

    def transform_patch(
        conv: Fields, plane: Address, place: Place, ahead: int, points: Address, point_step: int
    ) -> None:
        image, top, left = place[0], place[1] - conv.pad, place[2] - conv.pad
        corner = ((image * conv.height + top) * conv.width + left) * lanes
        rows, columns = inside_mask(top, conv.height, patch), inside_mask(left, conv.width, patch)
        half_done = stack()
        for row in range(patch):
            pixels = address(plane, corner + row * conv.width * lanes)
            target = address(half_done, row * lanes)
            inside = columns if rows >> row & 1 else 0
            if inside == (1 << patch) - 1:
                transform(pixels, lanes, ALL, target, line, ALL, False)
            else:
                transform(pixels, lanes, inside, target, line, ALL, False)
            for step in range(0, tile * lanes, LINE_FLOATS):
                prefetch(address(pixels, ahead + 2 * lanes + step))
        for column in range(patch):
            target = address(points, column * patch * point_step)
            transform(address(half_done, column * line), lanes, ALL, target, point_step, ALL, False)

    return inlined(transform_patch)
