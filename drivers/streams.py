"""Standard streams that may be closed or full. A write never fails; the failure is kept."""

import io
import os
import select
import sys
from typing import Any, TextIO


class _ForgivingFile(io.FileIO):
    """So that a run goes on to write its files, and to see its program out."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            while (written := super().write(data)) is None:  # The program made it non-blocking.
                select.select([], [self], [])
        except OSError as error:
            self.failure = self.failure or error
            return len(data)
        return written


class Streams:
    def __init__(self) -> None:
        # A file of ours must not get the number of a closed stream. A program still finds it
        # closed, and a write to it still fails.
        while (stand_in := os.open(os.devnull, os.O_RDONLY)) <= 2:
            pass
        os.close(stand_in)
        self._files: dict[str, _ForgivingFile] = {}
        if sys.stdout is sys.__stdout__:
            sys.stdout = self._forgiving(sys.stdout, 1, "standard output")
        if sys.stderr is sys.__stderr__:
            sys.stderr = self._forgiving(sys.stderr, 2, "standard error")

    def first_failure(self) -> tuple[str, OSError] | None:
        sys.stdout.flush()
        sys.stderr.flush()
        return next(((name, it.failure) for name, it in self._files.items() if it.failure), None)

    def _forgiving(self, stream: TextIO | None, descriptor: int, name: str) -> TextIO:
        file = self._files[name] = _ForgivingFile(descriptor, "w", closefd=False)
        encoding = stream.encoding if stream else "utf-8"
        return io.TextIOWrapper(io.BufferedWriter(file), encoding, "replace", line_buffering=True)
