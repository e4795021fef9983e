"""The boundary to native/: what each instruction set's extension offers."""

from typing import NamedTuple, Protocol, cast

from profile_codelet.codelets.host import load_build
from profile_codelet.codelets.layouts import Array

Fields = tuple[int, ...]
"""Those of `struct winograd`."""


class Share(NamedTuple):
    """One thread's work, as in `struct share`."""

    first_tile: int
    end_tile: int
    first_band: int
    end_band: int


class Extension(Protocol):
    """native/winograd.h has the contracts. Both computations release the GIL."""

    def register_tile(self) -> tuple[int, int, int]:
        """The rows, columns and lanes of the sums that are held in registers."""

    def sizes(self, conv: Fields, /) -> tuple[int, int]:
        """The floats of the transformed filters, and of one thread's scratch area."""

    def transform_filters(
        self, conv: Fields, plain: Array, backward: bool, filters: Array, /
    ) -> None: ...

    def convolve(
        self,
        conv: Fields,
        share: Share,
        source: Array,
        filters: Array,
        target: Array,
        scratch: Array,
        /,
    ) -> None: ...


def load_extension(isa: str) -> Extension:
    return cast(Extension, load_build("winograd.native.winograd", isa))
