def cycle_ns(cycles: int, /) -> float:
    """The length of a core cycle, over a chain of about that many additions."""

def has_width(bits: int, /) -> bool:
    """Whether multiply_add_ns can run at this width here; 32 is scalar."""

def multiply_add_ns(bits: int, count: int, /) -> float:
    """Time per single-precision vector multiply-add, over about `count` independent ones."""

def operation_loops() -> list[tuple[int, str, str, int, int, int, str | None, int]]:
    """The loops of operations.h that suit this CPU, as the fields of `OperationLoop`."""

def operations_ns(index: int, rounds: int, /) -> float:
    """Time of 1 to 4096 rounds of that loop, with the reading of the clock."""

def branch_ns(branches: int, seed: int, keep: int, set: int, /) -> float:
    """Time per branch, each on a bit of `(random & keep) | set`."""

def link_cycle(nodes: memoryview, stride: int, linked: int, count: int, /) -> None:
    """Grow the random cycle through the first `linked` nodes to one through `count`."""

def chase_ns(nodes: memoryview, offset: int, loads: int, /) -> tuple[float, int]:
    """Time per dependent load, and the offset reached. The nodes must have been linked."""

def scattered_ns(lines: memoryview, line_bytes: int, first: int, loads: int, /) -> float:
    """Time per independent load, one from each line in scrambled order from line `first`."""

def stream_ns(data: memoryview, passes: int, writing: bool, /) -> float:
    """Time per byte of reading, or overwriting, the buffer from end to end."""

def streams_ns(data: memoryview, /) -> float:
    """Time per byte of reading the buffer's four quarters side by side."""

def walk_ns(zeros: memoryview, starts: bytes, stride: int, accesses: int, /) -> bytes:
    """Flush the walkers' paths, then time each access as the mean over the walkers.

    `starts` are int64 offsets, `stride` may be negative or zero, and the result holds doubles.
    """
