"""Moves the time that threads spent in Numba's compiler to one row.

Most of the compiler is Python, whose samples look like the program's own. The agent says when
each thread was compiling, and for how much CPU time. In a slice that a compilation covers only in
part, that much is taken from the samples: LLVM's, which always count, then in proportion from the
interpreter's, then from other libraries'. JIT code is never touched.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from profile_codelet.profiler.model.recording import Frame, Module, Recording, SampleGroup
from profile_codelet.profiler.runtimes.numba.journals import Compilation

COMPILER = Module("[JIT compile]", "", "compiler")
_LLVMLITE = "libllvmlite"
_LLVM = (_LLVMLITE, "libLLVM")
_INTERPRETER = ("python", "libpython", "libc.", "libc-", "libstdc++", "ld-", "_ctypes", "libffi")
_WHOLE_SLICE = 0.999


def has_llvmlite(recording: Recording) -> bool:
    return any(module.name.startswith(_LLVMLITE) for module in recording.modules)


def gather_compile_time(recording: Recording, compilations: Iterable[Compilation]) -> Recording:
    budgets = _budgets(recording, compilations)
    if not budgets and not has_llvmlite(recording):
        return recording
    ranks = [_rank(module) for module in recording.modules]
    kept: list[SampleGroup] = []
    suspects: dict[tuple[int, int], tuple[list[SampleGroup], ...]] = defaultdict(
        lambda: ([], [], [])
    )
    for sample in recording.samples:
        rank = ranks[recording.frames[sample.frame].module]
        key = sample.thread, sample.slice
        if rank is not None and sample.hits and (rank == 0 or key in budgets):
            suspects[key][rank].append(sample)
        else:
            kept.append(sample)
    for key, groups in suspects.items():
        kept.extend(_divide(groups, budgets.get(key, 0.0), len(recording.frames)))
    return replace(
        recording,
        modules=(*recording.modules, COMPILER),
        frames=(*recording.frames, Frame(len(recording.modules), 0)),
        samples=tuple(kept),
    )


def _rank(module: Module) -> int | None:
    """The lower, the likelier that a sample here is the compiler's."""
    if module.kind not in ("file", "vdso"):
        return None
    return 0 if module.name.startswith(_LLVM) else 1 if module.name.startswith(_INTERPRETER) else 2


def _budgets(
    recording: Recording, compilations: Iterable[Compilation]
) -> dict[tuple[int, int], float]:
    """CPU seconds of compilation by thread and slice; infinite where it fills the slice."""
    threads = {(thread.pid, thread.tid): index for index, thread in enumerate(recording.threads)}
    budgets: dict[tuple[int, int], float] = defaultdict(float)
    for pid, tid, started_unix_s, ended_unix_s, cpu_s in compilations:
        start = (started_unix_s - recording.started_unix_s) / recording.slice_s
        end = (ended_unix_s - recording.started_unix_s) / recording.slice_s
        if (pid, tid) not in threads or end <= max(start, 0):
            continue
        for index in range(max(int(start), 0), min(int(end) + 1, len(recording.serial_s))):
            overlap = min(end, index + 1) - max(start, index)
            share_s = cpu_s * overlap / (end - start) if overlap < _WHOLE_SLICE else float("inf")
            budgets[threads[pid, tid], index] += share_s
    return budgets


def _divide(
    groups: Iterable[list[SampleGroup]], budget_s: float, frame: int
) -> Iterator[SampleGroup]:
    """Whole hits move to `frame`; what rounding leaves over is carried to the next sample."""
    for rank, group in enumerate(groups):
        total_s = sum(sample.cpu_s for sample in group)
        share = 1.0 if rank == 0 or budget_s >= total_s else max(budget_s, 0.0) / (total_s or 1.0)
        budget_s -= total_s
        owed_hits = 0.0
        for sample in group:
            owed_hits += share * sample.hits
            moved_hits = max(0, min(round(owed_hits), sample.hits))
            owed_hits -= moved_hits
            if moved_hits:
                yield _part(sample, moved_hits)._replace(frame=frame)
            if moved_hits < sample.hits:
                yield _part(sample, sample.hits - moved_hits)


def _part(sample: SampleGroup, hits: int) -> SampleGroup:
    share = hits / sample.hits
    return sample._replace(
        hits=hits, cpu_s=sample.cpu_s * share, elapsed_s=sample.elapsed_s * share
    )
