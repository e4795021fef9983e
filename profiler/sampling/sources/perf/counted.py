"""The events whose samples stand for a count and not for time: page faults, and `--event`."""

import errno
import os
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from profile_codelet.profiler.isa.registers import HOST
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.recording import EVENT_PREFIX, PAGE_FAULTS
from profile_codelet.profiler.sampling.sources.perf import _ring, cycles, timers
from profile_codelet.profiler.sampling.sources.perf import attributes as abi
from profile_codelet.profiler.sampling.sources.perf.attributes import Attributes, Field, Option
from profile_codelet.profiler.sampling.sources.perf.event_names import (
    Selector,
    find_selectors,
    split_names,
)

FAULT_PERIOD = 251
"""About a megabyte of fresh pages. A prime, so that arrays touched in turn each get their share."""

_CLOCKS = (abi.SOFTWARE_CPU_CLOCK, abi.SOFTWARE_TASK_CLOCK)
_IN_THE_KERNEL = (3, 4, 11)  # Context switches, migrations, and switches between cgroups.
_GENERIC_COUNTERS = (abi.TYPE_HARDWARE, abi.TYPE_CACHE, abi.TYPE_RAW)


class CountedEvent(NamedTuple):
    amount: str  # Its name in `Recording.amounts`.
    selectors: list[Selector]
    frequency_hz: float

    @property
    def needs_counter(self) -> bool:
        return self.selectors[0].type != abi.TYPE_SOFTWARE

    def on_cpu(self, cpu: int) -> Attributes | None:
        """None on a kind of core that lacks it."""
        found = (it for it in self.selectors if it.cpus is None or cpu in it.cpus)
        return next((_attributes(it, self.frequency_hz) for it in found), None)


def counted_events(names: Iterable[str], frequency_hz: float) -> list[CountedEvent]:
    """Page faults come first. Raises a UserError for an event that can't be sampled here."""
    faults = Selector(abi.TYPE_SOFTWARE, abi.SOFTWARE_PAGE_FAULTS)
    events = [CountedEvent(PAGE_FAULTS, [faults], frequency_hz)]
    for name in dict.fromkeys(name for text in names for name in split_names(text)):
        selectors = find_selectors(name)
        refusals = [_refusal(name, selector) for selector in selectors]
        if all(refusals):
            raise UserError(refusals[0])
        usable = [it for it, refusal in zip(selectors, refusals, strict=True) if not refusal]
        events.append(CountedEvent(EVENT_PREFIX + name, usable, frequency_hz))
    return events


def _attributes(selector: Selector, frequency_hz: float) -> Attributes:
    kind, config, more_config, _ = selector
    event = Attributes(kind, config, 0, timers.FIELDS, timers.OPTIONS, more_config=more_config)
    event = replace(event, read_format=abi.FORMAT_TIME_RUNNING)
    if kind != abi.TYPE_SOFTWARE:
        # The program counter in user mode places a sample that skids into the kernel.
        return replace(
            event,
            rate=max(1, round(frequency_hz)),
            options=event.options | Option.FREQUENCY,
            fields=event.fields | Field.REGS_USER,
            register_mask=1 << HOST.perf_numbers[-1],
        )
    if config in _CLOCKS:
        return replace(event, rate=round(1e9 / frequency_hz))
    # Asked for the period of such an event, the kernel would sample every occurrence.
    period = 1 if config == abi.SOFTWARE_MAJOR_FAULTS else FAULT_PERIOD
    return replace(event, rate=period, fields=event.fields ^ Field.PERIOD)


def _refusal(name: str, selector: Selector) -> str | None:
    if selector.type == abi.TYPE_SOFTWARE and selector.config in _IN_THE_KERNEL:
        return (
            f"the event {name!r} happens in the kernel, and only user mode is sampled; count it "
            "with `perf stat`, or see preempted_s and blocked_s in the JSON export"
        )
    if selector.type in _GENERIC_COUNTERS and not cycles.counts_cycles():
        return (
            f"this machine lacks the event {name!r}: it has no hardware counters. In a virtual "
            "machine, enable its virtual PMU"
        )
    try:
        os.close(_ring.open_event(_attributes(selector, 1).pack(), 0, -1))
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENODEV):
            return f"this machine lacks the event {name!r}: its CPU has no counter for that"
        return f"this machine can't sample the event {name!r} in user mode ({error.strerror})"
    return None
