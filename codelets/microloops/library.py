"""Loads the compiled loops."""

from typing import Protocol, cast

import numpy as np
from numpy.typing import NDArray

from profile_codelet.codelets.host import choose_isa, load_build


class Library(Protocol):
    """A build of loops.c. Each loop is a function of the same name in `__file__`."""

    __file__: str

    def trip_bytes(self, function: str, /) -> int:
        """How far one trip advances through the data; 0 for a loop that does not stream."""

    def run(
        self, function: str, data: NDArray[np.uint8], trips: int, calls: int, state: int, /
    ) -> int:
        """Call the loop `calls` times, passing the state on, and return the last one."""


def load_library(isa: str = "auto") -> Library:
    return cast(Library, load_build("microloops.loops", choose_isa(isa)))
