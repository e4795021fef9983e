from array import array

class Timeline:
    """Sums by thread, frame and slice of time. It coarsens its slices past `most_cells` sums."""

    @property
    def slice_ns(self) -> float: ...
    def __init__(self, most_cells: int, /) -> None: ...
    def add(
        self,
        start_ns: int,
        time_ns: array[int],
        thread: array[int],
        frame: array[int],
        amount: array[float],
        /,
    ) -> None: ...
    def cells(self) -> list[tuple[int, int, int, int, float, float]]:
        """The slice, thread, frame, hits, amount and elapsed time of each."""

class ElapsedSweep:
    """Enters samples into `cells`, and the time when one thread worked alone into `serial`.

    A sample reaches back `longest_ns` at most, so that is how far the sweep stays behind. It is
    put off by up to `longest_delay_ns` where it would overlap another thread's on the same CPU.
    """

    def __init__(
        self,
        cells: Timeline,
        serial: Timeline,
        longest_ns: float,
        longest_delay_ns: float,
        timers: int,
        /,
    ) -> None: ...
    def add(
        self,
        start_ns: int,
        time_ns: array[int],
        thread: array[int],
        frame: array[int],
        weight_ns: array[float],
        waits: bytes,
        cpu: array[int],
        /,
    ) -> None: ...
    def flush(self) -> None: ...
    def sampled_ns(self, thread: int, /) -> float:
        """The weight of all the thread's samples so far."""
