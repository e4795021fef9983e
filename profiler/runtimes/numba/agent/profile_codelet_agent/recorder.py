"""Keeps the journal of a process that has imported Numba."""

from __future__ import annotations

import atexit
import ctypes
import os
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from typing import Iterator

from .gdb_list import GdbList, find_descriptors
from .internals import cache, events, lowering
from .journal import Journal
from .origin import Origin, read_origins
from .sources import Sources


class Recorder:
    """Each hook stands alone: one that this Numba defeats becomes a warning, and the rest work."""

    def __init__(self, journal_folder: str, cache_folder: str) -> None:
        self.journal = Journal(journal_folder)
        self.sources = Sources(self._keep_source)
        self._cache_folder = cache_folder
        self._lock = threading.RLock()
        self._hooks = ExitStack()
        self._running = False
        self._objects = GdbList([], ctypes.string_at)
        self._origins: dict[str, Origin] = {}
        self._reported: set[str] = set()

    def start(self) -> None:
        self._running = True
        os.register_at_fork(after_in_child=self._forked)
        atexit.register(self.save_objects)
        with self.guard("objects"):
            descriptors = find_descriptors("/proc/self")
            if not descriptors:
                raise LookupError("llvmlite has no symbol __jit_debug_descriptor")
            self._objects = GdbList(descriptors, ctypes.string_at)
        with self.guard("events"):
            self._hooks.enter_context(events.watching_compiler(self._compiling, self._compiled))
            self._hooks.enter_context(events.watching_functions(self._turned_to))
        with self.guard("lines"):
            # In this order: code with lines is compiled only while it can't reach the user's cache.
            scratch = os.path.join(self.journal.folder, "cache")
            self._hooks.enter_context(cache.diverted(self._cache_folder, scratch, self._missed))
            self._hooks.enter_context(lowering.adding_lines(self))
        self.save_objects()

    def stop(self) -> None:
        self.save_objects()
        self._running = False
        self._hooks.close()
        atexit.unregister(self.save_objects)

    @contextmanager
    def guard(self, feature: str) -> Iterator[None]:
        """Turns a failure of ours into a record, out of the program's sight."""
        try:
            yield
        except Exception as error:
            if feature not in self._reported:
                self._reported.add(feature)
                reason = f"{type(error).__name__}: {error}"
                self.write("failure", feature=feature, reason=reason, numba=events.numba_version())

    def write(self, kind: str, payload: bytes = b"", **fields: object) -> None:
        with self._lock:
            self.journal.write(kind, payload, **fields)

    def save_objects(self) -> None:
        with self._lock, self.guard("objects"):
            for content in self._objects.new_objects():
                self.journal.write("object", content)
                self._origins.update(read_origins(content))

    def origin_of(self, symbol: str) -> Origin | None:
        if symbol not in self._origins:
            self.save_objects()
        return self._origins.get(symbol)

    def remember(self, symbol: str, origin: Origin) -> None:
        self._origins[symbol] = origin

    def _compiling(self, is_entering: bool = True) -> None:
        tid, time_ns = threading.get_native_id(), time.monotonic_ns()
        self.write("compiler", tid=tid, time_ns=time_ns, is_entering=is_entering)

    def _turned_to(self, module: str, name: str) -> None:
        file = str(getattr(sys.modules.get(module), "__file__", None) or "")
        tid, time_ns = threading.get_native_id(), time.monotonic_ns()
        self.write("function", tid=tid, time_ns=time_ns, file=file, name=name)

    def _compiled(self) -> None:
        self.save_objects()
        self._compiling(is_entering=False)

    def _missed(self) -> None:
        self.write("cache_miss", unix_s=time.time())

    def _keep_source(self, name: str, text: str) -> None:
        if text:
            self.write("source", name=name, text=text)

    def _forked(self) -> None:
        self._lock = threading.RLock()
        if self._running:
            self.journal = Journal(self.journal.folder, parent=self.journal)
