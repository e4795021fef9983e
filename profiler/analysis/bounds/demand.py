"""Which ceilings a run needs: whether any, and for how many threads."""

from profile_codelet.profiler.analysis.tally import Tally, tally_by_code, total
from profile_codelet.profiler.model.profile import CodeKey, Trace
from profile_codelet.profiler.model.recording import NO_THREAD

HOT_SHARE = 0.01
_LEAST_WORKING_S, _LEAST_WORKING_SHARE = 0.1, 0.05
_MOST_OF_THE_TIME = 0.75
_UNEVEN_TEAM = 0.75


def has_hot_work(trace: Trace) -> bool:
    """Whether loops with measured work took long enough to be worth a probe."""
    cpu_s = sum(sample.cpu_s for sample in trace.recording.samples)
    hot_s = sum(it.cpu_s for it in _working_loops(trace) if it.cpu_s >= HOT_SHARE * cpu_s)
    return hot_s >= max(_LEAST_WORKING_S, _LEAST_WORKING_SHARE * cpu_s)


def threads_at_once(trace: Trace) -> int:
    """How many ran side by side in the loops with work, or without such loops in the whole run.

    A pool that sleeps or spins does not count, nor do threads that took turns on one core.
    """
    if len(trace.recording.threads) == 1:
        return 1
    tallies = _working_loops(trace) or list(tally_by_code(trace).values())
    tallies = sorted((it for it in tallies if it.elapsed_s), key=_concurrency)
    whole = total(tallies)
    left_s = _MOST_OF_THE_TIME * whole.cpu_s
    for tally in tallies:
        if (left_s := left_s - tally.cpu_s) <= 0:
            threads = len(whole.by_thread.keys() - {NO_THREAD})
            # A team's threads start and finish apart, so the mean falls a little short of it.
            is_team = _concurrency(tally) >= _UNEVEN_TEAM * threads
            return max(1, threads if is_team else round(_concurrency(tally)))
    return 1


def _concurrency(tally: Tally) -> float:
    return tally.cpu_s / tally.elapsed_s


def _working_loops(trace: Trace) -> list[Tally]:
    places = {
        trace.code.places[count.frame]
        for count in trace.recording.work or ()
        if count.iterations or count.footprint_bytes
    }
    keys = {CodeKey(place.function, place.loop) for place in places if place.loop is not None}
    tallies = tally_by_code(trace) if keys else {}
    return [tally for key, tally in tallies.items() if key in keys and tally.cpu_s]
