"""How evenly a parallel row's work is spread: the slowest thread's time over the mean.

The mean includes idle workers, which by their nature leave no sample in the row. A thread counts
as one if it lived while the row ran, did little else meanwhile, and belongs to the same pool as
a thread that did run it.
"""

from bisect import bisect_left
from collections import defaultdict
from itertools import accumulate

from profile_codelet.profiler.analysis.tally import Tally
from profile_codelet.profiler.model.code import Function
from profile_codelet.profiler.model.profile import Trace
from profile_codelet.profiler.model.recording import NO_THREAD, Thread

WAITING_CATEGORIES = frozenset({"OMP", "MPI", "Pthread", "System"})
# The bodies that gcc, clang, Intel's compiler and Numba outline for a team of threads.
PARALLEL_BODY_MARKS = ("._omp_fn.", "omp_outlined", "__par_region", "__par_loop", "parfor")
LEAST_SAMPLES = 20
POOL_START_SPREAD_S = 0.1
IDLE_SHARE_OF_SLOWEST = 0.25


class Balance:
    def __init__(self, trace: Trace) -> None:
        self._threads = trace.recording.threads
        self._slice_s = trace.recording.slice_s
        self._worked_until_s = _cumulative_work_s(trace)
        codelet = trace.subject.codelet
        tids = set(codelet.worker_tids) if codelet else set()
        self._known_team = {i for i, thread in enumerate(self._threads) if thread.tid in tids}

    def imbalance(self, function: Function, row: Tally, whole_function: Tally) -> float | None:
        """None for a row that is not parallel, or has too few samples to tell."""
        seconds = {thread: s for thread, s in row.by_thread.items() if thread != NO_THREAD}
        if row.hits < LEAST_SAMPLES or not any(seconds.values()) or len(self._threads) < 2:
            return None
        slowest_s = max(seconds.values())
        if seconds.keys() <= self._known_team:
            team = self._known_team
        else:
            first, last = min(row.by_slice), max(row.by_slice)
            outlined = any(mark in function.symbol for mark in PARALLEL_BODY_MARKS)
            team = seconds.keys() | {
                thread
                for thread in self._pool_of(set(seconds), outlined)
                if self._lived_during(thread, first, last)
                and (
                    thread in whole_function.by_thread
                    or self._work_s(thread, first, last) < IDLE_SHARE_OF_SLOWEST * slowest_s
                )
            }
        return slowest_s / (sum(seconds.values()) / len(team)) if len(team) > 1 else None

    def _pool_of(self, members: set[int], outlined: bool) -> list[int]:
        """The threads that were made together with a member, and for the same purpose."""
        starts: defaultdict[object, list[float]] = defaultdict(list)
        for member in members:
            starts[_role(self._threads[member])].append(self._threads[member].started_s)
        for times in starts.values():
            times.sort()
        teams = {self._threads[member].pid for member in members} if outlined else set()

        def belongs(thread: Thread) -> bool:
            times = starts.get(_role(thread))
            if times is None:
                # In a parallel body, the main thread and the workers are one team.
                return thread.pid in teams
            nearest = bisect_left(times, thread.started_s - POOL_START_SPREAD_S)
            return _role(thread) == "rank" or (
                nearest < len(times) and times[nearest] <= thread.started_s + POOL_START_SPREAD_S
            )

        return [index for index, thread in enumerate(self._threads) if belongs(thread)]

    def _lived_during(self, index: int, first: int, last: int) -> bool:
        thread = self._threads[index]
        middle_s = (first + last + 1) / 2 * self._slice_s
        return thread.started_s <= middle_s <= thread.ended_s

    def _work_s(self, thread: int, first: int, last: int) -> float:
        until_s = self._worked_until_s.get(thread)
        return until_s[last + 1] - until_s[first] if until_s else 0.0


def _role(thread: Thread) -> object:
    if thread.tid != thread.pid:
        return ("worker", thread.pid)
    return ("process", thread.name) if thread.rank is None else "rank"


def working_frames(trace: Trace) -> list[bool]:
    """By frame: whether it is sampled code that does something other than wait."""
    works = [
        sampled.category not in WAITING_CATEGORIES
        and trace.recording.modules[sampled.module].kind != "unsampled"
        for sampled in trace.code.functions
    ]
    return [works[place.function] for place in trace.code.places]


def _cumulative_work_s(trace: Trace) -> dict[int, list[float]]:
    works = working_frames(trace)
    slices = len(trace.recording.serial_s)
    work_s: defaultdict[int, list[float]] = defaultdict(lambda: [0.0] * slices)
    for thread, index, frame, _, cpu_s, _ in trace.recording.samples:
        if works[frame]:
            work_s[thread][index] += cpu_s
    return {thread: list(accumulate(seconds, initial=0.0)) for thread, seconds in work_s.items()}
