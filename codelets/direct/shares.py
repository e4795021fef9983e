"""Divides a cache-blocked convolution among threads, by tiles and by panels."""

import itertools

import numpy as np

from profile_codelet.codelets.direct.axes import Integers
from profile_codelet.codelets.direct.design import BlockedDesign
from profile_codelet.codelets.direct.sums import Sums
from profile_codelet.codelets.layouts import ceil_div
from profile_codelet.codelets.pieces import cut, split

# What starting and storing a tile costs, in steps of its innermost loop.
TILE_OVERHEAD_STEPS = 8
# What fetching an operand's float from beyond L2 costs, in multiply-adds.
FETCH_COST = 2
# What a call of the kernel costs, in multiply-adds, and the share of the work that cutting may add.
PIECE_COST = 200_000
MOST_COST_OF_PIECES = 0.03
LEAST_PANELS_TO_CUT = 8

Piece = tuple[range, range]
"""Tiles and panels."""


def shares_of(
    design: BlockedDesign, sums: Sums, tiles: Integers, threads: int
) -> list[list[Piece]]:
    """Each thread's tiles and panels: a grid of equal work in which little is fetched twice."""
    steps_of_kind = np.bincount(sums.runs[:, 0] % sums.kinds, sums.runs[:, 3], sums.kinds)
    heights = np.where(
        tiles[:, 1] > design.tile.short_rows, design.tile.rows, design.tile.short_rows
    )
    work = np.cumsum([0, *(heights * (steps_of_kind[tiles[:, 0]] + TILE_OVERHEAD_STEPS))])
    panels = len(sums.panels)

    def tile_cuts(parts: int) -> Integers:
        return np.searchsorted(work, np.linspace(0, work[-1], parts + 1))

    def cost(panel_parts: int) -> float:
        tile_parts = threads // panel_parts
        most_work = np.diff(work[tile_cuts(tile_parts)]).max() * ceil_div(panels, panel_parts)
        fetched = design.scalars.size / tile_parts + design.vectors.size / panel_parts
        return float(most_work * design.tile.columns * design.tile.lanes + FETCH_COST * fetched)

    panel_parts = min((n for n in range(1, threads + 1) if threads % n == 0), key=cost)
    own_tiles = itertools.starmap(range, itertools.pairwise(tile_cuts(threads // panel_parts)))
    shares = itertools.product(own_tiles, split(range(panels), panel_parts))
    if threads == 1:
        return [[share] for share in shares]
    # Every further piece fetches one of the operands again: the smaller, if there is a choice.
    scalars = design.scalars.size * panel_parts / threads
    vectors = design.vectors.size / panel_parts
    by_panels = scalars < vectors and panels >= LEAST_PANELS_TO_CUT * panel_parts
    piece_cost = PIECE_COST + FETCH_COST * (scalars if by_panels else vectors)
    cuts = int(MOST_COST_OF_PIECES * cost(panel_parts) / piece_cost)
    return [
        [(its_tiles, piece) for piece in cut(its_panels, cuts)]
        if by_panels
        else [(piece, its_panels) for piece in cut(its_tiles, cuts)]
        for its_tiles, its_panels in shares
    ]
