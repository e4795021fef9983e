"""Findings on threads that wait for one another."""

import math
import re
from collections.abc import Iterator, Sequence

from profile_codelet.profiler.analysis.findings import safety
from profile_codelet.profiler.analysis.findings.program import Advice, MeasuredRow, Program
from profile_codelet.profiler.model.diagnosis import Finding

SPIN_KINDS = {"openmp_spin": "OMP", "mpi_wait": "MPI"}
THREAD_KINDS = ("imbalance", "serial", *SPIN_KINDS)
_LEAST_IMBALANCE = 1.15
_CHANCE_DEVIATIONS = 2.0
_LEAST_SPIN_PCT = 10.0
_LEAST_SERIAL_PCT = 15.0
_LEAST_PARALLEL_PCT = 5.0
_LEAST_PARALLEL_CYCLES = 50_000
"""For each entry of a loop: some ten times what it takes to start and stop a team."""
_LEAST_IDLE_PCT = 30.0
_MINOR_PART_OF_IDLE = 0.1
_BLOCKED = "slept, or waited for input, a lock or a child"
_PREEMPTED = "was ready but had no core"
_DYNAMIC = re.compile(r"schedule\s*\(.*(dynamic|guided)", re.IGNORECASE)
_OPENBLAS_WAIT = re.compile(r"blas_thread_server|exec_blas(_async_wait)?")

_BALANCE: Advice = {
    "c": "Share the work out evenly or in small pieces: in OpenMP, schedule(dynamic) or "
    "schedule(static, 1).",
    "cython": "Share the work out evenly or in small pieces: prange(..., schedule='dynamic').",
    "rust": "Share the work out evenly, or in small pieces that idle threads can take.",
    "numba": "Share the work out in small pieces with numba.set_parallel_chunksize, or order the "
    "prange so that long and short iterations alternate.",
}
_PARALLELISE: Advice = {
    "c": "Run this part on all threads too (#pragma omp parallel for), or shorten it.",
    "fortran": "Run this part on all threads too (!$omp parallel do), or shorten it.",
    "rust": "Run this part on all threads too, or shorten it.",
    "numba": "Run this part on all threads too (parallel=True and prange), or shorten it.",
    "cython": "Run this part on all threads too (prange with nogil=True), or shorten it.",
}
_SPIN_WORDS = {
    "openmp_spin": (
        "Time spinning in OpenMP",
        "Give each parallel region more work: parallelise an outer loop, join regions, and drop "
        "barriers with nowait. OMP_WAIT_POLICY=passive frees the cores of waiting threads.",
        "Waiting while another thread works costs CPU time only, and is not in the gain.",
        "Only a loop whose iterations are independent may be shared, and only a barrier after "
        "which no thread needs another's results may go.",
    ),
    "mpi_wait": (
        "Time waiting in MPI",
        "Even out the ranks' work, send fewer and larger messages, and compute between "
        "MPI_Isend or MPI_Irecv and the wait.",
        "The estimate assumes that no rank would wait at all.",
        "A buffer must be left alone until its message has been waited for.",
    ),
}


def waiting(program: Program) -> Iterator[Finding]:
    """Spinning is often only the sign of an imbalance or a serial part, which then speak for it."""
    # With its quota used up, a program gains only from using less CPU time.
    causes = [] if program.is_held_by_quota else [*_imbalance(program), *_serial(program)]
    yield from causes
    if not _spins_for_want_of_cores(program):
        yield from _spinning(program, sum(cause.estimated_gain_pct for cause in causes))


