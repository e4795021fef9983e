"""Divides a convolution among threads, by tiles and by bands of channels."""

from profile_codelet.codelets.layouts import ceil_div
from profile_codelet.codelets.pieces import cut, split
from profile_codelet.codelets.winograd.costs import share_cycles
from profile_codelet.codelets.winograd.design import WinogradDesign
from profile_codelet.codelets.winograd.extension import Share


def shares_of(design: WinogradDesign, threads: int) -> list[Share]:
    """Threads that divide the tiles each read every filter; those that divide the bands each
    transform every patch. The cheapest mix is taken. Spare threads get empty shares."""

    def cycles(band_parts: int) -> float:
        tiles = ceil_div(design.tiles, threads // band_parts)
        return share_cycles(design, tiles, ceil_div(design.bands, band_parts))

    divisors = (parts for parts in range(1, threads + 1) if threads % parts == 0)
    band_parts = min(divisors, key=cycles)
    return [
        Share(tiles.start, tiles.stop, bands.start, bands.stop) if bands else Share(0, 0, 0, 0)
        for tiles in split(range(design.tiles), threads // band_parts)
        for bands in split(range(design.bands), band_parts)
    ]


def pieces_of(design: WinogradDesign, share: Share, threads: int) -> list[Share]:
    """Cut between blocks of tiles, which costs nothing: each block reads all the filters anyway."""
    if threads == 1:
        return [share]
    pieces = cut(range(share.first_tile, share.end_tile), multiple=design.block_tiles)
    return [share._replace(first_tile=piece.start, end_tile=piece.stop) for piece in pieces]
