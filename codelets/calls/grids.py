"""Cuts a batch of images into regions, the pieces of a whole call that stay in cache."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from profile_codelet.codelets.layouts import ceil_div, round_up


class Region(NamedTuple):
    images: int
    rows: int
    columns: int

    @property
    def pixels(self) -> int:
        return self.images * self.rows * self.columns


class Grid(NamedTuple):
    """`struct grid`: the whole, and the largest region."""

    whole: Region
    step: Region

    @property
    def regions(self) -> int:
        return math.prod(map(ceil_div, self.whole, self.step))

    @property
    def has_runs(self) -> bool:
        """Whether a region is one run of floats in each channel."""
        return self.step.images == 1 and (
            self.step.rows == 1 or self.step.columns == self.whole.columns
        )

    def sizes(self) -> Iterator[tuple[Region, int]]:
        """Each size of region, and how many have it."""
        axes = [
            [(step, size // step), (size % step, 1)][: 1 + bool(size % step)]
            for size, step in zip(self.whole, self.step, strict=True)
        ]
        for (images, deep), (rows, down), (columns, across) in itertools.product(*axes):
            yield Region(images, rows, columns), deep * down * across


def even_step(count: int, most: int, multiple: int = 1) -> int:
    """The size of the fewest equal blocks of about `most`, which is a multiple unless it is all."""
    if most >= count:
        return count
    blocks = ceil_div(count, max(most // multiple, 1) * multiple)
    return min(round_up(ceil_div(count, blocks), multiple), count)


def grids_of(
    whole: Region, sizes: Iterable[int], least_rows: int = 1, column_multiple: int = 1
) -> list[Grid]:
    """For each size, regions of about as many pixels: whole images, or rows, or parts of rows."""

    def step(pixels: int) -> Region:
        if pixels >= whole.rows * whole.columns:
            return whole._replace(
                images=even_step(whole.images, pixels // (whole.rows * whole.columns))
            )
        rows = even_step(whole.rows, max(pixels // whole.columns, least_rows))
        return Region(1, rows, even_step(whole.columns, pixels // rows, column_multiple))

    return [Grid(whole, step) for step in dict.fromkeys(map(step, sizes))]
