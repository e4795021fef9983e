"""All the runtimes of one recording."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from profile_codelet.profiler.model.recording import Capture
from profile_codelet.profiler.runtimes.cpython.runtime import CPythonRuntime
from profile_codelet.profiler.runtimes.jit.runtime import JitRuntime
from profile_codelet.profiler.runtimes.numba.runtime import NumbaRuntime
from profile_codelet.profiler.runtimes.protocol import Runtime
from profile_codelet.profiler.system.cache import cache_folder
from profile_codelet.profiler.system.leftovers import Claim, claim_folder, remove_leftovers

_PREFIX = "profile-codelet-jit-"


class Runtimes:
    """Programs report to them through files in `folder`, which is made unless it is given."""

    def __init__(self, folder: Path | None = None) -> None:
        self._claim = None if folder else _new_folder()
        self.folder = folder or (self._claim.path if self._claim else _impossible_folder())
        self.numba = NumbaRuntime(self.folder)
        known: tuple[Runtime, ...] = self.numba, CPythonRuntime()
        self.jit = JitRuntime(known)
        self.all: tuple[Runtime, ...] = (*known, self.jit)

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        for runtime in self.all:
            base = runtime.environment(base)
        return dict(base)

    def resolve(self, capture: Capture) -> Capture:
        """Code that a runtime reported late was copied as unknown, and goes back to it first."""
        self.numba.read_journals()
        for runtime in reversed(self.all):
            capture = runtime.resolve(capture)
        return capture

    def close(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        if self._claim:
            os.close(self._claim.descriptor)
            self._claim = None


def _new_folder() -> Claim | None:
    for find_parent in (tempfile.gettempdir, cache_folder):
        with suppress(OSError):
            parent = Path(find_parent())
            remove_leftovers(parent, _PREFIX + "{mark}")
            return claim_folder(parent, _PREFIX)
    return None


def _impossible_folder() -> Path:
    """Programs then run as they do once a folder has gone. Its name still marks the recording."""
    return Path(os.devnull, _PREFIX + os.urandom(6).hex())
