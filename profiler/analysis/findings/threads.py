"""Findings on threads that wait for one another."""

import math
import re
from collections.abc import Iterator

from profile_codelet.profiler.analysis.findings.hot_loops import Advice
from profile_codelet.profiler.analysis.findings.program import MeasuredRow, Program
from profile_codelet.profiler.model.diagnosis import Finding

SPIN_KINDS = {"openmp_spin": "OMP", "mpi_wait": "MPI"}
_LEAST_IMBALANCE = 1.15
_CHANCE_DEVIATIONS = 2.0
_LEAST_SPIN_PCT = 10.0
_LEAST_SERIAL_PCT = 15.0
_LEAST_PARALLEL_PCT = 5.0
_LEAST_IDLE_PCT = 30.0
_MINOR_PART_OF_IDLE = 0.1
_BLOCKED = "slept, or waited for input, a lock or a child"
_PREEMPTED = "was ready but had no core"
_OPENBLAS_WAIT = re.compile(r"blas_thread_server|exec_blas(_async_wait)?")

_BALANCE: Advice = {
    "c": "Share the work out evenly or in small pieces: in OpenMP, schedule(dynamic) or "
    "schedule(static, 1).",
    "rust": "Share the work out evenly, or in small pieces that idle threads can take.",
    "numba": "Share the work out in small pieces with numba.set_parallel_chunksize, or order the "
    "prange so that long and short iterations alternate.",
}
_PARALLELISE: Advice = {
    "c": "Run this part on all threads too (#pragma omp parallel for), or shorten it.",
    "fortran": "Run this part on all threads too (!$omp parallel do), or shorten it.",
    "rust": "Run this part on all threads too, or shorten it.",
    "numba": "Run this part on all threads too (parallel=True and prange), or shorten it.",
}
_SPIN_WORDS = {
    "openmp_spin": (
        "Time spinning in OpenMP",
        "Give each parallel region more work: parallelise an outer loop, join regions, and drop "
        "barriers with nowait. OMP_WAIT_POLICY=passive frees the cores of waiting threads.",
        "Waiting while another thread works costs CPU time only, and is not in the gain.",
    ),
    "mpi_wait": (
        "Time waiting in MPI",
        "Even out the ranks' work, send fewer and larger messages, and compute between "
        "MPI_Isend or MPI_Irecv and the wait.",
        "The estimate assumes that no rank would wait at all.",
    ),
}


def waiting(program: Program) -> Iterator[Finding]:
    """Spinning is often only the sign of an imbalance or a serial part, which then speak for it."""
    # With its quota used up, a program gains only from using less CPU time.
    causes = [] if program.is_held_by_quota else [*_imbalance(program), *_serial(program)]
    yield from causes
    yield from _spinning(program, sum(cause.estimated_gain_pct for cause in causes))


def _imbalance(program: Program) -> Iterator[Finding]:
    """One finding for each outermost loop whose threads finish at different times."""
    for entry in program.rows("loop"):
        ratio = entry.figures.imbalance
        if entry.row.depth != 1 or ratio is None or ratio < _LEAST_IMBALANCE:
            continue
        if not (seconds := _inclusive_seconds(program, entry)):
            continue
        # The user shares out the work of ranks, but not that of a library's threads.
        is_shared_by_user = _has_ranks(program) or program.can_be_changed(entry.place[0])
        if not is_shared_by_user or program.category(entry) in SPIN_KINDS.values():
            continue
        slowest_s = max(seconds.values())
        if slowest_s - slowest_s / ratio < _chance_s(program, slowest_s):
            continue
        workers = round(ratio * sum(seconds.values()) / slowest_s)
        # Threads that do other work meanwhile, or have no core to run on, are not waiting.
        unused = max(0, 1 - _threads_running(program, entry) / min(workers, _cores(program)))
        function, loop = entry.place
        advice = _BALANCE.get(program.language(function), _BALANCE["c"])
        yield Finding(
            "imbalance",
            function,
            loop,
            "Ranks out of balance" if _has_ranks(program) else "Threads out of balance",
            f"The slowest of {workers} spends {slowest_s:.3g} s here, {ratio:.2f} times the mean, "
            f"and the loop takes {entry.figures.elapsed_pct:.0f}% of the elapsed time.",
            "Divide the work evenly among the ranks." if _has_ranks(program) else advice,
            entry.figures.elapsed_pct * min(1 - 1 / ratio, unused),
        )


def _serial(program: Program) -> Iterator[Finding]:
    """For a program that has parallel work too: one that never starts a thread chose not to."""
    working = [e for e in program.rows("function") if program.category(e) in ("Exe", "Math")]
    parallel = [entry for entry in working if entry.figures.threads > 1 and entry.figures.imbalance]
    serial_pct = program.run.serial_pct or 0.0
    if sum(e.figures.inclusive_pct for e in parallel) < _LEAST_PARALLEL_PCT:
        return
    workers = min(max(entry.figures.threads for entry in parallel), _cores(program))
    alone = [
        entry
        for entry in program.rows("loop")
        if entry.row.depth == 1
        and len(_inclusive_seconds(program, entry)) == 1
        and (entry.figures.imbalance or 1.0) < _LEAST_IMBALANCE
        and program.can_be_changed(entry.place[0])
    ]
    if serial_pct < _LEAST_SERIAL_PCT * program.running_share or workers <= 1 or not alone:
        return
    entry = max(alone, key=lambda entry: entry.figures.elapsed_pct)
    function, loop = entry.place
    yield Finding(
        "serial",
        function,
        loop,
        "Serial part holds up the threads",
        f"Only one thread works during {serial_pct:.0f}% of the run. This loop has "
        f"{entry.figures.inclusive_pct:.0f}% of the CPU time and "
        f"{entry.figures.elapsed_pct:.0f}% of the elapsed time.",
        _PARALLELISE[program.language(function)],
        min(entry.figures.elapsed_pct, serial_pct) * (1 - 1 / workers),
        f"The estimate assumes that it can be shared evenly among {workers:g} threads.",
    )


