from typing import Any

from numpy.typing import NDArray

class Crew:
    """Helper threads for one caller at a time. They end with the object."""

    def run(
        self,
        task: object,
        plan: bytes,
        items: int,
        threads: int,
        first: NDArray[Any],
        second: NDArray[Any],
        result: NDArray[Any],
        shared: NDArray[Any],
        scratch: NDArray[Any],
        /,
    ) -> bool:
        """Whether any item returned true. Each thread gets an equal part of `scratch`."""