def _imbalance(program: Program) -> Iterator[Finding]:
    """One finding for each outermost loop whose threads finish at different times."""
    for entry in program.rows("loop"):
        ratio = entry.figures.imbalance
        if entry.row.depth != 1 or ratio is None or ratio < _LEAST_IMBALANCE:
            continue
        if not (seconds := program.seconds_by_thread(entry)):
            continue
        # The user shares out the work of ranks, but not that of a library's threads.
        is_shared_by_user = program.has_ranks or program.can_be_changed(entry.place[0])
        if not is_shared_by_user or program.category(entry) in SPIN_KINDS.values():
            continue
        slowest_s = max(seconds.values())
        if slowest_s - slowest_s / ratio < _chance_s(program, slowest_s):
            continue
        workers = round(ratio * sum(seconds.values()) / slowest_s)
        # Threads that do other work meanwhile, or have no core to run on, are not waiting.
        unused = max(0, 1 - _threads_running(program, entry) / min(workers, program.cores))
        function, loop = entry.place
        share_pct, advice = program.share_pct(entry), program.worded(_BALANCE, function)
        if _DYNAMIC.search(program.directives(entry)):
            advice = "Share the work out in smaller pieces, the longest ones first."
        yield Finding(
            "imbalance",
            function,
            loop,
            "Ranks out of balance" if program.has_ranks else "Threads out of balance",
            f"The slowest of {workers} spends {slowest_s:.3g} s here, {ratio:.2f} times the mean, "
            f"and the loop takes {share_pct:.0f}% of the elapsed time.",
            "Divide the work evenly among the ranks." if program.has_ranks else advice,
            share_pct * min(1 - 1 / ratio, unused),
        )


def _serial(program: Program) -> Iterator[Finding]:
    workers, alone = _loops_run_alone(program)
    shared = [(it, program.share_pct(it)) for top in alone for it in _outermost_free(program, top)]
    if not shared:
        return
    entry, share_pct = max(shared, key=lambda it: it[1])
    function, loop = entry.place
    serial_pct = _serial_pct(program, alone)
    yield Finding(
        "serial",
        function,
        loop,
        "Serial part holds up the threads",
        f"Only one thread works during {serial_pct:.0f}% of the run. This loop has "
        f"{entry.figures.inclusive_pct:.0f}% of the CPU time and {share_pct:.0f}% of the elapsed "
        "time.",
        _PARALLELISE[program.language(function)],
        min(share_pct, serial_pct) * (1 - 1 / _useful_threads(program, entry, workers)),
        f"The estimate assumes that it can be shared evenly among {workers:g} threads.",
        safety.independence_check(entry.dependence),
    )


def _loops_run_alone(program: Program) -> tuple[float, list[MeasuredRow]]:
    """With the size of the team. A program that never starts a thread chose not to."""
    working = [e for e in program.rows("function") if program.category(e) in ("Exe", "Math")]
    parallel = [entry for entry in working if entry.figures.threads > 1 and entry.figures.imbalance]
    if sum(e.figures.inclusive_pct for e in parallel) < _LEAST_PARALLEL_PCT:
        return 1, []
    workers = min(max(entry.figures.threads for entry in parallel), program.cores)
    alone = [
        entry
        for entry in program.rows("loop")
        if entry.row.depth == 1
        and len(program.seconds_by_thread(entry)) == 1
        and (entry.figures.imbalance or 1.0) < _LEAST_IMBALANCE
        and program.can_be_changed(entry.place[0])
    ]
    matters = _serial_pct(program, alone) >= _LEAST_SERIAL_PCT * program.running_share
    return workers, alone if matters and workers > 1 else []


def _serial_pct(program: Program, alone: list[MeasuredRow]) -> float:
    """Threads that take turns on a busy machine look serial, so there the loops tell."""
    if program.is_crowded:
        return sum(map(program.share_pct, alone))
    return (
        (program.run.serial_pct or 0.0) * program.run.trace.recording.wall_s / program.quiet_wall_s
    )


def _outermost_free(program: Program, entry: MeasuredRow) -> Iterator[MeasuredRow]:
    """The loops of a nest in which no dependence was seen, and that are worth a team's start."""
    work, tie = entry.figures.work, entry.dependence
    if not (tie.is_seen if tie else _has_recurrence(program, entry)):
        cycles = (
            (work.trips or math.inf) * (work.cycles_per_iteration or math.inf) if work else None
        )
        if cycles is None or cycles >= _LEAST_PARALLEL_CYCLES:
            yield entry
        return
    for inner in program.inner(entry):
        yield from _outermost_free(program, inner)


