"""The events of a perf.data file, in order of time and weighted in nanoseconds."""

import struct
from bisect import bisect_right
from collections.abc import Iterator
from itertools import islice
from operator import itemgetter

from profile_codelet.profiler.sampling.events import Event, Hit, Map
from profile_codelet.profiler.sampling.sources.perf.attributes import (
    TYPE_HARDWARE,
    TYPE_SOFTWARE,
    Attributes,
    Field,
    Option,
)
from profile_codelet.profiler.sampling.sources.perf.cycles import CycleClock
from profile_codelet.profiler.sampling.sources.perf.records import SAMPLE, RecordParser
from profile_codelet.profiler.sampling.sources.perf_data.container import (
    Container,
    Record,
    UnreadableError,
)

KERNEL_ADDRESS = (1 << 64) - 1
"""Stands for every address outside user mode."""

_TIME_EVENTS = {
    (TYPE_HARDWARE, 0): "cycles",
    (TYPE_SOFTWARE, 0): "cpu-clock",
    (TYPE_SOFTWARE, 1): "task-clock",
    (TYPE_HARDWARE, 9): "ref-cycles",
}
_DUMMY_EVENT = (TYPE_SOFTWARE, 9)
_NEEDED = Field.IP | Field.TID | Field.TIME
_BEFORE_ID = Field.IP | Field.TID | Field.TIME | Field.ADDR
_MODE_MASK, _USER_MODE = 7, 2
_FIRST_PERF_RECORD, _FINISHED_ROUND = 64, 68
_CALIBRATION_EVENTS = 50_000
_TIME = itemgetter(0)


class EventStream:
    """Of several events, the samples are those of the first that measures time."""

    def __init__(self, container: Container) -> None:
        self._container = container
        timed = [(it, ids) for it, ids in container.events if _kind(it) in _TIME_EVENTS]
        if not timed:
            raise UnreadableError(
                "its event does not measure time; record with `-e cycles` or `-e cpu-clock`"
            )
        self.attributes = timed[0][0]
        if _NEEDED not in self.attributes.fields:
            raise UnreadableError("its samples lack time stamps; record with `--timestamp`")
        kind = _kind(self.attributes)
        self.event = _TIME_EVENTS[kind]
        self.has_other_events = any(
            _kind(it) not in (kind, _DUMMY_EVENT) for it, _ in container.events
        )
        self._wanted_ids = {source for it, ids in timed if _kind(it) == kind for source in ids}
        self._parser = RecordParser(self.attributes)
        self._parsers = {i: RecordParser(it) for it, ids in container.events for i in ids[:1]}
        self._parsers.update({i: self._parsers[ids[0]] for _, ids in container.events for i in ids})
        self._unit_ns = 1.0
        self.mean_weight_ns = self._calibrate()

    @property
    def frequency_hz(self) -> float:
        fixed = Option.FREQUENCY in self.attributes.options
        return max(1, self.attributes.rate if fixed else round(1e9 / self.mean_weight_ns))

    def _calibrate(self) -> float:
        """One length for all cycles keeps the shares in proportion to perf's own."""
        events = list(islice((it for it in self if isinstance(it, Hit)), _CALIBRATION_EVENTS))
        weight = sum(hit.weight_ns for hit in events)
        if not weight:
            raise UnreadableError("it holds no samples; the run may have been too short")
        if self.attributes.type == TYPE_HARDWARE:
            timed = CycleClock().convert(list(events))
            self._unit_ns = sum(it.weight_ns for it in timed if isinstance(it, Hit)) / weight
        return weight * self._unit_ns / len(events)

    def __iter__(self) -> Iterator[Event]:
        """Perf empties the CPUs' buffers in rounds; no event comes more than a round late."""
        queue: list[Event] = []
        settled_ns = 0
        for record in self._container.records():
            if record.kind == _FINISHED_ROUND and queue:
                queue.sort(key=_TIME)
                count = bisect_right(queue, settled_ns, key=_TIME)
                settled_ns = queue[-1].time_ns
                yield from queue[:count]
                del queue[:count]
            elif record.kind < _FIRST_PERF_RECORD and (event := self._parse(record)):
                queue.append(event)
        yield from sorted(queue, key=_TIME)

    def _parse(self, record: Record) -> Event | None:
        source = self._source(record)
        if record.kind == SAMPLE and source is not None and source not in self._wanted_ids:
            return None
        event = self._parsers.get(source or 0, self._parser).parse_record(*record)
        in_user_mode = record.misc & _MODE_MASK == _USER_MODE
        if isinstance(event, Hit):
            address = event.address if in_user_mode else KERNEL_ADDRESS
            return event._replace(
                address=address, weight_ns=event.weight_ns * self._unit_ns, stack=None
            )
        if isinstance(event, Map):
            build_id = event.build_id or self._container.build_ids.get(event.path)
            return event._replace(build_id=build_id) if in_user_mode else None
        return event

    def _source(self, record: Record) -> int | None:
        """The id of the event that wrote a record, where there are several to tell apart."""
        fields = self.attributes.fields
        if len(self._container.events) == 1:
            return None
        if Field.IDENTIFIER in fields:
            position = 0 if record.kind == SAMPLE else -8
        elif Field.ID in fields and record.kind == SAMPLE:
            position = 8 * (fields & _BEFORE_ID).bit_count()
        else:
            return None
        source: int = struct.unpack_from("=Q", record.body, position)[0]
        return source


def _kind(attributes: Attributes) -> tuple[int, int]:
    """On a hybrid CPU the upper half of the configuration names the kind of core."""
    return attributes.type, attributes.config & 0xFFFFFFFF
