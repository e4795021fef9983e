"""When the hot loops ran: one line of bars each."""

import math
from collections.abc import Iterator, Sequence

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from profile_codelet.reports.terminal.columns import shortened
from profile_codelet.reports.text import printable
from profile_codelet.reports.view import Outline, row_title

LEVELS = " ▁▂▃▄▅▆▇█"
MOST_LOOPS = 5
LEAST_SAMPLES = 50
MOST_CELLS = 50


def timeline_lines(outline: Outline, width: int) -> Iterator[Text]:
    """All lines share one scale: a full bar is the most CPU time that any of them shows."""
    if len(outline.profile.runs) != 1:
        return
    run = outline.profile.runs[0]
    recording = run.trace.recording
    hot = [
        (it, printable(row_title(row, with_notes=False)))
        for row in outline.hot_loops(MOST_LOOPS)
        if (it := row.runs[0])
    ]
    if not hot or run.samples < LEAST_SAMPLES:
        return
    slices = len(recording.serial_s)
    step = math.ceil(slices / max(1, min(MOST_CELLS, width // 3)))
    spans_s = [
        min(recording.slice_s, recording.wall_s - i * recording.slice_s) for i in range(slices)
    ]
    rates = [_rates(figures.timeline_s, spans_s, step) for figures, _ in hot]
    peak = max(map(max, rates)) or 1.0
    name_width = max(8, min(max(cell_len(title) for _, title in hot), width - len(rates[0]) - 3))
    start_s = recording.delay_s
    yield Text(f"Timeline, {start_s:.3g} to {start_s + recording.wall_s:.3g} s", "bold")
    for (_, title), line in zip(hot, rates, strict=True):
        bars = "".join(LEVELS[min(8, max(round(8 * rate / peak), rate > 0))] for rate in line)
        name = set_cell_size(shortened(title, name_width), name_width)
        yield Text.assemble(name, (" │", "dim"), (bars, "cyan"), ("│", "dim"))


def _rates(cpu_s: Sequence[float], spans_s: Sequence[float], step: int) -> list[float]:
    """A sliver of a last cell holds too few samples to stand alone, and joins its neighbour."""
    starts = list(range(0, len(spans_s), step))
    if len(starts) > 1 and sum(spans_s[starts[-1] :]) < sum(spans_s[:step]) / 2:
        starts.pop()
    ends = [*starts[1:], len(spans_s)]
    return [sum(cpu_s[a:b]) / (sum(spans_s[a:b]) or 1) for a, b in zip(starts, ends, strict=True)]
