"""The register tiles of each instruction set. native/instances.h lists the same ones."""

import platform
from dataclasses import dataclass

from profile_codelet.codelets.host import EMULATED_AVX512

LANES = {"avx512": 16, EMULATED_AVX512: 16, "avx2": 8, "generic": 4}


@dataclass(frozen=True)
class Tile:
    """Rows × columns of vector registers that hold sums.

    A column is `lanes` channels. In a `dot` tile, which suits results with few channels, it is
    one channel, and the lanes run along the sum.
    """

    rows: int
    columns: int
    lanes: int
    dot: bool = False

    @property
    def name(self) -> str:
        return f"{self.rows}x{self.columns}{'dot' if self.dot else ''}"

    @property
    def channels(self) -> int:
        return self.columns if self.dot else self.columns * self.lanes

    @property
    def terms_per_step(self) -> int:
        return self.lanes if self.dot else 1

    @property
    def short_rows(self) -> int:
        """The height of the second, shorter tile that takes the rows left over."""
        return (2 * self.rows + 2) // 3


def tiles_of(isa: str) -> tuple[Tile, ...]:
    """The tiles that fit the registers, fastest first when channels are plenty."""
    lanes = LANES[isa]
    if lanes == 16:
        sizes = [(6, 4), (8, 3), (8, 2), (8, 1)]
    elif lanes == 8:
        sizes = [(6, 2), (4, 3), (4, 2), (8, 1)]
    elif platform.machine() == "aarch64":
        sizes = [(6, 4), (6, 2), (4, 2), (8, 1)]
    else:
        # Without FMA every product needs a register, and a larger tile would spill.
        sizes = [(4, 2), (8, 1)]
    return *(Tile(*size, lanes) for size in sizes), Tile(4, 3, lanes, dot=True)
