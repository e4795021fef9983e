"""The table of the user's Python lines, fitted to the terminal's width."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from profile_codelet.profiler.model.profile import Profile
from profile_codelet.profiler.model.python import PythonLine
from profile_codelet.reports.sections.python import TITLE, Beneath, line_place, rows_beneath
from profile_codelet.reports.terminal.columns import shortened
from profile_codelet.reports.text import printable

_TITLES = ("Share", "Interp.", "Native", "Kernel")
_FIGURES_WIDTH = sum(len(title) + 1 for title in _TITLES)
_LEAST_PLACE_WIDTH, _LEAST_SOURCE_WIDTH, _MOST_PLACE_SHARE = 16, 12, 0.3
_GUIDE = "  └ "


def python_table(
    profile: Profile, lines: Sequence[PythonLine], explained: int, rows_each: int, width: int
) -> Iterator[Text]:
    """The first `explained` lines are followed by what ran beneath them."""
    if not lines:
        return
    title = f"{TITLE}, {profile.runs[-1].name}" if len(profile.runs) > 1 else f"{TITLE} (%)"
    places = [printable(f"{line_place(it)} {it.function}") for it in lines]
    room = max(_LEAST_PLACE_WIDTH, round(width * _MOST_PLACE_SHARE))
    place_width = min(room, max(map(cell_len, [title, *places])))
    source_width = width - place_width - _FIGURES_WIDTH - 2
    has_source = source_width >= _LEAST_SOURCE_WIDTH and any(it.text for it in lines)
    header = f"{set_cell_size(title, place_width)} {' '.join(_TITLES)}"
    yield Text(header + "  Source" * has_source, "bold")
    yield Text("─" * (width if has_source else cell_len(header)), "dim")
    for index, (line, place) in enumerate(zip(lines, places, strict=True)):
        shares = (line.share_pct, line.interpreter_pct, line.native_pct, line.kernel_pct)
        share, *parts = (f" {it:{len(t)}.1f}" for it, t in zip(shares, _TITLES, strict=True))
        name = set_cell_size(_fitted(line, place, place_width), place_width)
        text = Text.assemble((name, "cyan"), (share, "bold"), "".join(parts))
        if has_source and line.text:
            text.append(f"  {_cut(printable(line.text.strip()), source_width)}")
        yield text
        for beneath in rows_beneath(profile, line, rows_each) if index < explained else ():
            yield Text(_GUIDE + _beneath_text(beneath, width - len(_GUIDE)), "dim")


def _fitted(line: PythonLine, place: str, width: int) -> str:
    """The function gives way first, and the line's number never."""
    short = printable(line_place(line))
    if cell_len(place) <= width:
        return place
    return _cut(place, width) if cell_len(short) + 4 < width else shortened(short, width)


def _beneath_text(beneath: Beneath, width: int) -> str:
    tail = printable(beneath.text.removeprefix(beneath.name))
    room = max(_LEAST_PLACE_WIDTH, width - cell_len(tail))
    return _cut(shortened(printable(beneath.name), room) + tail, width)


def _cut(text: str, width: int) -> str:
    return text if cell_len(text) <= width else f"{set_cell_size(text, width - 1)}…"
