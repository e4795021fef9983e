"""The cache-blocked direct convolution in Numba: the loops and the tables of native/conv.c."""

import dataclasses
import functools
from typing import Any

from numba import njit, types, uint64

from profile_codelet.codelets.direct.axes import Indices, Integers
from profile_codelet.codelets.direct.jit.registers import (
    HEIGHT,
    KIND,
    ROW_AHEAD,
    ROW_COLUMNS,
    ROW_SCALARS,
    ROW_TARGET,
    add_rows,
    address,
    inlined,
    keep_spills_on_stack,
    multiply_add,
    opaque,
    prefetch,
    row_addresses,
    store_rows,
    zeros_of,
)
from profile_codelet.codelets.direct.tiles import Tile
from profile_codelet.codelets.layouts import LINE_FLOATS, Array
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.protocol import Kernel

Convolution = tuple[Array, Array, Array, Integers, Indices, Integers, int]
Block = tuple[int, int, int]

FLOATS, LIST, TABLE = types.float32[::1], types.uint64[::1], types.int64[:, ::1]
SIGNATURE = types.void(FLOATS, FLOATS, FLOATS, TABLE, TABLE, TABLE, LIST, TABLE, types.int64)


@functools.cache
def compile_kernel(conv_pass: Pass, form: Tile) -> Kernel:
    strided = conv_pass is Pass.BACKWARD_WEIGHTS
    short_rows, vector_step = form.short_rows, form.columns * form.lanes
    fetched = max(vector_step if strided else 0, LINE_FLOATS)
    fetching_tiles = 4 * vector_step // fetched
    compute_tile, compute_short_tile = (
        _tile_function(dataclasses.replace(form, rows=rows), strided, fetched)
        for rows in (form.rows, short_rows)
    )

    def convolve(
        scalars: Array,
        vectors: Array,
        target: Array,
        blocks: Integers,
        panels: Integers,
        tiles: Integers,
        spans: Indices,
        runs: Integers,
        scalar_step: int,
    ) -> None:
        keep_spills_on_stack()
        conv = scalars, vectors, target, panels, spans, runs, scalar_step
        for number in range(len(blocks)):
            first_tile, end_tile = blocks[number, 0], blocks[number, 1]
            block = blocks[number, 2], blocks[number, 3], blocks[number, 4]
            for index in range(first_tile, end_tile):
                tile, later = tiles[uint64(index)], end_tile - 1 - index
                # The last tiles each fetch a part of every four steps of the next block's vectors.
                vectors_ahead = blocks[number, 5] + later * fetched if later < fetching_tiles else 0
                if tile[HEIGHT] > short_rows:
                    compute_tile(conv, block, tile, vectors_ahead)
                else:
                    compute_short_tile(conv, block, tile, vectors_ahead)

    convolve.__name__ = convolve.__qualname__ = conv_pass.codelet_name
    kernel: Kernel = njit(SIGNATURE, nogil=True, _nrt=False)(convolve)
    return kernel


def _tile_function(form: Tile, strided: bool, fetched_floats: int) -> Any:
    zeros, fixed_step, channels = zeros_of(form), form.terms_per_step, form.channels
    height, last_turn = form.rows, (form.rows - 1) * ROW_COLUMNS
    has_quick_turns = form.lanes == 16 and not strided

    def take_turn(scalars: Array, tile: Integers, turn: int) -> tuple[Any, Any, int]:
        ahead = address(scalars, tile[uint64(turn + ROW_AHEAD)])
        also_ahead = address(scalars, tile[uint64(turn + ROW_AHEAD + 1)])
        return ahead, also_ahead, turn + ROW_COLUMNS if turn < last_turn else 0

    def prefetch_results(target: Any, tile: Integers, turn: int) -> None:
        for line in range(0, channels, LINE_FLOATS):
            prefetch(address(target, tile[uint64(turn + ROW_TARGET)] + line))

    take_turn, prefetch_results = inlined(take_turn), inlined(prefetch_results)

    def compute_tile(conv: Convolution, block: Block, tile: Integers, vectors_ahead: int) -> None:
        scalars, vectors, target, panels, spans, runs, scalar_step = conv
        first_panel, end_panel, first_span = block
        step = scalar_step if strided else fixed_step
        span = first_span + tile[KIND]
        first_run, end_run = spans[uint64(span)], spans[uint64(span + 1)]
        if first_span > 0 and first_run == end_run:
            return
        rows = opaque(row_addresses(zeros(), address(scalars, 0), tile, ROW_SCALARS))
        turn = 0

        for panel in range(uint64(first_panel), uint64(end_panel)):
            own_vectors = address(vectors, panels[panel, 0])
            own_target = address(target, panels[panel, 1])
            ahead, also_ahead, turn = take_turn(scalars, tile, turn)
            for row in range(0 if has_quick_turns else height):
                prefetch_results(own_target, tile, row * ROW_COLUMNS)
            sums = zeros()

            for run in range(first_run, end_run):
                at, vector = runs[run, 0], address(own_vectors, runs[run, 1])
                end = at + runs[run, 2] * step
                while at < end - 3 * step:
                    prefetch(address(ahead, at))
                    prefetch(address(also_ahead, at))
                    for line in range(0, fetched_floats, LINE_FLOATS):
                        prefetch(address(vector, vectors_ahead + line))
                    if has_quick_turns:
                        prefetch_results(own_target, tile, turn)
                        ahead, also_ahead, turn = take_turn(scalars, tile, turn)
                    for _ in range(4):
                        sums, vector = multiply_add(sums, rows, at, vector)
                        at = opaque(at + step) if strided else at + step
                    at, vector = opaque(at), opaque(vector)
                while at < end:
                    sums, vector = multiply_add(sums, rows, at, vector)
                    at = opaque(at + step)

            results = row_addresses(sums, own_target, tile, ROW_TARGET)
            store_rows(add_rows(sums, results) if first_span > 0 else sums, results)

    return inlined(compute_tile)
