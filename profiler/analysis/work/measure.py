"""Adds the work of the sampled functions to a trace. The sampled states end here."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from profile_codelet.profiler.analysis.work.count import Count
from profile_codelet.profiler.analysis.work.estimate import Estimate, summed
from profile_codelet.profiler.analysis.work.function_work import FunctionWork
from profile_codelet.profiler.analysis.work.records import records_of
from profile_codelet.profiler.analysis.work.sightings import KeptSamples
from profile_codelet.profiler.analysis.work.times import FunctionTimes, RunTimes
from profile_codelet.profiler.binary.binary import Binary
from profile_codelet.profiler.binary.garbage import without_cycle_collection
from profile_codelet.profiler.binary.induction.points import Points
from profile_codelet.profiler.binary.induction.regions import Region
from profile_codelet.profiler.binary.induction.values import FunctionValues, TangledError
from profile_codelet.profiler.model.addresses import LinkAddress
from profile_codelet.profiler.model.code import Function, Place
from profile_codelet.profiler.model.profile import Trace
from profile_codelet.profiler.model.recording import NO_THREAD, Frame
from profile_codelet.profiler.model.states import ThreadStates
from profile_codelet.profiler.model.work import WorkCount
from profile_codelet.profiler.objfile.errors import DAMAGE

_LEAST_SHARE, _FEWEST_SAMPLES = 0.003, 8
# A function may take this much code to be read for it, and that much more for all of the time.
_CODE_BYTES, _CODE_BYTES_FOR_ALL_TIME, _MOST_CODE_BYTES = 12 << 10, 1 << 20, 400 << 10
_RUNTIME_CODE_BYTES = 4 << 10
_NUMERICAL = ("Exe", "Others", "Math")
_GOOD_ERROR, _MOSTLY = 0.06, 0.9
_TOO_LARGE = "its function is too large for the time that it took"

_Key = tuple[int, LinkAddress]  # A function's module and entry.


@without_cycle_collection()
def with_work(trace: Trace, states: ThreadStates, binaries: Mapping[int, Binary]) -> Trace:
    """`binaries` are by module. A fault in the analysis costs the work, and never the profile."""
    try:
        return (
            _Measurement(trace, states, binaries).trace()
            if binaries
            else _with_counts(trace, [], [], [])
        )
    except Exception as error:
        warning = f"Loops' work is missing, as its analysis failed ({type(error).__name__})."
        return replace(trace, code=replace(trace.code, warnings=(*trace.code.warnings, warning)))


def _with_counts(
    trace: Trace, counts: list[WorkCount], frames: list[Frame], places: list[Place]
) -> Trace:
    recording = replace(
        trace.recording, frames=(*trace.recording.frames, *frames), work=tuple(counts)
    )
    code = replace(trace.code, places=(*trace.code.places, *places))
    return replace(trace, recording=recording, code=code)


class _Measurement:
    def __init__(self, trace: Trace, states: ThreadStates, binaries: Mapping[int, Binary]) -> None:
        self._trace, self._binaries = trace, binaries
        convention = next(iter(binaries.values())).isa.convention
        self._kept = KeptSamples(states, trace.recording, binaries, convention)
        self._times = RunTimes(trace)
        self._indices = {
            (it.module, it.function.ranges[0][0]): index
            for index, it in enumerate(trace.code.functions)
            if it.function.ranges and it.module in binaries
        }
        self._studied: dict[_Key, FunctionWork | None] = {}
        self._settled: set[_Key] = set()
        self._code_bytes_left = _MOST_CODE_BYTES
        self._frames: list[Frame] = []
        self._places: list[Place] = []
        self._sampled_at = {it.function: n for n, it in enumerate(trace.code.places)}

    def trace(self) -> Trace:
        counts = [
            count for index, share in self._hot_functions() for count in self._counts(index, share)
        ]
        return _with_counts(self._trace, counts, self._frames, self._places)

    def _hot_functions(self) -> Iterator[tuple[int, float]]:
        hits: Counter[int] = Counter()
        for key, tally in self._times.by_code.items():
            hits[key.function] += tally.hits
        readable = set(self._indices.values())
        for index, count in hits.most_common():
            if index in readable and count >= max(
                _FEWEST_SAMPLES, _LEAST_SHARE * self._times.whole.hits
            ):
                yield index, count / self._times.whole.hits

    def _counts(self, index: int, share: float) -> Iterator[WorkCount]:
        sampled = self._trace.code.functions[index]
        if work := self._settle(sampled.module, sampled.function, share):
            yield from records_of(work, partial(self._frame, index))
        elif (sampled.module, sampled.function.ranges[0][0]) not in self._studied:
            frame = self._frame(index, None)
            tallies = (it for key, it in self._times.by_code.items() if key.function == index)
            for part in sorted({part for it in tallies for part in it.by_slice}):
                yield WorkCount(
                    NO_THREAD, part, frame, 0.0, None, 0.0, 0.0, None, None, None, None, _TOO_LARGE
                )

    def _frame(self, index: int, region: Region | None) -> int:
        """A new one, at the start of the region."""
        sampled = self._sampled_at[index]
        frame, place = self._trace.recording.frames[sampled], self._trace.code.places[sampled]
        loop = region.loop if region else None
        address = loop.header if loop else self._trace.code.functions[index].function.ranges[0][0]
        self._frames.append(Frame(frame.module, max(0, frame.offset + address - place.address)))
        self._places.append(Place(index, address, loop.id if loop else None))
        return len(self._trace.recording.frames) + len(self._frames) - 1

    def _settle(self, module: int, function: Function, share: float) -> FunctionWork | None:
        """`share` is that of the run's time which this is done for."""
        key = module, function.ranges[0][0]
        if key not in self._studied:
            if not self._can_afford(key, function, share):
                return None
            work = self._studied[key] = self._study(key, function)
            if work:
                work.settle(self._calls(work, share) if _needs_callers(work) else None)
                self._settled.add(key)
        # One that is not settled yet calls itself.
        return self._studied[key] if key in self._settled else None

    def _can_afford(self, key: _Key, function: Function, share: float) -> bool:
        size_bytes = sum(end - start for start, end in function.ranges)
        index = self._indices.get(key)
        most_bytes = min(self._code_bytes_left, _CODE_BYTES + share * _CODE_BYTES_FOR_ALL_TIME)
        if index is not None and self._trace.code.functions[index].category not in _NUMERICAL:
            most_bytes = min(most_bytes, _RUNTIME_CODE_BYTES)
        self._code_bytes_left -= size_bytes * (size_bytes <= most_bytes)
        return size_bytes <= most_bytes

    def _study(self, key: _Key, function: Function) -> FunctionWork | None:
        try:
            values = FunctionValues(self._binaries[key[0]], function)
        except TangledError:
            return None
        sightings = self._kept.sightings(key[0], function, Points(values))
        times = FunctionTimes(self._times, self._indices.get(key))
        return FunctionWork(values, sightings, times) if sightings else None

    def _calls(self, work: FunctionWork, share: float) -> Count | None:
        """The sum of how often each place that was seen to call the function ran."""
        callers = Counter(it.callers[0][0] for it in work.sightings if it.callers)
        counts, covered, untried = [], 0, callers.total()
        for site, samples in callers.most_common():
            if covered + untried < _MOSTLY * callers.total():
                return None
            untried -= samples
            # Not so a call through a pointer that changes, or to a function that jumps to another.
            is_always_this = samples >= _MOSTLY * self._kept.samples_at(site)
            count = (
                self._runs_of_call(site, share * samples / callers.total())
                if is_always_this
                else None
            )
            if count:
                counts.append(count)
                covered += samples
        if not counts or covered < _MOSTLY * callers.total() or 2 * covered < len(work.sightings):
            return None
        course: defaultdict[int, float] = defaultdict(float)
        for count in counts:
            scale = count.total.value / (sum(count.course.values()) or 1.0)
            for index, part in count.course.items():
                course[index] += part * scale
        missed = callers.total() / covered - 1 + (1 - callers.total() / len(work.sightings)) / 4
        total = summed(count.total for count in counts)
        return Count(total.times(Estimate(callers.total() / covered, 0.0, missed)), course)

    def _runs_of_call(self, site: int, share: float) -> Count | None:
        if site not in self._kept.places:
            return None
        module, address = self._kept.places[site]
        try:
            function = self._binaries[module].function_at(address)
        except DAMAGE:
            return None
        if function is None:
            return None
        caller = self._settle(module, function, share)
        block = caller.values.block_at(address) if caller else None
        return caller.runs_of(block) if caller and block is not None else None


def _needs_callers(work: FunctionWork) -> bool:
    """Whether a part of its time that matters lies where its own counts are poor."""
    if work.whole.count and work.whole.count.total.error <= _GOOD_ERROR:
        return False
    poor = 0
    for sighting in work.sightings:
        around = (work.regions[it].count for it in sighting.point.region.outward())
        poor += not any(count and count.total.error <= _GOOD_ERROR for count in around)
    return poor > (1 - _MOSTLY) * len(work.sightings)
