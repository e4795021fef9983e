class Watcher:
    """Takes snapshots on threads of its own, from its construction until `stop`.

    One thread at a time may call its methods.
    """

    def __init__(
        self, period_ns: int, clock_offset_ns: int, spare_descriptors: int, births: int, /
    ) -> None:
        """The offset is that of our monotonic clock from perf's.

        `births` is an eventfd, which it writes to when the system has started a process or thread.
        """

    def watch(
        self, key: int, pid: int, runtime_address: int, layout: bytes, listed_pid: int, /
    ) -> None: ...
    def forget(self, pid: int, /) -> None: ...
    def thin_out(self, factor: int, /) -> None:
        """From now on the snapshots at perf's samples get so many times less time."""

    def take(self) -> list[tuple[int, bytes, int, bool]]:
        """For each process: its key, its records, an errno, and whether these are its last."""

    def add_timer(self, cpu: int, descriptor: int, /) -> None:
        """A perf event whose samples should get snapshots. It must stay open until `stop`."""

    def set_ring(self, cpu: int, is_lent: bool, ring: memoryview | None, /) -> None:
        """Where those samples appear. A CPU may have been lent a second ring."""

    def stop_hook(self) -> object:
        """A capsule, as in stop_hook.h."""

    def stop(self) -> None: ...
