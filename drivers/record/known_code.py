"""Hands the functions that one checkpoint has analysed to the next, and to the final report."""

import os
import pickle
from contextlib import suppress
from typing import TYPE_CHECKING

from profile_codelet.profiler.system.files import nameless_file

if TYPE_CHECKING:
    from profile_codelet.profiler.analysis.codemap.mapping import KnownCode


class KnownCodeFile:
    """A nameless file that forks share. They take turns, and may be killed in the middle."""

    def __init__(self) -> None:
        self._file = nameless_file()

    def read(self) -> "KnownCode":
        self._file.seek(0)
        try:
            known: KnownCode = pickle.loads(self._file.readall())
        except (EOFError, pickle.UnpicklingError):
            return {}
        return known

    def write(self, known: "KnownCode") -> None:
        content = pickle.dumps(known)
        with suppress(OSError):  # Without room, the functions are analysed again.
            self._file.truncate(0)
            os.pwrite(self._file.fileno(), content, 0)

    def close(self) -> None:
        self._file.close()
