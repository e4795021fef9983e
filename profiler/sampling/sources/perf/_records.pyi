from mmap import mmap

from profile_codelet.profiler.sampling.sources.perf.records import Layout

def parse(
    data: bytes | memoryview,
    layout: Layout,
    layouts_by_id: dict[int, Layout],
    perf_numbers: bytes,
    latest_ns: int,
    /,
) -> tuple[
    tuple[bytes | list[bytes], ...],
    list[tuple[int, int, int, bytes]],
    int,
]:
    """The columns of the samples; the other records; and the last time stamp.

    Each other record is its kind, flags, time and body. One of kind 0 stands for damage.
    """

def skip_kernel_records(data: bytes | mmap, start: int, end: int, /) -> int:
    """Where the first record begins that is perf's own, or damaged, or not whole before `end`."""
