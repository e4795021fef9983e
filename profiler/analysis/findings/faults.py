"""The finding on memory that is given back to the system and taken again."""

from collections.abc import Iterator
from typing import NamedTuple

from profile_codelet.profiler.analysis.bounds.wording import size
from profile_codelet.profiler.analysis.findings.program import Advice, MeasuredRow, Program
from profile_codelet.profiler.model.diagnosis import Finding
from profile_codelet.profiler.model.recording import KERNEL, PagingTotals

_LEAST_REPEATS = 3.0
_USUAL_FAULT_S = 1e-6
_DEAREST_FAULT = 2.0
"""Against the measured one: memory that is not in the cache, and other threads' TLBs to flush."""
_LEAST_PLACE_SHARE = 0.1

_KEEP = (
    "Without changing the code, glibc keeps freed memory if you set "
    "MALLOC_MMAP_THRESHOLD_=4000000000 and MALLOC_TRIM_THRESHOLD_=4000000000."
)
_ALLOCATE_ONCE: Advice = {
    "c": f"Allocate the large temporaries once, and use them again. {_KEEP}",
    "numba": f"Allocate the large arrays once, and fill them in place. {_KEEP}",
}


class _Faults(NamedTuple):
    total: float
    repeats: float  # How often each page was faulted in.
    held_bytes: float


def page_faults(program: Program) -> Iterator[Finding]:
    kernel = [it for it in program.rows("function") if it.row.module == KERNEL.name]
    kernel_s = sum(it.figures.inclusive_pct for it in kernel) / 100 * program.run.cpu_s
    places = _places(program)
    found = (_by_the_system(program, places), _by_the_loops(program, places))
    faults = next((it for it in found if it and it.repeats >= _LEAST_REPEATS), None)
    if not kernel_s or faults is None:
        return
    paging = program.run.trace.recording.paging
    least_s = faults.total * (paging.fault_s if paging else _USUAL_FAULT_S)
    # Where faults can't have taken all the kernel's time, they count at their cheapest.
    faults_s = kernel_s if kernel_s <= _DEAREST_FAULT * least_s else least_s
    share_pct = sum(map(program.share_pct, kernel)) * faults_s / kernel_s
    evidence = (
        f"About {faults.total:,.0f} page faults take {share_pct:.0f}% of the time, in the kernel. "
        f"They map {size(faults.total * _page_bytes(program))} where at most "
        f"{size(faults.held_bytes)} are held at once, so memory is given back and taken again."
    )
    large = [it for it, count in places if count >= _LEAST_PLACE_SHARE * faults.total]
    function, loop = large[0].place if large else (None, None)
    if large:
        evidence += f" {min(1.0, places[0][1] / faults.total):.0%} of them fall here."
    advice = _ALLOCATE_ONCE["c"] if function is None else program.worded(_ALLOCATE_ONCE, function)
    loops = tuple((at, it) for at, it in (entry.place for entry in large) if it is not None)
    yield Finding(
        "page_faults",
        function,
        loop,
        "Page faults from memory that is freed and taken again",
        evidence,
        advice,
        share_pct * (1 - 1 / faults.repeats),
        check="Memory that is used again is not zero, and the program holds on to its peak.",
        loops=loops if len(loops) > 1 and loop is not None else (),
    )


def _page_bytes(program: Program) -> int:
    paging = program.run.trace.recording.paging
    return paging.page_bytes if paging else PagingTotals.page_bytes


def _places(program: Program) -> list[tuple[MeasuredRow, float]]:
    """Each row's faults without those of the loops inside it, the most first."""
    own = {it.row.id: it.figures.page_faults for it in program.rows() if it.figures.page_faults}
    entries = [it for it in program.rows() if it.row.id in own]
    for entry in entries:
        if entry.row.parent in own:
            own[entry.row.parent] -= entry.figures.page_faults or 0.0
    return sorted(((it, own[it.row.id]) for it in entries), key=lambda place: -place[1])


def _by_the_system(program: Program, places: list[tuple[MeasuredRow, float]]) -> _Faults | None:
    """Of a whole launched program, under any sampler. Each process needs pages of its own."""
    trace = program.run.trace
    if (paging := trace.recording.paging) is None or not paging.peak_bytes:
        return None
    parts = (trace.subject.ranks or 1) * len(trace.repeat_slices)
    processes = max(1.0, len({it.pid for it in program.run.threads}) / parts)
    repeats = paging.page_faults * paging.page_bytes / (paging.peak_bytes * processes)
    count = sum(count for _, count in places) or paging.page_faults * parts
    return _Faults(count, repeats, paging.peak_bytes * parts * processes)


def _by_the_loops(program: Program, places: list[tuple[MeasuredRow, float]]) -> _Faults | None:
    """From the loops that fault in more than the addresses that they cover."""
    count = held_bytes = 0.0
    processes = len({it.pid for it in program.run.threads}) or 1
    for entry, own in places:
        footprint_bytes = entry.figures.work.footprint_bytes if entry.figures.work else None
        if (
            footprint_bytes
            and own * _page_bytes(program) >= _LEAST_REPEATS * footprint_bytes * processes
        ):
            count, held_bytes = count + own, held_bytes + footprint_bytes
    held_bytes *= processes
    return _Faults(count, count * _page_bytes(program) / held_bytes, held_bytes) if count else None
