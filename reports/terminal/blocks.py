"""A document's blocks in the terminal."""

import io
from collections.abc import Iterable, Sequence

from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.text import Text

from profile_codelet.reports.blocks import Block, Document, Facts, Paragraph, Plot, Table, Verbatim
from profile_codelet.reports.text import printable

TONES = {"plain": "", "quiet": "dim", "good": "green", "warning": "yellow"}


def print_document(console: Console, document: Document) -> None:
    if document.title:
        print_title(console, document.title)
    print_blocks(console, document.blocks)


def print_title(console: Console, title: str) -> None:
    console.print(Text(printable(title), "bold"))


def print_blocks(console: Console, blocks: Iterable[Block]) -> None:
    """An empty line parts the blocks, except for paragraphs that follow one another."""
    previous: Block | None = None
    for block in blocks:
        if previous and not (isinstance(previous, Paragraph) and isinstance(block, Paragraph)):
            console.line()
        _print_block(console, block)
        previous = block


def blocks_height(blocks: Sequence[Block], width: int) -> int:
    """The lines that they take in a terminal of that width."""
    if not blocks:
        return 0
    text = io.StringIO()
    console = Console(file=text, width=width, height=1, force_terminal=True, force_jupyter=False)
    print_blocks(console, blocks)
    return text.getvalue().count("\n")


def _print_block(console: Console, block: Block) -> None:
    match block:
        case Paragraph():
            _print_hanging(console, Text(), Text(printable(block.text), TONES[block.tone]))
        case Verbatim():
            console.print(Text("\n".join(block.lines)), soft_wrap=True)
        case Facts():
            labels = [printable(label) for label, _ in block.items]
            width = max(map(cell_len, labels), default=0) + 2
            for label, (_, value) in zip(labels, block.items, strict=True):
                lead = Text.assemble((label, "dim"), " " * (width - cell_len(label)))
                _print_hanging(console, lead, Text(printable(value)))
        case Table():
            _print_table(console, block)
        case Plot():
            from profile_codelet.reports.terminal.plot import draw_plot

            console.print(draw_plot(block, console.width), soft_wrap=True)


def _print_hanging(console: Console, lead: Text, text: Text) -> None:
    """Wraps under the first line's text. A pipe's lines stay whole, so that grep finds them."""
    if not console.is_terminal:
        console.print(lead + text, soft_wrap=True)
        return
    for line in text.wrap(console, max(20, console.width - lead.cell_len)):
        line.rstrip()
        console.print(lead + line, soft_wrap=True)
        lead = Text(" " * lead.cell_len)


def _print_table(console: Console, table: Table) -> None:
    from rich import box
    from rich.table import Table as Grid

    if table.title:
        print_title(console, table.title)
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(table.names):
        justify: JustifyMethod = "right" if table.is_numeric(index) else "left"
        grid.add_column(Text(printable(name)), justify=justify, overflow="fold")
    for row in table.texts:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    console.print(grid)
