"""The boundary to native/: what each instruction set's extension offers."""

import functools
import importlib
from typing import NamedTuple, Protocol, cast

from profile_codelet.codelets.errors import CodeletError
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


@functools.cache
def load_extension(isa: str) -> Extension:
    name = f"profile_codelet.codelets.winograd.native.winograd_{isa.replace('-', '_')}"
    try:
        return cast(Extension, importlib.import_module(name))
    except ImportError as error:
        raise CodeletError(
            f"the Winograd kernels cannot be loaded ({error}); reinstall profile-codelet"
        ) from error