def _has_recurrence(program: Program, entry: MeasuredRow) -> bool:
    """By its code alone."""
    sampled = None if program.inner(entry) else program.loop_costs.hottest_copy(entry.figures.code)
    chain = program.loop_costs.of([sampled])[0].chain if sampled else None
    return chain is not None and chain.kind in ("recurrence", "chase")


def _useful_threads(program: Program, entry: MeasuredRow, workers: float) -> float:
    """Threads share the bandwidth of memory."""
    ceilings = program.ceilings
    if entry.figures.bound != "memory" or ceilings is None or not ceilings.levels_alone:
        return workers
    together = ceilings.threads * ceilings.levels[-1].gb_per_s
    return min(workers, max(1.0, together / ceilings.levels_alone[-1].gb_per_s))


def _spinning(program: Program, explained_pct: float) -> Iterator[Finding]:
    for kind, category in SPIN_KINDS.items():
        entries = program.functions_in(category)
        cpu_pct = sum(entry.figures.inclusive_pct for entry in entries)
        # A spinning thread has a share of the elapsed time only while no thread works.
        elapsed_pct = sum(map(program.share_pct, entries))
        unexplained_pct = max(elapsed_pct, cpu_pct * program.running_share - explained_pct)
        if unexplained_pct <= _LEAST_SPIN_PCT * program.running_share:
            continue
        title, advice, caveat, check = _SPIN_WORDS[kind]
        evidence = (
            f"The runtime takes {cpu_pct:.0f}% of the CPU time, and during {elapsed_pct:.0f}% of "
            "the elapsed time no thread does anything else."
        )
        # Every rank has work of its own; an OpenMP worker may have none to go on with.
        gain_pct = unexplained_pct if category == "MPI" else elapsed_pct
        if program.is_held_by_quota:
            gain_pct, caveat = unexplained_pct, "Spinning uses up the CPU quota, as work does."
        yield Finding(kind, None, None, title, evidence, advice, gain_pct, caveat, check)


def waiting_notes(program: Program, findings: Sequence[Finding]) -> Iterator[str]:
    """On waits that are no findings."""
    if any(it.kind == "oversubscription" for it in findings):
        return
    if note := _blas_note(program):
        yield note
    is_explained = any(it.kind in THREAD_KINDS for it in findings)
    spinning = (entry for it in SPIN_KINDS.values() for entry in program.functions_in(it))
    cpu_pct = sum(it.figures.inclusive_pct for it in spinning)
    if cpu_pct > _LEAST_SPIN_PCT and not is_explained:
        start = f"Threads spend {cpu_pct:.0f}% of the CPU time waiting for one another"
        if _spins_for_want_of_cores(program):
            yield (
                f"{start}, but they also waited {program.ready_s:.2g} s for a core, which may be "
                "the cause. Record again with a free core for each."
            )
        else:
            yield f"{start}. That costs cores, but hardly any elapsed time."
    for entry in _loops_run_alone(program)[1]:
        tie, share_pct = entry.dependence, program.share_pct(entry)
        if tie and tie.is_seen and share_pct >= _LEAST_SERIAL_PCT * program.running_share:
            yield (
                f"In {entry.row.function}, {entry.name} runs on one thread for {share_pct:.0f}% of "
                f"the time. Don't share it among threads as it is: {safety.TIES[tie.kind]}."
            )


def _spins_for_want_of_cores(program: Program) -> bool:
    return program.is_crowded and not program.is_held_by_quota


def _blas_note(program: Program) -> str | None:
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
            "elapsed time. Faster code shortens that time too."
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
    return f"{start}: {cause}. The gains are estimated as if it had never waited for a core."


def _chance_s(program: Program, seconds: float) -> float:
    """How far off a thread's time may be, only because it was counted in samples."""
    return _CHANCE_DEVIATIONS * math.sqrt(seconds / program.run.trace.recording.frequency_hz)


def _threads_running(program: Program, entry: MeasuredRow) -> float:
    """How many threads were at work, on average, while this row was."""
    elapsed_s = program.share_pct(entry) * program.quiet_wall_s
    return entry.figures.inclusive_pct * program.run.cpu_s / elapsed_s if elapsed_s else 0.0
