"""Made-up samples, one at a time, and the batches and recordings that they come to."""

import math
from collections import namedtuple

from profile_codelet.profiler.sampling.batch import Batch, Samples
from profile_codelet.profiler.sampling.events import Map, Name
from profile_codelet.profiler.sampling.pipeline import Pipeline
from profile_codelet.profiler.sampling.settings import Method

MS = 1_000_000
Sample = namedtuple("Sample", vars(Samples()), defaults=(0, b"", b"", b""))


def batch_of(items):
    samples = Samples.from_rows(item for item in items if isinstance(item, Sample))
    return Batch(samples, [item for item in items if not isinstance(item, Sample)])


def contents(batch):
    """Its samples and its events. Each comes with its type, since tuples compare without."""
    samples = map(Sample, *vars(batch.samples).values())
    return [(type(item), item) for item in (*samples, *batch.events)]


def hits(tid, address, start_ms, end_ms, step_ms=1):
    times_ms = range(start_ms + step_ms, end_ms + 1, step_ms)
    return [Sample(time_ms * MS, 1, tid, address, MS) for time_ms in times_ms]


def aggregate(items, wall_ms, estimated_weights=False, runtimes=(), timers=1):
    """The program is process 1, with its own code from 0x1000 and libgomp's from 0x2000."""
    method = Method("perf", "cpu-clock", 1000, estimated_weights=estimated_weights, timers=timers)
    pipeline = Pipeline(method, is_live=False, runtimes=runtimes)
    pipeline.feed(batch_of([Name(0, 1, 1, "main"), Map(0, 1, 0x1000, 0x2000, 0, "/none/solver")]))
    pipeline.feed(batch_of([Map(0, 1, 0x2000, 0x3000, 0, "/none/libgomp.so.1")]))
    pipeline.begin(0, 0.0)
    items = sorted(items, key=lambda item: item.time_ns)
    for start in range(0, len(items), 300):
        pipeline.feed(batch_of(items[start : start + 300]).take_until(math.inf))
    return pipeline.capture(wall_ms * MS)
