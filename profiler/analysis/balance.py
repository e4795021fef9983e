"""How evenly a parallel row's work is spread: the slowest thread's time over the mean.

The mean includes idle workers, which by their nature leave no sample in the row. A thread counts
as one if it lived while the row ran, did little else meanwhile, and belongs to the same pool as
a thread that did run it. A library's helper, which never works, is not one.
"""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate

from profile_codelet.profiler.analysis.pools import ThreadPools
from profile_codelet.profiler.analysis.tally import Tally
from profile_codelet.profiler.model.code import Function
from profile_codelet.profiler.model.profile import Trace
from profile_codelet.profiler.model.recording import NO_THREAD

WAITING_CATEGORIES = frozenset({"OMP", "MPI", "Pthread", "System"})
# The bodies that gcc, clang, Intel's compiler and Numba outline for a team of threads.
PARALLEL_BODY_MARKS = ("._omp_fn.", "omp_outlined", "__par_region", "__par_loop", "parfor")
LEAST_SAMPLES = 20
IDLE_SHARE_OF_SLOWEST = 0.25
_OF_A_TEAM = frozenset({"Exe", "Math", "OMP"})
_BUSY_SHARE = 0.05
_TEAM_START_SPREAD_S = 0.002

SliceSpan = tuple[int, int]
"""The first and the last time slice in which a row ran."""


class Balance:
    """A pool's work is added up once, so a row costs no more than its own threads do."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._threads = trace.recording.threads
        codelet = trace.subject.codelet
        tids = set(codelet.worker_tids) if codelet else set()
        self._known_team = {i for i, thread in enumerate(self._threads) if thread.tid in tids}
        self._pools = ThreadPools(self._threads)
        self._work_by_key: dict[object, Sequence[float]] = {}

    def imbalance(self, function: Function, row: Tally, whole_function: Tally) -> float | None:
        """None for a row that is not parallel, or has too few samples to tell."""
        seconds = {thread: s for thread, s in row.by_thread.items() if thread != NO_THREAD}
        if row.hits < LEAST_SAMPLES or not any(seconds.values()) or len(self._threads) < 2:
            return None
        slowest_s = max(seconds.values())
        if seconds.keys() <= self._known_team:
            team = len(self._known_team)
        else:
            span = min(row.by_slice), max(row.by_slice)
            outlined = any(mark in function.symbol for mark in PARALLEL_BODY_MARKS)
            pool = self._pools.pool_of(seconds.keys(), outlined)
            everyone = self._sorted_work_s((pool, span), self._pools.threads_in(pool), span)
            in_function = self._sorted_work_s(
                (pool, span, id(whole_function)),
                (it for it in whole_function.by_thread if self._pools.holds(pool, it)),
                span,
            )
            idle_s = IDLE_SHARE_OF_SLOWEST * slowest_s
            idle_others = bisect_left(everyone, idle_s) - bisect_left(in_function, idle_s)
            came_or_went = sum(not self._lived_during(thread, span) for thread in seconds)
            team = len(in_function) + idle_others + came_or_went
        return slowest_s / (sum(seconds.values()) / team) if team > 1 else None

    def _sorted_work_s(
        self, key: object, threads: Iterable[int], span: SliceSpan
    ) -> Sequence[float]:
        """The seconds of work in the span, sorted, of each of the threads that lived then."""
        if key not in self._work_by_key:
            team = (it for it in threads if it in self._workers and self._lived_during(it, span))
            work_s = (self._work_s(it, span) for it in team)
            self._work_by_key[key] = array("d", sorted(work_s))
        return self._work_by_key[key]

    def _lived_during(self, index: int, span: SliceSpan) -> bool:
        thread = self._threads[index]
        middle_s = (span[0] + span[1] + 1) / 2 * self._trace.recording.slice_s
        return thread.started_s <= middle_s <= thread.ended_s

    def _work_s(self, thread: int, span: SliceSpan) -> float:
        until_s = self._worked_until_s.get(thread)
        return until_s[span[1] + 1] - until_s[span[0]] if until_s else 0.0

    @cached_property
    def _workers(self) -> set[int]:
        """Those seen in the program's code or in OpenMP, busy ones, and each process's first."""
        code, samples = self._trace.code, self._trace.recording.samples
        counts = [code.functions[place.function].category in _OF_A_TEAM for place in code.places]
        seen = {it.thread for it in samples if it.hits and counts[it.frame]}
        busy_s = _BUSY_SHARE * max((it[-1] for it in self._worked_until_s.values()), default=0.0)
        seen.update(thread for thread, it in self._worked_until_s.items() if it[-1] >= busy_s)
        first = {index for index, it in enumerate(self._threads) if it.tid == it.pid}
        # A runtime makes its team in one go, so one that started with a worker is a worker.
        starts_s = sorted(self._threads[it].started_s for it in seen - first - {NO_THREAD})
        with_them = {
            index
            for index, it in enumerate(self._threads)
            if bisect_left(starts_s, it.started_s - _TEAM_START_SPREAD_S)
            < bisect_left(starts_s, it.started_s + _TEAM_START_SPREAD_S)
        }
        return seen | first | with_them

    @cached_property
    def _worked_until_s(self) -> dict[int, list[float]]:
        """By thread, its seconds of work before each slice."""
        works = working_frames(self._trace)
        slices = len(self._trace.recording.serial_s)
        work_s: defaultdict[int, list[float]] = defaultdict(lambda: [0.0] * slices)
        for sample in self._trace.recording.samples:
            if works[sample.frame]:
                work_s[sample.thread][sample.slice] += sample.cpu_s
        return {thread: list(accumulate(it, initial=0.0)) for thread, it in work_s.items()}


def working_frames(trace: Trace) -> list[bool]:
    """By frame: whether it is sampled code that does something other than wait."""
    works = [
        sampled.category not in WAITING_CATEGORIES
        and trace.recording.modules[sampled.module].kind != "unsampled"
        for sampled in trace.code.functions
    ]
    return [works[place.function] for place in trace.code.places]
