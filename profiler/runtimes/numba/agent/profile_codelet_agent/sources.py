"""Names the files that code objects come from, and keeps the text of those that aren't on disk."""

from __future__ import annotations

import linecache
import os
import re
import sys
from typing import Callable

_DEFINITION = re.compile(r"\s*def\s")
_LONGEST_DECORATORS_LINES = 30


class Sources:
    def __init__(self, keep: Callable[[str, str], None]) -> None:
        self._keep = keep
        self._names: dict[str, str] = {}

    def name(self, filename: str) -> str:
        """An absolute path, a notebook's `In[3]`, or what Python calls code without a file."""
        if filename not in self._names:
            cell = cell_name(filename)
            if cell is None and os.path.isfile(filename):
                self._names[filename] = os.path.abspath(filename)
            else:
                self._names[filename] = cell or filename
                self._keep(cell or filename, "".join(linecache.getlines(filename)))
        return self._names[filename]


def definition_line(filename: str, first_line: int) -> int:
    """The line of `def`: a code object begins at its first decorator."""
    lines = linecache.getlines(filename)[first_line - 1 :][:_LONGEST_DECORATORS_LINES]
    if lines and lines[0].lstrip().startswith("@"):
        for distance, text in enumerate(lines):
            if _DEFINITION.match(text):
                return first_line + distance
    return first_line


def cell_name(filename: str) -> str | None:
    get_ipython = getattr(sys.modules.get("IPython"), "get_ipython", None)
    compiler = getattr(get_ipython and get_ipython(), "compile", None)
    if compiler is None or not hasattr(compiler, "format_code_name"):
        return None
    label = compiler.format_code_name(filename)
    return None if label is None else str(label[1])
