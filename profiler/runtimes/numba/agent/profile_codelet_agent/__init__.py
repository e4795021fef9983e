"""Waits for Numba to be imported. Until then nothing else is loaded and nothing is written."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # Importing `typing` would slow the start of every Python.
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any, Callable

    from .recorder import Recorder

JOURNAL_VARIABLE = "PROFILE_CODELET_JIT_JOURNALS"
CACHE_VARIABLE = "PROFILE_CODELET_JIT_CACHE"
TRACER_VARIABLE = "PROFILE_CODELET_TRACER"


class Agent:
    """Records this process's Numba code between `start` and `stop`."""

    def __init__(self, journal_folder: str, cache_folder: str) -> None:
        self._folders = journal_folder, cache_folder
        self._finder = _NumbaFinder(self._start_recording)
        self.recorder: Recorder | None = None

    def start(self) -> None:
        if sys.modules.get("numba") is None:
            sys.meta_path.insert(0, self._finder)
        else:
            self._start_recording()

    def stop(self) -> None:
        self._stop_waiting()
        if self.recorder is not None:
            self.recorder.stop()

    def _stop_waiting(self) -> None:
        # A new list: another thread may be walking through the present one.
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self._finder]

    def _start_recording(self) -> None:
        self._stop_waiting()
        try:
            from .recorder import Recorder

            self.recorder = Recorder(*self._folders)
            self.recorder.start()
        except Exception:
            # The program goes on. The profiler finds no journal and tells the user.
            return


class _NumbaFinder:
    """Finds Numba as the other finders would, and arranges for a call once it has loaded."""

    def __init__(self, loaded: Callable[[], None]) -> None:
        self._loaded = loaded

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "numba" or self not in sys.meta_path:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if spec.loader is not None:
                    spec.loader = _NotifyingLoader(spec.loader, self._loaded)  # type: ignore[assignment]
                return spec
        return None


class _NotifyingLoader:
    def __init__(self, loader: Any, loaded: Callable[[], None]) -> None:
        self._loader = loader
        self._loaded = loaded

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._loader
        if module.__spec__ is not None:
            module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._loaded()


def start_from_environment() -> None:
    if TRACER_VARIABLE in os.environ:
        from contextlib import suppress

        with suppress(ImportError):  # A Python may lack ctypes.
            from . import tracing

            tracing.allow_tracer(TRACER_VARIABLE)
            tracing.allow_tracer_in_forks(TRACER_VARIABLE)
    if JOURNAL_VARIABLE in os.environ:
        Agent(os.environ[JOURNAL_VARIABLE], os.environ.get(CACHE_VARIABLE, "")).start()
