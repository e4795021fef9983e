"""Tells the runtime of generated code what the samples and events say, and marks the samples."""

import math
import time
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from profile_codelet.profiler.runtimes import marks
from profile_codelet.profiler.runtimes.jit.runtime import JitRuntime
from profile_codelet.profiler.sampling.batch import Batch, Samples
from profile_codelet.profiler.sampling.events import Event, Exec, Exit, Fork, Map
from profile_codelet.profiler.sampling.process.code_files import is_jitdump
from profile_codelet.profiler.sampling.process.description import executable_maps
from profile_codelet.profiler.sampling.process.tree import ProcessTree

if TYPE_CHECKING:
    from profile_codelet.profiler.runtimes.jit.resolution import Context
    from profile_codelet.profiler.runtimes.jit.side_files import Owner
    from profile_codelet.profiler.sampling.process.generating import GeneratingProcesses

_PAGE_BITS = 12
# Samples are looked at sooner while code comes and goes: after this share of the time since.
_ATTENTION_SHARE = 0.02
_AFTER_NEW_CODE_S, _AFTER_REPLACEMENT_S = 0.04, 0.01
_ATTENTIVE_FOR_NS = 2e9
_BETWEEN_SCANS_NS = 100e6


class GeneratedCode:
    """`owner` is for a recording in a file, whose processes can't be asked for theirs."""

    def __init__(
        self, tree: ProcessTree, runtime: JitRuntime, lags: bool, owner: "Owner | None"
    ) -> None:
        """With `lags`, the sampler may not yet have seen memory that only callers lie in."""
        self._tree, self._runtime, self._lags, self._owner = tree, runtime, lags, owner
        runtime.processes = self
        self.contexts: dict[int, Context] = {}
        self._generating: GeneratingProcesses | None = None
        self._parents: dict[int, int] = {}
        self._spans: defaultdict[int, set[tuple[int, int]]] = defaultdict(set)
        self._batch: Batch | None = None
        self._in_round: set[int] = set()
        self._scanned: tuple[float, int, list[Map]] = -math.inf, 0, []
        self._sampled_ns = -math.inf
        self._new_ns = self._replaced_ns = self._told_ns = 0

    def longest_wait_s(self) -> float:
        """For which samples may be left lying, before the code that they met is read."""
        now_ns = time.monotonic_ns()
        if now_ns - self._sampled_ns > _ATTENTIVE_FOR_NS:
            return math.inf
        return min(
            max(_AFTER_NEW_CODE_S, _ATTENTION_SHARE * (now_ns - self._new_ns) / 1e9),
            max(_AFTER_REPLACEMENT_S, _ATTENTION_SHARE * (now_ns - self._replaced_ns) / 1e9),
        )

    def begin_batch(self, batch: Batch) -> None:
        self._batch, self._in_round = batch, set()

    def end_batch(self) -> None:
        self._batch = None

    def observe(self, event: Event) -> None:
        """After the tree has."""
        if isinstance(event, Map) and is_jitdump(event.path):
            self._context(event.pid).code.sources.add_jitdump(event.path, time.monotonic_ns())
        elif isinstance(event, Map) and self._is_anonymous(event.pid, event.start):
            self._spans[event.pid].add((event.start, event.end))
        elif isinstance(event, Fork) and event.pid != event.parent_pid:
            self._forget(event.pid)
            if event.parent_pid in self._spans:
                self._parents[event.pid] = event.parent_pid
                self._spans[event.pid] = set()
        elif isinstance(event, Exec):
            self._forget(event.pid)
        elif isinstance(event, Exit) and event.pid in self._spans:
            # A fork that outlives its parent still needs that one's names.
            is_needed = (
                self._tree.threads.is_living(event.pid) or event.pid in self._parents.values()
            )
            if not is_needed:
                self._forget(event.pid)

    def marked(self, samples: Samples) -> Samples:
        """With each address in generated code marked as the version that it met."""
        pids = self._spans.keys() & samples.pid if self._spans else ()
        for pid in pids:
            if rows := self._rows_in_generated_code(pid, samples):
                samples = replace(samples, address=array("Q", samples.address))
                for row, mark in zip(rows, self._marks(pid, samples, rows), strict=True):
                    samples.address[row] = marks.marked(samples.address[row], mark)
        return samples

    def take_news_of_replacement(self) -> bool:
        is_news, self._told_ns = self._replaced_ns > self._told_ns, self._replaced_ns
        return is_news

    def context_for_copying(self, pid: int, address: int) -> "Context | None":
        if self._batch and self._span_at(pid, address):
            context = self._in_this_round(pid)
            return context if self._tree.is_live else None
        return None

    def close(self) -> None:
        if self._generating:
            self._generating.close()

    def _forget(self, pid: int) -> None:
        self._spans.pop(pid, None)
        self._parents.pop(pid, None)
        if self._generating:
            self._generating.forget(pid)

    def _is_anonymous(self, pid: int, address: int) -> bool:
        space = self._tree.process(pid).space
        return address < 1 << marks.ADDRESS_BITS and space.file_at(address) == space.anonymous_file

    def _rows_in_generated_code(self, pid: int, samples: Samples) -> list[int]:
        pages = {address >> _PAGE_BITS for address in set(samples.address)}
        pages = {page for page in pages if self._is_anonymous(pid, page << _PAGE_BITS)}
        known = self.contexts.get(pid)

        @cache
        def is_ours(address: int) -> bool:
            if known and known.code.present.at(address):
                return True
            return self._is_anonymous(pid, address) and not self._runtime.is_foreign(pid, address)

        return [
            row
            for row, address in enumerate(samples.address if pages else ())
            if address >> _PAGE_BITS in pages and samples.pid[row] == pid and is_ours(address)
        ]

    def _marks(self, pid: int, samples: Samples, rows: list[int]) -> Iterable[int]:
        from profile_codelet.profiler.runtimes.jit.attribution import Hit, Remapping, marks_of

        code = self._in_this_round(pid).code
        if not self._tree.is_live:
            return [marks.NOT_LIVE] * len(rows)
        code.tid, self._sampled_ns = samples.tid[rows[-1]], time.monotonic_ns()
        hits = [Hit(samples.time_ns[row], samples.address[row]) for row in rows]
        remaps = [Remapping(*it) for it in self._remappings(pid)]
        found = marks_of(code, hits, remaps)
        self._new_ns = max(self._new_ns, code.new_at_ns)
        self._replaced_ns = max(self._replaced_ns, code.replaced_at_ns)
        return found

    def _remappings(self, pid: int) -> Iterator[tuple[int, int, int, bool]]:
        for event in self._batch.events if self._batch else ():
            if isinstance(event, Map) and event.pid == pid and not event.is_older:
                is_repeated = (event.start, event.end) in self._spans[pid]
                yield event.time_ns, event.start, event.end, is_repeated
            elif isinstance(event, Exec) and event.pid == pid:
                yield event.time_ns, 0, 1 << marks.ADDRESS_BITS, True

    def _in_this_round(self, pid: int) -> "Context":
        context = self._context(pid)
        if pid not in self._in_round and self._batch:
            self._in_round.add(pid)
            context.code.begin_round(min(self._batch.samples.time_ns[:1], default=0))
        return context

    def _context(self, pid: int) -> "Context":
        from profile_codelet.profiler.sampling.process.generating import GeneratingProcesses

        if self._generating is None:
            self._generating = GeneratingProcesses(self._tree, self._owner, self._span_at)
            self.contexts = self._generating.contexts
        return self._generating.context(pid, self._parents)

    def _span_at(self, pid: int, address: int) -> tuple[int, int] | None:
        if address >> marks.ADDRESS_BITS or not self._is_anonymous(pid, address):
            return None
        span = self._tree.process(pid).space.anonymous_span(address)
        if span or not self._lags:
            return span
        if (now_ns := time.monotonic_ns()) > self._scanned[0] + _BETWEEN_SCANS_NS:
            self._scanned = now_ns, pid, executable_maps(pid, pid, now_ns)
        maps = self._scanned[2] if self._scanned[1] == pid else ()
        holders = (it for it in maps if it.start <= address < it.end and not it.path)
        return next(((it.start, it.end) for it in holders), None)
