"""Counts the records that the kernel dropped, and the times that it held the sampling back."""

from dataclasses import replace

from profile_codelet.profiler.model.recording import Recording
from profile_codelet.profiler.sampling.aggregate.protocol import Aggregator
from profile_codelet.profiler.sampling.events import Event, Lost, Throttle
from profile_codelet.profiler.sampling.process.tree import ProcessTree
from profile_codelet.profiler.sampling.settings import Method


class Losses(Aggregator):
    def __init__(self, method: Method, processes: ProcessTree) -> None:
        self._processes = processes
        self._lost = self._throttled = 0

    def observe(self, event: Event) -> None:
        if event.time_ns >= self._processes.start_ns:
            self._lost += event.records if isinstance(event, Lost) else 0
            self._throttled += isinstance(event, Throttle)

    def contribute(self, recording: Recording, wall_ns: int) -> Recording:
        return replace(recording, lost=self._lost, throttled=self._throttled)
