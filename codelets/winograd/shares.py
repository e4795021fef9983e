"""Divides a convolution among threads, by tiles and by bands of channels."""

from profile_codelet.codelets.layouts import ceil_div
from profile_codelet.codelets.pieces import cut, split
from profile_codelet.codelets.winograd.costs import image_cycles, weights_cycles
from profile_codelet.codelets.winograd.design import WinogradDesign
from profile_codelet.codelets.winograd.extension import Share


def shares_of(design: WinogradDesign, threads: int) -> list[Share]:
    """Threads that divide the tiles each read every filter; those that divide the bands each
    transform every patch. The cheapest mix is taken. Spare threads get empty shares.

    The weights pass sums over the tiles, so there the input's planes are divided in their place.
    """
    count = design.source.planes if design.for_weights else design.tiles
    share_cycles = weights_cycles if design.for_weights else image_cycles

    def cycles(band_parts: int) -> float:
        most = ceil_div(count, threads // band_parts)
        return share_cycles(design, most, ceil_div(design.bands, band_parts))

    divisors = (parts for parts in range(1, threads + 1) if threads % parts == 0)
    band_parts = min(divisors, key=cycles)
    return [
        Share(own.start, own.stop, bands.start, bands.stop) if own and bands else Share(0, 0, 0, 0)
        for own in split(range(count), threads // band_parts)
        for bands in split(range(design.bands), band_parts)
    ]


def pieces_of(design: WinogradDesign, share: Share, threads: int) -> list[Share]:
    """Cut between blocks of tiles, which costs nothing: each block reads all the filters anyway.

    Any cut in the weights pass would repeat a transform.
    """
    if threads == 1 or design.for_weights:
        return [share]
    pieces = cut(range(share.first, share.end), multiple=design.block_tiles)
    return [share._replace(first=piece.start, end=piece.stop) for piece in pieces]
