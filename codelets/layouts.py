"""The channel-blocked layouts of images and filters, and memory that suits them."""

import contextlib
import math
import mmap
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]
Dims = tuple[int, int, int, int]
Offsets = TypeVar("Offsets", int, NDArray[np.int64])

LINE_FLOATS = 16
HUGE_PAGE_BYTES = 2 << 20
# Planes this many lines apart, modulo the sets of an L2 cache, spread evenly over L1 and L2:
# it is the odd number nearest to the golden section.
CACHE_SETS, PLANE_SKEW_LINES = 1024, 633


def ceil_div(count: Offsets, size: int) -> Offsets:
    return -(-count // size)


def round_up(count: int, multiple: int) -> int:
    return ceil_div(count, multiple) * multiple


def aligned_zeros(dims: int | tuple[int, ...]) -> Array:
    """Zeros that start on a cache line and, when large, lie on huge pages if the system allows."""
    size_bytes = 4 * (dims if isinstance(dims, int) else math.prod(dims))
    if size_bytes < HUGE_PAGE_BYTES // 8:
        alignment = 4 * LINE_FLOATS
        memory = np.zeros(size_bytes + alignment, np.uint8)
    else:
        alignment = HUGE_PAGE_BYTES
        try:
            pages = mmap.mmap(-1, round_up(size_bytes, alignment) + alignment, mmap.MAP_PRIVATE)
        except OSError as error:
            raise MemoryError(f"cannot allocate {size_bytes} bytes") from error
        with contextlib.suppress(OSError):
            pages.madvise(mmap.MADV_HUGEPAGE)
        memory = np.frombuffer(pages, np.uint8)
    start = -memory.ctypes.data % alignment
    return memory[start : start + size_bytes].view(np.float32).reshape(dims)


@dataclass(frozen=True)
class ImageLayout:
    """NCHW images kept as [plane][n][h][w][block], a plane being `block` channels, zero-padded."""

    dims: Dims
    block: int

    @property
    def planes(self) -> int:
        return ceil_div(self.dims[1], self.block)

    @property
    def pixels(self) -> int:
        return self.dims[0] * self.dims[2] * self.dims[3]

    @property
    def plane_step(self) -> int:
        lines = ceil_div(self.pixels * self.block, LINE_FLOATS)
        gap = (PLANE_SKEW_LINES - lines) % CACHE_SETS if lines > CACHE_SETS else 1 - lines % 2
        return (lines + gap) * LINE_FLOATS

    @property
    def size(self) -> int:
        return self.planes * self.plane_step

    def channel_offset(self, channel: Offsets) -> Offsets:
        return channel // self.block * self.plane_step + channel % self.block

    def pack(self, images: Array) -> Array:
        packed = aligned_zeros(self.size)
        for plane in range(self.planes):
            channels = images[:, plane * self.block : (plane + 1) * self.block]
            self._plane(packed, plane)[:, : channels.shape[1]] = channels
        return packed

    def unpack(self, packed: Array) -> Array:
        images = np.empty(self.dims, np.float32)
        for plane in range(self.planes):
            channels = images[:, plane * self.block : (plane + 1) * self.block]
            channels[...] = self._plane(packed, plane)[:, : channels.shape[1]]
        return images

    def _plane(self, packed: Array, plane: int) -> Array:
        batch, _, height, width = self.dims
        values = packed[plane * self.plane_step :][: self.pixels * self.block]
        return values.reshape(batch, height, width, self.block).transpose(0, 3, 1, 2)


@dataclass(frozen=True)
class FilterLayout:
    """KCRS filters kept as [K / panel][C / block][r][s][block / lanes][panel][lanes], zero-padded.

    That is the order in which a tile reads them. `lanes` is 1 except for dot tiles.
    """

    dims: Dims
    panel: int
    block: int
    lanes: int = 1

    @property
    def panels(self) -> int:
        return ceil_div(self.dims[0], self.panel)

    @property
    def planes(self) -> int:
        return ceil_div(self.dims[1], self.block)

    @property
    def tap_step(self) -> int:
        return self.block * self.panel

    @property
    def plane_step(self) -> int:
        return self.dims[2] * self.dims[3] * self.tap_step

    @property
    def panel_step(self) -> int:
        return self.planes * self.plane_step

    @property
    def size(self) -> int:
        return self.panels * self.panel_step

    def pack(self, filters: Array) -> Array:
        padded = np.zeros(self._padded_dims, np.float32)
        padded[: self.dims[0], : self.dims[1]] = filters
        packed = aligned_zeros(self.size)
        blocked = self._as_kcrs(packed)
        blocked[...] = padded.reshape(blocked.shape)
        return packed

    def unpack(self, packed: Array) -> Array:
        padded = self._as_kcrs(packed).reshape(self._padded_dims)
        return np.ascontiguousarray(padded[: self.dims[0], : self.dims[1]])

    @property
    def _padded_dims(self) -> Dims:
        return self.panels * self.panel, self.planes * self.block, *self.dims[2:]

    def _as_kcrs(self, packed: Array) -> Array:
        dims = self.panels, self.planes, *self.dims[2:], -1, self.panel, self.lanes
        return packed.reshape(dims).transpose(0, 5, 1, 4, 6, 2, 3)
