"""The tree with its guides, fitted to the terminal's width."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from profile_codelet.profiler.model.profile import Row
from profile_codelet.reports.columns.figure import row_in_runs
from profile_codelet.reports.places import inlined_from, main_part_id, unqualified
from profile_codelet.reports.terminal.columns import (
    MODULE_TITLE,
    TreeLine,
    fit,
    shortened,
    span,
    tree_columns,
)
from profile_codelet.reports.text import printable
from profile_codelet.reports.view import Outline, row_label, short_module

HEADER_LINES = 3
HOT_STYLE = "bold red"
VERDICT_STYLES = {"faster": "green", "slower": "red", "appeared": "yellow", "vanished": "yellow"}
# Columns are dropped until the names fit or have this much; function names are then shortened.
ENOUGH_NAME_WIDTH = 44
LEAST_NAME_WIDTH = 16
LEAST_MODULE_WIDTH = 7
LEAST_OPTIONS_WIDTH = 24
LEAST_NOTES_WIDTH = 6
# Of a note, this much is worth dropping a column for.
WANTED_NOTES_WIDTH = 18


def tree_lines(outline: Outline, width: int) -> Iterator[Text]:
    lines = list(_lines_below(outline, None, ""))
    if not outline.profile.runs:
        for it in lines:
            label = (it.label, "" if it.row.depth else "bold")
            yield Text.assemble((it.guide, "dim"), label, (it.notes, "dim"))
        return
    columns, gap = fit(list(tree_columns(outline, lines)), width - _wanted_width(lines, width))
    widest = max(map(_width, lines), default=0)
    lacks_modules = all(it.title != MODULE_TITLE for it in columns)
    if lacks_modules and len({it.row.module for it in lines if it.row.address is not None}) > 1:
        in_full = [_with_module(line, width) for line in lines]
        widest = max(map(_width, in_full))
        columns, gap = fit(columns, width - _wanted_width(in_full, width))
        lines = [_with_module(line, width - span(columns, gap)) for line in lines]
    room = width - span(columns, gap)
    name_width = max(LEAST_NAME_WIDTH, min(widest, room))
    options_width = room - name_width - len(gap)
    has_options = options_width >= LEAST_OPTIONS_WIDTH and any(
        it.row.compilation_options for it in lines
    )
    for part, (name, options) in enumerate([("", ""), ("Name", "Compilation options")]):
        titles = "".join(gap + it.aligned(it.title[part]) for it in columns)
        header = name.ljust(name_width) + titles + (gap + options if has_options else "")
        yield Text(header.rstrip(), "bold")
    yield Text("─" * (width if has_options else name_width + span(columns, gap)), "dim")
    for index, line in enumerate(lines):
        hot = line.row.id in outline.hot_path and not line.is_callee
        text = _name_cell(line, name_width, hot)
        for column in columns:
            cell = column.cells[index]
            style = column.style
            if column.kind == "change":
                style = VERDICT_STYLES.get(cell.rpartition(" ")[2], style)
            text.append(gap).append(column.aligned(cell), "red" if hot and "█" in cell else style)
        if has_options and line.row.compilation_options and not line.is_callee:
            options = shortened(printable(line.row.compilation_options), options_width)
            text.append(gap).append(options, "dim")
        text.rstrip()
        yield text


def _lines_below(outline: Outline, parent: Row | None, guide: str) -> Iterator[TreeLine]:
    loops = _parts_together(outline.children.get(parent.id if parent else None, []))
    main_parts = {main_part_id(row) for row in loops}
    calls = outline.callees(parent) if parent else []
    entries: list[tuple[Row, list[float | None] | None]] = [*((row, None) for row in loops), *calls]
    for position, (row, call_pct) in enumerate(entries, 1):
        branch, stem = ("└─", "  ") if position == len(entries) else ("├─", "│ ")
        runs = row_in_runs(outline.profile, row, call_pct)
        mark = outline.mark(row) if call_pct is None else "→"
        label = f"{mark} {printable(row_label(row, with_module=False))}"
        notes = _notes(row, parent, row.loop_id in main_parts) if parent else ""
        is_callee = call_pct is not None
        yield TreeLine(guide + branch if parent else "", label, row, is_callee, runs, notes)
        if call_pct is None and not outline.is_folded(row):
            yield from _lines_below(outline, row, guide + stem if parent else "")


def _parts_together(siblings: Sequence[Row]) -> list[Row]:
    """The loops made of one statement follow the hottest of them."""
    groups: dict[object, list[Row]] = {}
    for row in siblings:
        statement = row.loop_id if row.part_of is None else row.part_of
        groups.setdefault((row.id,) if statement is None else statement, []).append(row)
    return [row for group in groups.values() for row in group]


def _notes(row: Row, parent: Row, has_other_parts: bool) -> str:
    """Names are short of room, so what the lines around it make plain is not said."""
    marks = ["irreducible"] * row.irreducible
    if (main := main_part_id(row)) is not None:
        marks.append(f"{row.part or 'part'} of {main}")
    elif row.part and has_other_parts:
        marks.append(row.part)
    text = f" ({', '.join(marks)})" if marks else ""
    if (written_in := inlined_from(row)) and written_in != inlined_from(parent):
        text += f" in {unqualified(written_in)}"
    return printable(text)


def _wanted_width(lines: Sequence[TreeLine], width: int) -> int:
    widest = max(map(_width, lines), default=0)
    loops = [line for line in lines if line.row.kind == "loop"]
    widest_loop = max((cell_len(line.guide + line.label) for line in loops), default=0)
    noted = (
        cell_len(it.guide + it.label + it.notes[:WANTED_NOTES_WIDTH]) for it in loops if it.notes
    )
    return max(
        min(widest, ENOUGH_NAME_WIDTH),
        min(widest_loop, width // 2),
        min(max(noted, default=0), width * 2 // 3),
    )


def _with_module(line: TreeLine, width: int) -> TreeLine:
    """For a tree too narrow to have the column: a function's module gets what its name leaves."""
    spare = width - cell_len(line.label) - len(" ()")
    if line.guide or line.row.address is None or spare < LEAST_MODULE_WIDTH:
        return line
    module = shortened(printable(short_module(line.row)), spare)
    return line._replace(label=f"{line.label} ({module})")


def _width(line: TreeLine) -> int:
    return cell_len(line.guide + line.label + line.notes)


def _name_cell(line: TreeLine, width: int, hot: bool) -> Text:
    """Under a deep nest the guide gives way before the label does."""
    guide = line.guide
    guide_width = max(width - cell_len(line.label), width // 4)
    if len(guide) > guide_width:
        guide = "…" + guide[len(guide) - guide_width + 1 :]
    label_width = width - len(guide)
    style = HOT_STYLE if hot else "italic" if line.is_callee else ""
    label, notes = shortened(line.label, label_width), line.notes
    room = label_width - cell_len(label)
    if cell_len(notes) > room:
        notes = set_cell_size(notes, room - 1) + "…" if room >= LEAST_NOTES_WIDTH else ""
    padding = " " * (room - cell_len(notes))
    return Text.assemble((guide, "dim"), (label, style), (notes, "dim"), padding)
