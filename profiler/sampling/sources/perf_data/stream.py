"""The batches of a perf.data file, in order of time and weighted in nanoseconds."""

import math
from array import array
from collections.abc import Iterator
from itertools import chain, repeat
from operator import mul

from profile_codelet.profiler.sampling.batch import Batch
from profile_codelet.profiler.sampling.events import Event, Map
from profile_codelet.profiler.sampling.sources.perf.attributes import (
    TYPE_HARDWARE,
    TYPE_SOFTWARE,
    Attributes,
    Field,
    Option,
)
from profile_codelet.profiler.sampling.sources.perf.cycles import CycleClock
from profile_codelet.profiler.sampling.sources.perf.records import Layout, RecordParser
from profile_codelet.profiler.sampling.sources.perf_data.container import Container, Record
from profile_codelet.profiler.sampling.sources.perf_data.errors import UnreadableError

_TIME_EVENTS = {
    (TYPE_HARDWARE, 0): "cycles",
    (TYPE_SOFTWARE, 0): "cpu-clock",
    (TYPE_SOFTWARE, 1): "task-clock",
    (TYPE_HARDWARE, 9): "ref-cycles",
}
_DUMMY_EVENT = (TYPE_SOFTWARE, 9)
_NEEDED = Field.IP | Field.TID | Field.TIME
_FINISHED_ROUND = 68
_CALIBRATION_SAMPLES = 50_000
_SMALLEST_BATCH = 1000
# Two rounds of the default buffers of 500 CPUs, if all are full of the shortest samples.
_MOST_UNSORTED_RECORDS = 16_000_000


class BatchStream:
    """Of several events, the samples are those of the first that measures time."""

    def __init__(self, container: Container) -> None:
        self._container = container
        events = container.events
        timed = [it for it, _ in events if _kind(it) in _TIME_EVENTS]
        if not timed:
            raise UnreadableError(
                "its event does not measure time; record with `-e cycles` or `-e cpu-clock`"
            )
        self.attributes = timed[0]
        if _NEEDED not in self.attributes.fields:
            raise UnreadableError("its samples lack time stamps; record with `--timestamp`")
        if any(Field.TIME not in it.fields for it, _ in events if _kind(it) != _DUMMY_EVENT):
            raise UnreadableError(
                "one of its events has no time stamps, so its records can't be put in order; "
                "record without `time=0`"
            )
        kind = _kind(self.attributes)
        self.event = _TIME_EVENTS[kind]
        self.has_other_events = any(_kind(it) not in (kind, _DUMMY_EVENT) for it, _ in events)
        self._layouts = {
            event_id: Layout.of(it, is_wanted=_kind(it) == kind)
            for it, ids in (events if len(events) > 1 else ())
            for event_id in ids
        }
        self._unit_ns = 1.0
        self.mean_weight_ns = self._calibrate()

    @property
    def frequency_hz(self) -> float:
        fixed = Option.FREQUENCY in self.attributes.options
        return max(1, self.attributes.rate if fixed else round(1e9 / self.mean_weight_ns))

    def _calibrate(self) -> float:
        """One length for all cycles keeps the shares in proportion to perf's own."""
        first = Batch()
        for batch in self:
            first.samples.extend(batch.samples[: _CALIBRATION_SAMPLES - len(first.samples)])
            if len(first.samples) == _CALIBRATION_SAMPLES:
                break
        weight = sum(first.samples.weight_ns)
        if not weight:
            raise UnreadableError("it holds no samples; the run may have been too short")
        if self.attributes.type == TYPE_HARDWARE:
            CycleClock().convert(first)
            self._unit_ns = sum(first.samples.weight_ns) / weight
        return weight * self._unit_ns / len(first.samples)

    def __iter__(self) -> Iterator[Batch]:
        """Perf empties the CPUs' buffers in rounds; no record comes more than a round late."""
        parser = RecordParser(Layout.of(self.attributes), self._layouts)
        queue, settled_ns, latest_ns = Batch(), 0, 0
        for record in self._container.records():
            if not isinstance(record, Record):
                batch = self._completed(parser.parse(record))
                times_ns = chain(batch.samples.time_ns, (it.time_ns for it in batch.events))
                latest_ns = max(latest_ns, max(times_ns, default=0))
                queue.extend(batch)
                if _size(queue) > _MOST_UNSORTED_RECORDS:
                    raise UnreadableError(
                        f"more than the limit of {_MOST_UNSORTED_RECORDS:,} records would have to "
                        "be sorted at once; record with smaller buffers (`-m`)"
                    )
            elif record.kind == _FINISHED_ROUND:
                if _size(queue) >= _SMALLEST_BATCH:
                    yield queue.take_until(settled_ns)
                settled_ns = latest_ns
        yield queue.take_until(math.inf)

    def _completed(self, batch: Batch) -> Batch:
        batch.samples.weight_ns = array(
            "d", map(mul, batch.samples.weight_ns, repeat(self._unit_ns))
        )
        batch.events = list(map(self._with_build_id, batch.events))
        return batch

    def _with_build_id(self, event: Event) -> Event:
        if isinstance(event, Map) and not event.build_id:
            return event._replace(build_id=self._container.build_ids.get(event.path))
        return event


def _size(batch: Batch) -> int:
    return len(batch.samples) + len(batch.events)


def _kind(attributes: Attributes) -> tuple[int, int]:
    """On a hybrid CPU the upper half of the configuration names the kind of core."""
    return attributes.type, attributes.config & 0xFFFFFFFF
