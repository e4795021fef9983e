"""Seeded random designs of the Winograd convolution."""

import random

from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.shapes import ConvShape
from profile_codelet.codelets.winograd.design import TILES, WinogradDesign


def random_designs(isa, count_per_tile):
    """Each with its thread count."""
    generator = random.Random(isa)
    for tile in TILES:
        for case in range(count_per_tile):
            conv_pass = list(Pass)[case % len(Pass)]
            blocking = generator.choice((1, 5, 8, 13, 30, 1000)), generator.choice((16, 32, 48))
            design = WinogradDesign(conv_pass, _random_shape(generator), isa, tile, *blocking)
            yield design, generator.choice((1, 2, 3, 6))


def _random_shape(generator):
    pad = generator.choice((0, 1, 1, 2, 3, 9))
    height, width = (generator.randint(max(1, 3 - 2 * pad), 17) for _ in range(2))
    channels = [generator.choice((1, 3, 8, 17, 32, 41)), generator.choice((1, 7, 16, 70, 133))]
    generator.shuffle(channels)
    return ConvShape(generator.randint(1, 3), *channels, height, width, 3, 3, 1, pad)
