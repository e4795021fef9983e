"""The timings of a made-up core with AVX-512, whose widest vectors go through in two halves."""

from dataclasses import replace

from profile_codelet.profiler.model.machine import Peak
from profile_codelet.profiler.model.timings import CoreTimings, InstructionTiming
from tests.support.bounds import CEILINGS

# Latency, cycles between independent ones, and units.
_VECTOR = {
    "add": (2, 0.5, (2, 3)),
    "multiply": (3, 0.5, (0, 1)),
    "fma": (5, 0.5, (0, 1)),
    "accumulate": (4, None, ()),
    "divide": (11, 3, ()),
    "shuffle": (1, 0.5, (1, 2)),
    "permute": (6, 2, ()),
    "logic": (1, 0.25, (0, 1, 2, 3)),
    "load": (None, 0.5, ()),
    "store": (9, 1, (4,)),
    "gather": (25, 10, ()),
}
_INTEGER = {
    "integer": (1, 0.25),
    "integer_multiply": (3, 1),
    "integer_load": (4, 1 / 3),
    "integer_store": (0, 0.5),
    "transfer": (3, 1),
    "branch": (None, 0.5),
}
TIMINGS = CoreTimings(
    "x86_64",
    (
        *(
            InstructionTiming(kind, 0, bits, latency, issue and issue * (1 + bits // 512), units)
            for kind, (latency, issue, units) in _VECTOR.items()
            for bits in (0, 128, 256, 512)
        ),
        *(InstructionTiming(kind, 0, 0, *figures) for kind, figures in _INTEGER.items()),
    ),
    dispatch_per_cycle=6,
    accesses_per_cycle=3,
    loop_cycles=1,
    taken_branch_cycles=2,
    mispredict_cycles=17,
    window_instructions=40,
)


def ceilings_with(timings=TIMINGS, flops_per_cycle=(8, 32, 64, 64)):
    """By default the peaks are too high to limit anything."""
    pairs = zip((32, 128, 256, 512), flops_per_cycle, strict=True)
    peaks = tuple(Peak(bits, rate * CEILINGS.clock_ghz, rate) for bits, rate in pairs)
    return replace(CEILINGS, peaks=peaks, timings=timings)
