"""The console that results are printed on."""

import os
from typing import TextIO

from rich.console import Console

PIPE_WIDTH = 160


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit; that is for the caller to decide."""
        raise BrokenPipeError


def open_console(stream: TextIO, width: int | None = None) -> Console:
    """A pipe is as wide as COLUMNS says. NO_COLOR turns bold and faint text off as well."""
    columns = os.environ.get("COLUMNS", "")
    if width is None and not (columns.isdigit() and int(columns)):
        width = (os.get_terminal_size(stream.fileno()).columns or 80) if stream.isatty() else None
        width = width or PIPE_WIDTH
    return _Console(
        file=stream,
        width=width,
        color_system=None if os.environ.get("NO_COLOR") else "auto",
        markup=False,
        emoji=False,
        highlight=False,
        force_jupyter=False,
    )
