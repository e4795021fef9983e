"""This machine's ceilings for a number of threads, from kept probes and new quick ones."""

from dataclasses import replace

from profile_codelet.profiler.machine.quick.store import load_quick_probes, save_quick_probe
from profile_codelet.profiler.machine.store import load_machine
from profile_codelet.profiler.model.ceilings import Ceilings, LevelCeiling
from profile_codelet.profiler.model.machine import Level, Machine

_NEAR_THREADS = 0.125
"""A run of many threads has a few more or fewer running each time, and needs no probe for each."""

_unkept: dict[int, Ceilings] = {}
"""Where the cache can't be written, a command that records several times still probes once."""


def ceilings_of(machine: Machine) -> Ceilings:
    clock_ghz = machine.clock_ghz
    levels = (
        LevelCeiling(
            level.name,
            level.size_bytes,
            max(level.read_bytes_per_cycle, level.streams_bytes_per_cycle or 0) * clock_ghz,
            level.latency_ns,
            level.write_bytes_per_cycle * clock_ghz,
            level.scattered_cycles / clock_ghz if clock_ghz else 0.0,
            level.streams_bytes_per_cycle and level.read_bytes_per_cycle * clock_ghz,
        )
        for level in machine.levels
    )
    return Ceilings(clock_ghz, 1, machine.peaks, tuple(levels), timings=machine.timings)


def level_of(ceilings: Ceilings, index: int) -> Level:
    """In cycles, as the cost model takes it."""
    level, clock_ghz = ceilings.levels[index], ceilings.clock_ghz
    return Level(
        level.name,
        level.size_bytes,
        level.latency_ns * clock_ghz,
        level.latency_ns,
        (level.one_stream_gb_per_s or level.gb_per_s) / clock_ghz,
        (level.write_gb_per_s or level.gb_per_s) / clock_ghz,
        (level.scattered_ns or level.latency_ns) * clock_ghz,
        level.one_stream_gb_per_s and level.gb_per_s / clock_ghz,
    )


def kept_ceilings(threads: int | None) -> Ceilings | None:
    """For about that many threads, or else the next more, or else the most. None asks for those.

    `Ceilings.threads` says which it is. A full probe comes before a quick one of one thread.
    """
    kept = load_quick_probes() | _unkept
    if (machine := load_machine()) and (full := ceilings_of(machine)).is_sound:
        # A full probe of an earlier release has no timings, and a quick one then adds them.
        kept[1] = replace(full, timings=full.timings or (kept[1].timings if 1 in kept else None))
    if (alone := kept.get(1)) is None:
        return None
    # A full probe may have come since, and found other levels than the system reports.
    counts = [count for count, it in kept.items() if len(it.levels) == len(alone.levels)]
    wanted = threads or max(counts)
    enough = [count for count in counts if count >= wanted * (1 - _NEAR_THREADS)]
    count = min(enough, key=lambda count: abs(count - wanted), default=max(counts))
    return alone if count == 1 else _joined(kept[count], alone)


def are_for(ceilings: Ceilings | None, threads: int) -> bool:
    return ceilings is not None and abs(ceilings.threads - threads) <= _NEAR_THREADS * threads


def are_complete_for(ceilings: Ceilings | None, threads: int) -> bool:
    """Whether a quick probe would add nothing."""
    return ceilings is not None and ceilings.timings is not None and are_for(ceilings, threads)


def probe_and_keep_ceilings(threads: int) -> None:
    """Measures what is not kept yet: one thread, and then that many. Raises NoProbeError."""
    from profile_codelet.profiler.machine.quick.probe import probe_alone, probe_together

    alone = kept_ceilings(1)
    if alone is None or alone.timings is None:
        quick = _kept(probe_alone())
        alone = kept_ceilings(1) or quick
    if not are_for(kept_ceilings(threads), threads):
        _kept(probe_together(threads, alone))


def _kept(ceilings: Ceilings) -> Ceilings:
    try:
        save_quick_probe(ceilings)
    except OSError:
        _unkept[ceilings.threads] = ceilings
    return ceilings


def _joined(together: Ceilings, alone: Ceilings) -> Ceilings:
    levels = (
        replace(shared, name=own.name, size_bytes=own.size_bytes, latency_ns=own.latency_ns)
        for shared, own in zip(together.levels, alone.levels, strict=True)
    )
    return replace(together, levels=tuple(levels), levels_alone=alone.levels, timings=alone.timings)
