"""The finding on a library's pools that have more threads than there are cores."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from profile_codelet.profiler.analysis.findings.program import Program
from profile_codelet.profiler.analysis.python.lines import function_name
from profile_codelet.profiler.model.diagnosis import Finding
from profile_codelet.profiler.model.python import NO_PYTHON, PythonPlace
from profile_codelet.profiler.model.recording import SampleGroup

_POOL_LIBRARY = re.compile(r"lib(\w*blas\w*|blis|mkl|torch)")
_WAITS = re.compile(r"blas_thread_server|exec_blas|inner_(advanced_|basic_)?thread|_*sched_yield")
_LEAST_THREADS_PER_CORE, _LEAST_USE_OF_CORES = 1.4, 0.7
_SAVED, _LEAST_LINE_SHARE = 0.8, 0.1


def too_many_threads(program: Program) -> Iterator[Finding]:
    """The gain is the time in which they spin or yield, in slices where they are too many."""
    if not (program.is_crowded or program.is_held_by_quota):
        return
    trace, cores = program.run.trace, program.cores
    recording, functions = trace.recording, trace.code.functions
    in_pool = [bool(_POOL_LIBRARY.match(recording.modules[it.module].name)) for it in functions]
    waits = [it.category == "OMP" or bool(_WAITS.match(it.function.name)) for it in functions]
    by_slice: defaultdict[int, list[tuple[SampleGroup, int]]] = defaultdict(list)
    for sample in recording.samples:
        by_slice[sample.slice].append((sample, trace.code.places[sample.frame].function))
    if not any(in_pool):
        return
    wasted_s: defaultdict[int, float] = defaultdict(float)  # By frame.
    most = 0
    for samples in by_slice.values():
        threads = {it.thread for it, function in samples if in_pool[function] or waits[function]}
        # On a machine that others keep busy, fewer threads are no cure.
        used = sum(it.cpu_s for it, _ in samples) / recording.slice_s / cores
        if len(threads) >= _LEAST_THREADS_PER_CORE * cores and used >= _LEAST_USE_OF_CORES:
            most = max(most, len(threads))
            yields = any(functions[at].function.name.endswith("sched_yield") for _, at in samples)
            for it, function in samples:
                if it.thread in threads and (waits[function] or (yields and not it.hits)):
                    wasted_s[it.frame] += it.cpu_s
    if not wasted_s:
        return
    share = sum(wasted_s.values()) / program.run.cpu_s
    processes = len({it.pid for it in program.run.threads if it.samples})
    yield Finding(
        "oversubscription",
        None,
        None,
        "More BLAS threads than cores",
        f"Up to {most} threads run in BLAS or OpenMP at once, on {cores:g} cores. They spend "
        f"{share:.0%} of the CPU time waiting for one another.",
        f"Set OPENBLAS_NUM_THREADS, MKL_NUM_THREADS and OMP_NUM_THREADS to "
        f"{1 if processes > 1 else max(1, int(cores))}, or to 1 where your own threads or "
        "processes fill the cores. In Python, threadpoolctl and torch.set_num_threads do the same.",
        _SAVED * 100 * share * program.running_share,
        check="Sums may be split in another way, which changes their rounding.",
        lines=_lines(program, wasted_s),
    )


def _lines(program: Program, by_frame_s: dict[int, float]) -> tuple[PythonPlace, ...]:
    recording = program.run.trace.recording
    if (stacks := recording.python) is None:
        return ()
    seconds: defaultdict[PythonPlace, float] = defaultdict(float)
    for frame, wasted_s in by_frame_s.items():
        if (own := stacks.own_frames[recording.frames[frame].python]) != NO_PYTHON:
            seconds[stacks.place_of(own)] += wasted_s
    least_s = _LEAST_LINE_SHARE * sum(by_frame_s.values())
    hot = (place for place, it in Counter(seconds).most_common() if it >= least_s)
    return tuple(replace(it, function=function_name(it.function)) for it in hot)
