"""What the whole recording says of a function's regions, of which the kept samples are a part."""

from collections import Counter, defaultdict
from functools import cache

from profile_codelet.profiler.analysis.tally import Tally, tally_by_code, total
from profile_codelet.profiler.analysis.work.estimate import Estimate
from profile_codelet.profiler.analysis.work.sightings import KeptSamples
from profile_codelet.profiler.binary.induction.regions import Region
from profile_codelet.profiler.model.profile import CodeKey, Trace
from profile_codelet.profiler.model.recording import PAGE_FAULTS

# The rest of the kernel's time for a page is spent when it is given back.
_FAULTS_SHARE_OF_KERNEL, _FAULT_COST_DOUBT, _LONGEST_FAULT_S = 0.8, 0.35, 5e-6


class RunTimes:
    def __init__(self, trace: Trace) -> None:
        self.by_code = tally_by_code(trace)
        self.whole = total(self.by_code.values())
        modules, functions = trace.recording.modules, trace.code.functions
        kernel_s = sum(
            tally.cpu_s
            for key, tally in self.by_code.items()
            if modules[functions[key.function].module].kind == "kernel"
        )
        faults = self.whole.amounts.get(PAGE_FAULTS) or 1.0
        self.fault_s = min(_FAULTS_SHARE_OF_KERNEL * kernel_s / faults, _LONGEST_FAULT_S)


class FunctionTimes:
    """`index` is into `CodeMap.functions`, and None for a caller without samples of its own."""

    def __init__(self, run: RunTimes, index: int | None) -> None:
        self.run, self._index = run, index
        self.inclusive = cache(self._inclusive)

    def own(self, region: Region) -> Tally:
        if self._index is None:
            return Tally()
        key = CodeKey(self._index, region.loop.id if region.loop else None)
        return self.run.by_code.get(key) or Tally()

    def visible_share(self, region: Region, sampled_s: float) -> Estimate:
        """Samples miss the time in page faults, which the gaps between them include."""
        faulting_s = self.inclusive(region).amounts.get(PAGE_FAULTS, 0.0) * self.run.fault_s
        hidden = faulting_s / (faulting_s + sampled_s) if faulting_s else 0.0
        return Estimate(1 - hidden, 0.0, _FAULT_COST_DOUBT * hidden)

    def _inclusive(self, region: Region) -> Tally:
        return total([self.own(region), *map(self.inclusive, region.children.values())])


def seconds_by_slice(kept: KeptSamples, samples: list[int] | range) -> defaultdict[int, float]:
    seconds: defaultdict[int, float] = defaultdict(float)
    for sample in samples:
        seconds[kept.slices[sample]] += kept.states[sample].weight_s
    return seconds


def hits_by_burst(kept: KeptSamples, samples: list[int] | range) -> Counter[int]:
    return Counter(map(kept.burst_numbers.__getitem__, samples))