def _spinning(program: Program, explained_pct: float) -> Iterator[Finding]:
    for kind, category in SPIN_KINDS.items():
        entries = program.functions_in(category)
        cpu_pct = sum(entry.figures.inclusive_pct for entry in entries)
        # A spinning thread has a share of the elapsed time only while no thread works.
        elapsed_pct = sum(entry.figures.elapsed_pct for entry in entries)
        unexplained_pct = max(elapsed_pct, cpu_pct * program.running_share - explained_pct)
        if unexplained_pct <= _LEAST_SPIN_PCT * program.running_share:
            continue
        title, advice, caveat = _SPIN_WORDS[kind]
        evidence = (
            f"The runtime takes {cpu_pct:.0f}% of the CPU time, and during {elapsed_pct:.0f}% of "
            "the elapsed time no thread does anything else."
        )
        # Every rank has work of its own; an OpenMP worker may have none to go on with.
        gain_pct = unexplained_pct if category == "MPI" else elapsed_pct
        if program.is_held_by_quota:
            gain_pct, caveat = unexplained_pct, "Spinning uses up the CPU quota, as work does."
        yield Finding(kind, None, None, title, evidence, advice, gain_pct, caveat)


def blas_note(program: Program) -> str | None:
    """Not a finding: the samples don't tell whether the calls gain from their threads."""
    waits = (e for e in program.rows("function") if _OPENBLAS_WAIT.fullmatch(e.row.function))
    cpu_pct = sum(entry.figures.inclusive_pct for entry in waits)
    if cpu_pct <= _LEAST_SPIN_PCT:
        return None
    return (
        f"OpenBLAS's threads spend {cpu_pct:.0f}% of the CPU time waiting for work or for one "
        "another. If its calls are small or the cores are shared, try OPENBLAS_NUM_THREADS=1."
    )


def idle_note(program: Program) -> str | None:
    """Not a finding: that time belongs to no row."""
    run, wall_s = program.run, program.run.trace.recording.wall_s
    if not run.idle_s or 100 * run.idle_s < _LEAST_IDLE_PCT * wall_s:
        return None
    if program.is_held_by_quota and run.preempted_s != 0:
        stopped_s = run.preempted_s or run.idle_s
        return (
            f"The CPU quota stopped all threads during up to {stopped_s / wall_s:.0%} of the "
            "elapsed time. Faster code shortens that time too, which the estimated gains leave out."
        )
    start = f"No thread ran during {run.idle_s / wall_s:.0%} of the elapsed time"
    unchanged = "The estimated gains leave that time as it is."
    if run.preempted_s is None or run.blocked_s is None:
        return f"{start} (sleep, input and output, or a busy machine). {unchanged}"
    if run.preempted_s < _MINOR_PART_OF_IDLE * run.idle_s:
        return f"{start}: the program {_BLOCKED}. {unchanged}"
    cause = f"the program {_PREEMPTED}"
    if run.blocked_s >= _MINOR_PART_OF_IDLE * run.idle_s:
        cause = (
            f"for {run.blocked_s / wall_s:.0%} the program {_BLOCKED}, and for "
            f"{run.preempted_s / wall_s:.0%} it {_PREEMPTED}"
        )
    return (
        f"{start}: {cause}. Faster code also shortens the wait for a core, which the estimated "
        "gains leave out."
    )


def _chance_s(program: Program, seconds: float) -> float:
    """How far off a thread's time may be, only because it was counted in samples."""
    return _CHANCE_DEVIATIONS * math.sqrt(seconds / program.run.trace.recording.frequency_hz)


def _inclusive_seconds(program: Program, entry: MeasuredRow) -> dict[str, float]:
    seconds = dict(entry.figures.thread_s)
    rows = program.profile.rows
    for row in map(rows.__getitem__, range(entry.row.id + 1, len(rows))):
        if row.depth <= entry.row.depth:
            break
        for thread, own_s in (row.runs[0].thread_s if row.runs[0] else {}).items():
            seconds[thread] = seconds.get(thread, 0.0) + own_s
    return seconds


def _threads_running(program: Program, entry: MeasuredRow) -> float:
    """How many threads were at work, on average, while this row was."""
    elapsed_s = entry.figures.elapsed_pct * program.run.trace.recording.wall_s
    return entry.figures.inclusive_pct * program.run.cpu_s / elapsed_s if elapsed_s else 0.0


def _has_ranks(program: Program) -> bool:
    return len({thread.rank for thread in program.run.threads} - {None}) > 1


def _cores(program: Program) -> float:
    """Ranks may be pinned to a core each, or lie on other machines."""
    cores = len(program.run.threads) if _has_ranks(program) else program.processor.cores
    return min(cores, program.run.trace.subject.cpu_quota or cores)
