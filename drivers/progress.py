"""A progress bar on standard error, where that is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from profile_codelet.reports.text import printable


@contextmanager
def progress(description: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Gives the function that advances the bar.

    The bar is drawn only then: a thread of its own would disturb timings.
    """
    if not sys.stderr.isatty():
        yield lambda amount: None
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
        display.console.show_cursor()  # Ctrl-Z would leave the shell without one.
        task = display.add_task(printable(description), total=total)
        yield lambda amount: display.update(task, advance=amount, refresh=True)
