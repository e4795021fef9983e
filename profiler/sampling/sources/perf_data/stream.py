"""The batches of a perf.data file, in order of time and weighted in nanoseconds."""

import math
import os
from collections.abc import Iterator
from itertools import chain

from profile_codelet.profiler.model.recording import EVENT_PREFIX, PAGE_FAULTS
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
from profile_codelet.profiler.sampling.sources.perf.event_names import name_of
from profile_codelet.profiler.sampling.sources.perf.records import (
    Layout,
    RecordParser,
    register_mask,
)
from profile_codelet.profiler.sampling.sources.perf_data.container import (
    ARCHITECTURE,
    Container,
    Record,
)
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
_MOST_UNSORTED_STACK_MIB = 2048


class BatchStream:
    """Of several events, the first that measures time gives the samples, and the others counts."""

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
        others = [(it, ids) for it, ids in events if _kind(it) not in (kind, _DUMMY_EVENT)]
        self._amounts_by_id = _amounts_by_id(others)
        self.amounts = tuple(dict.fromkeys(self._amounts_by_id.values()))
        self.has_unread_events = any(
            self._amounts_by_id.keys().isdisjoint(ids) for _, ids in others
        )
        self.has_registers = container.texts(ARCHITECTURE)[:1] == [os.uname().machine] and all(
            Layout.of(it).register_mask & register_mask() == register_mask()
            for it in timed
            if _kind(it) == kind
        )
        fields = self.attributes.fields
        self.has_stacks = Field.STACK_USER in fields and self.has_registers
        self.has_chains = Field.CALLCHAIN in fields and Field.STACK_USER not in fields
        self._unit_ns = 1.0
        self.mean_weight_ns = self._calibrate()

    @property
    def frequency_hz(self) -> float:
        fixed = Option.FREQUENCY in self.attributes.options
        return max(1, self.attributes.rate if fixed else round(1e9 / self.mean_weight_ns))

    def _calibrate(self) -> float:
        """One length for all cycles keeps the shares in proportion to perf's own."""
        first = Batch()
        for batch in self._batches(with_stacks=False):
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
        return self._batches(with_stacks=True)

    def _parser(self, with_stacks: bool) -> RecordParser:
        def layout_of(event: Attributes) -> Layout:
            is_timer = _kind(event) == _kind(self.attributes)
            layout = Layout.of(event)
            is_whole = is_timer and with_stacks
            return layout._replace(
                register_mask=layout.register_mask if is_whole and self.has_registers else 0,
                gives_callers=is_whole and (self.has_stacks or self.has_chains),
            )

        events, counted = self._container.events, self._amounts_by_id.keys()
        by_id: dict[int, Layout] = {}
        for event, ids in events if len(events) > 1 else ():
            is_wanted = _kind(event) == _kind(self.attributes) or not counted.isdisjoint(ids)
            by_id |= dict.fromkeys(ids, layout_of(event)._replace(is_wanted=is_wanted))
        return RecordParser(layout_of(self.attributes), by_id)

    def _batches(self, with_stacks: bool) -> Iterator[Batch]:
        """Perf empties the CPUs' buffers in rounds; no record comes more than a round late."""
        parser = self._parser(with_stacks)
        queue, settled_ns, latest_ns, stack_bytes = Batch(), 0, 0, 0
        for record in self._container.records():
            if not isinstance(record, Record):
                batch = self._completed(parser.parse(record))
                times_ns = chain(batch.samples.time_ns, (it.time_ns for it in batch.events))
                latest_ns = max(latest_ns, max(times_ns, default=0))
                queue.extend(batch)
                stack_bytes += sum(map(len, batch.samples.stack))
                if _size(queue) > _MOST_UNSORTED_RECORDS:
                    raise _too_much_to_sort(f"{_MOST_UNSORTED_RECORDS:,} records")
                if stack_bytes > _MOST_UNSORTED_STACK_MIB << 20:
                    raise _too_much_to_sort(f"{_MOST_UNSORTED_STACK_MIB:,} MiB of stacks")
            elif record.kind == _FINISHED_ROUND:
                if _size(queue) >= _SMALLEST_BATCH:
                    yield queue.take_until(settled_ns)
                    stack_bytes = sum(map(len, queue.samples.stack))
                settled_ns = latest_ns
        yield queue.take_until(math.inf)

    def _completed(self, batch: Batch) -> Batch:
        batch.set_counts_apart(self._amounts_by_id)
        batch.samples.scale_weights(self._unit_ns)
        batch.events = list(map(self._with_build_id, batch.events))
        return batch

    def _with_build_id(self, event: Event) -> Event:
        if isinstance(event, Map) and not event.build_id:
            return event._replace(build_id=self._container.build_ids.get(event.path))
        return event


def _too_much_to_sort(limit: str) -> UnreadableError:
    return UnreadableError(
        f"more than the limit of {limit} would have to be sorted at once; record with smaller "
        "buffers (`-m`)"
    )


def _size(batch: Batch) -> int:
    return len(batch.samples) + len(batch.events) + sum(map(len, batch.counts.values()))


def _amounts_by_id(events: list[tuple[Attributes, tuple[int, ...]]]) -> dict[int, str]:
    """Of the events that have samples of their own and a name.

    One that was recorded twice, as in two modes, is read once: the two may overlap.
    """
    found: dict[int, str] = {}
    seen: set[tuple[int, int]] = set()
    for event, ids in events:
        name = name_of(event.type, event.config)
        if (
            name
            and event.rate
            and _NEEDED in event.fields
            and (event.type, event.config) not in seen
        ):
            seen.add((event.type, event.config))
            found |= dict.fromkeys(
                ids, PAGE_FAULTS if name == "page-faults" else EVENT_PREFIX + name
            )
    return found


def _kind(attributes: Attributes) -> tuple[int, int]:
    """On a hybrid CPU the upper half of the configuration names the kind of core."""
    return attributes.type, attributes.config & 0xFFFFFFFF
