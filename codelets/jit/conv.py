"""The cache-blocked direct convolution in Numba: the loops and the tables of native/conv.c."""

import dataclasses
import functools
from typing import Any

from numba import njit, types

from profile_codelet.codelets.direct.kernels import Kernel
from profile_codelet.codelets.direct.passes import Pass
from profile_codelet.codelets.direct.tiles import Tile
from profile_codelet.codelets.jit.registers import (
    HEIGHT,
    ROW_SCALARS,
    ROW_TARGET,
    address,
    multiply_add,
    prefetch_rows,
    row_addresses,
    store,
    zeros_of,
)

FLOATS, LIST, TABLE = types.float32[::1], types.uint64[::1], types.int64[:, ::1]
SIGNATURE = types.void(
    FLOATS, FLOATS, FLOATS, TABLE, TABLE, TABLE, LIST, TABLE, types.int64, types.int64
)


@functools.cache
def compile_kernel(conv_pass: Pass, tile: Tile) -> Kernel:
    strided = conv_pass is Pass.BACKWARD_WEIGHTS
    fixed_steps = tile.terms_per_step, tile.columns * tile.lanes
    short_rows = tile.short_rows
    compute_tile = _tile_function(tile)
    compute_short_tile = _tile_function(dataclasses.replace(tile, rows=short_rows))

    def convolve(  # type: ignore[no-untyped-def]
        scalars, vectors, target, blocks, panels, tiles, spans, runs, scalar_step, vector_step
    ):
        steps = (scalar_step, vector_step) if strided else fixed_steps
        for block in range(len(blocks)):
            first_tile, end_tile, first_panel, end_panel, first_span = blocks[block]
            for panel in range(first_panel, end_panel):
                own_vectors, own_target = panels[panel, 0], panels[panel, 1]
                for index in range(first_tile, end_tile):
                    record = tiles[types.uint64(index)]
                    starts = address(scalars, 0), address(target, own_target)
                    if record[HEIGHT] > short_rows:
                        compute_tile(
                            record, starts, vectors, own_vectors, spans, first_span, runs, steps
                        )
                    else:
                        compute_short_tile(
                            record, starts, vectors, own_vectors, spans, first_span, runs, steps
                        )

    convolve.__name__ = convolve.__qualname__ = conv_pass.codelet_name
    kernel: Kernel = njit(SIGNATURE, nogil=True, _nrt=False)(convolve)
    return kernel


def _tile_function(tile: Tile) -> Any:
    zeros = zeros_of(tile)

    def compute_tile(record, starts, vectors, own_vectors, spans, first_span, runs, steps):  # type: ignore[no-untyped-def]
        sums = zeros()
        rows = row_addresses(sums, starts[0], record, ROW_SCALARS)
        prefetch_rows(sums, row_addresses(sums, starts[1], record, ROW_TARGET))
        span = types.uint64(first_span + record[0])
        for run in range(spans[span], spans[span + types.uint64(1)]):
            at, vector = runs[run, 0], own_vectors + runs[run, 1]
            for _ in range(runs[run, 2]):
                sums = multiply_add(sums, rows, at, address(vectors, vector))
                at += steps[0]
                vector += steps[1]
        store(
            sums, row_addresses(sums, starts[1], record, ROW_TARGET), record[HEIGHT], first_span > 0
        )

    return njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False)(
        compute_tile
    )
