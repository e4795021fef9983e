"""Adds up a run's samples by the code that they hit."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from profile_codelet.profiler.model.profile import CodeKey, Trace


@dataclass
class Tally:
    """CPU seconds are split by thread index, NO_THREAD included, and by slice.

    `amounts` has the sum of each of `Recording.amounts`.
    """

    hits: int = 0
    elapsed_s: float = 0.0
    by_thread: defaultdict[int, float] = field(default_factory=lambda: defaultdict(float))
    by_slice: defaultdict[int, float] = field(default_factory=lambda: defaultdict(float))
    amounts: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))

    @property
    def cpu_s(self) -> float:
        return sum(self.by_thread.values())


def total(tallies: Iterable[Tally]) -> Tally:
    result = Tally()
    for tally in tallies:
        result.hits += tally.hits
        result.elapsed_s += tally.elapsed_s
        for thread, seconds in tally.by_thread.items():
            result.by_thread[thread] += seconds
        for index, seconds in tally.by_slice.items():
            result.by_slice[index] += seconds
        for name, amount in tally.amounts.items():
            result.amounts[name] += amount
    return result


def tally_by_code(trace: Trace) -> dict[CodeKey, Tally]:
    tallies: defaultdict[CodeKey, Tally] = defaultdict(Tally)
    by_frame = [tallies[CodeKey(place.function, place.loop)] for place in trace.code.places]
    for sample in trace.recording.samples:
        tally = by_frame[sample.frame]
        tally.hits += sample.hits
        tally.elapsed_s += sample.elapsed_s
        tally.by_thread[sample.thread] += sample.cpu_s
        tally.by_slice[sample.slice] += sample.cpu_s
    for name, amounts in trace.recording.amounts.items():
        for amount in amounts:
            by_frame[amount.frame].amounts[name] += amount.value
    return dict(tallies)


def hits_by_thread(trace: Trace) -> Counter[int]:
    hits: Counter[int] = Counter()
    for sample in trace.recording.samples:
        hits[sample.thread] += sample.hits
    return hits
