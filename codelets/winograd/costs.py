"""Rough cycle counts, good enough to choose between tiles and between ways to divide the work."""

from profile_codelet.codelets import host
from profile_codelet.codelets.layouts import ceil_div, round_up
from profile_codelet.codelets.winograd.design import WinogradDesign

# Measured on Zen 3, and typical of cores with two FMA units.
FMAS_PER_CYCLE = 1.85
TRANSFORM_CYCLES_PER_VECTOR = 7.0
WEIGHTS_TRANSFORM_TILES = 6
SHARED_CACHE_BYTES_PER_CYCLE, MEMORY_BYTES_PER_CYCLE = 12.0, 5.0
# How much of the shared cache one run can count on, in units of a core's own L2.
SHARED_CACHE_IN_L2S = 32


def filter_bytes(design: WinogradDesign) -> int:
    return 4 * design.points * design.depth * design.breadth


def image_cycles(design: WinogradDesign, tiles: int, bands: int) -> float:
    """Filters stream in during the products, so only the slower of the two counts."""
    registers = design.registers
    channels = min(bands * design.band_width, design.breadth)
    rows = max(round_up(tiles, registers.rows - registers.short_rows), registers.short_rows)
    products = design.points * rows * design.depth * channels / registers.lanes / FMAS_PER_CYCLE

    cached = filter_bytes(design) <= SHARED_CACHE_IN_L2S * host.caches().l2_bytes
    streamed_bytes = filter_bytes(design) * channels / design.breadth
    streamed_bytes *= ceil_div(tiles, design.block_tiles)
    stream = streamed_bytes / (SHARED_CACHE_BYTES_PER_CYCLE if cached else MEMORY_BYTES_PER_CYCLE)

    vectors = design.points * tiles * (design.depth + channels) / registers.lanes
    return max(products, stream) + vectors * TRANSFORM_CYCLES_PER_VECTOR


def weights_cycles(design: WinogradDesign, planes: int, bands: int) -> float:
    """The sums of each block are transformed, which costs as much as a few more tiles would."""
    lanes = design.registers.lanes
    depth, channels = planes * lanes, min(bands * design.band_width, design.breadth)
    rows = design.tiles + WEIGHTS_TRANSFORM_TILES * ceil_div(design.tiles, design.block_tiles)
    products = design.points * rows * depth * channels / lanes / FMAS_PER_CYCLE
    vectors = design.points * design.tiles * (depth + channels) / lanes
    return products + vectors * TRANSFORM_CYCLES_PER_VECTOR


def total_cycles(design: WinogradDesign) -> float:
    if design.for_weights:
        return weights_cycles(design, design.source.planes, design.bands)
    return image_cycles(design, design.tiles, design.bands)
