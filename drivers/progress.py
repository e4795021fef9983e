"""A progress bar on standard error, where that is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from profile_codelet.reports.text import printable


@dataclass(frozen=True)
class Bar:
    _on_advance: Callable[[float], None] | None = None

    def advance(self, amount: float = 1) -> None:
        if self._on_advance:
            self._on_advance(amount)


@contextmanager
def progress(description: str, total: float | None) -> Iterator[Bar]:
    """The bar is drawn only when it advances: a thread of its own would disturb timings."""
    if not sys.stderr.isatty():
        yield Bar()
        return
    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    ) as display:
        task = display.add_task(printable(description), total=total)
        yield Bar(lambda amount: display.update(task, advance=amount, refresh=True))
