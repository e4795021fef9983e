"""All the runtimes of one recording."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from profile_codelet.profiler.model.recording import Capture
from profile_codelet.profiler.runtimes.numba.runtime import NumbaRuntime
from profile_codelet.profiler.runtimes.protocol import Runtime


class Runtimes:
    """Programs report to them through files in `folder`, which is made unless it is given."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or Path(tempfile.mkdtemp(prefix="profile-codelet-jit-"))
        self.numba = NumbaRuntime(self.folder)
        self.all: tuple[Runtime, ...] = (self.numba,)

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        for runtime in self.all:
            base = runtime.environment(base)
        return dict(base)

    def resolve(self, capture: Capture) -> Capture:
        for runtime in self.all:
            capture = runtime.resolve(capture)
        return capture

    def close(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
