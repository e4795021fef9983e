"""Takes the quick probe. Both kinds raise NoProbeError rather than give doubtful figures."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from profile_codelet.profiler.machine.arena import Arena
from profile_codelet.profiler.machine.core_timings import measure_core_timings
from profile_codelet.profiler.machine.peak import vector_widths
from profile_codelet.profiler.machine.quick import guard, hierarchy, loops, room
from profile_codelet.profiler.machine.quick.team import TimedLoop, time_together
from profile_codelet.profiler.model.ceilings import Ceilings, LevelCeiling
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.machine import Peak
from profile_codelet.profiler.system.cpu import describe_cpu

_ROUNDS = 3
_TRIAL_TURNS = 6


def probe_alone() -> Ceilings:
    cpu = describe_cpu()
    with _guarded(1) as size_bytes:
        memory = Arena(size_bytes).view
        sizes = hierarchy.cache_sizes(cpu, memory)
        inside = [min(size, size_bytes) for size in hierarchy.working_sets_inside(sizes, 1)]
        levels = [
            LevelCeiling(
                f"L{n}", size, 0, hierarchy.cache_latency_ns(memory[:used], cpu.line_bytes)
            )
            for n, (size, used) in enumerate(zip(sizes, inside, strict=True), 1)
        ]
        latency_ns = hierarchy.memory_latency_ns(memory, cpu.line_bytes)
        found = _rates(1, [*levels, LevelCeiling("Memory", None, 0, latency_ns)], lambda: memory)
        found = replace(found, timings=measure_core_timings())
        if len(sizes) < 2:
            return found
        *nearer, last, beyond = found.levels
        miss_ns = 1 / (beyond.one_stream_gb_per_s or beyond.gb_per_s)
        usable = hierarchy.usable_bytes(memory, inside[-1], sizes[-1], 1 / last.gb_per_s, miss_ns)
        return replace(found, levels=(*nearer, replace(last, size_bytes=usable), beyond))


def probe_together(threads: int, alone: Ceilings) -> Ceilings:
    """The sizes and latencies stay those of `alone`."""
    with _guarded(threads) as size_bytes:
        return _rates(threads, alone.levels, lambda: Arena(size_bytes).view)


@contextlib.contextmanager
def _guarded(threads: int) -> Iterator[int]:
    """Yields the size of each thread's buffer. A busy machine shows before that is filled."""
    room.check_cpu_room(threads)
    size_bytes = room.buffer_bytes(describe_cpu(), threads)
    try:
        _try_the_cores(threads)
    except guard.NoProbeError:
        _try_the_cores(threads)  # What the program's end set off, such as a pipe's reader, is over.
    before = guard.read_load()
    try:
        yield size_bytes
    except UserError as error:
        raise guard.NoProbeError("the probe could not have its memory") from error
    guard.check_load(before, guard.read_load())


def _try_the_cores(threads: int) -> None:
    trial = time_together(threads, 1, lambda: [loops.cycles()._replace(turns=_TRIAL_TURNS)])
    guard.check_core_share(trial.core_share)


def _rates(
    threads: int, levels: Sequence[LevelCeiling], buffer: Callable[[], memoryview]
) -> Ceilings:
    widths = vector_widths()
    sizes = [level.size_bytes for level in levels if level.size_bytes]
    inside = hierarchy.working_sets_inside(sizes, threads)
    timings = time_together(threads, _ROUNDS, lambda: _timed_loops(buffer(), widths, inside))
    guard.check_core_share(timings.core_share)
    for widest_peak_or_memory in (len(widths), -1):
        guard.check_scatter(timings.bursts_ns[widest_peak_or_memory])
    times_ns = map(timings.typical_ns, range(len(timings.bursts_ns)))
    clock_ghz = 1 / next(times_ns)
    gflops = {bits: 2 * (bits // 32) / next(times_ns) for bits in widths}
    *caches, memory = (
        replace(
            level,
            gb_per_s=1 / next(times_ns),
            write_gb_per_s=1 / next(times_ns),
            scattered_ns=next(times_ns),
        )
        for level in levels
    )
    most_gb_per_s = max(memory.gb_per_s, 1 / next(times_ns))
    memory = replace(memory, gb_per_s=most_gb_per_s, one_stream_gb_per_s=memory.gb_per_s)
    peaks = tuple(Peak(bits, rate, rate / clock_ghz) for bits, rate in gflops.items())
    return Ceilings(clock_ghz, threads, peaks, (*caches, memory), is_quick=True)


def _timed_loops(
    memory: memoryview, widths: Sequence[int], inside_bytes: Sequence[int]
) -> list[TimedLoop]:
    """The clock, the peaks, each level's reads, writes and scattered loads, and four streams."""
    line_bytes = describe_cpu().line_bytes
    timed = [loops.cycles(), *map(loops.multiply_adds, widths)]
    for size in inside_bytes:
        timed += [loops.cached_bytes(memory[:size], writing) for writing in (False, True)]
        timed.append(loops.scattered_lines(memory[:size], line_bytes))
    walk = loops.MemoryWalk(memory)
    timed += [walk.one_stream(writing) for writing in (False, True)]
    return [*timed, loops.scattered_lines(memory, line_bytes), walk.four_streams()]
