"""A document's blocks in Markdown, with every name kept as text."""

import re
from collections.abc import Iterable

from profile_codelet.reports.blocks import Block, Document, Facts, Paragraph, Table, Verbatim
from profile_codelet.reports.text import printable

# Only what would be read as markup is escaped, so that the file also reads well unrendered:
# an underscore inside a word is not emphasis, and brackets are a link only before a target.
MARKUP = re.compile(r"[\\`*|~$]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[:]")
BLOCK_START = re.compile(r"^\s*(\d*)([#+=-]|(?<=\d)[.)](?=\s))")
ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\N{NO-BREAK SPACE}": "&nbsp;"})


def escape(text: str) -> str:
    return MARKUP.sub(r"\\\g<0>", printable(text)).translate(ENTITIES)


def document_markdown(document: Document) -> str:
    return join_sections([title_markdown(document.title), *blocks_markdown(document.blocks)])


def join_sections(sections: Iterable[str]) -> str:
    return "\n\n".join(filter(None, sections)) + "\n"


def title_markdown(title: str) -> str:
    return f"## {escape(title)}" if title else ""


def blocks_markdown(blocks: Iterable[Block]) -> list[str]:
    return [_block_markdown(block) for block in blocks]


def _block_markdown(block: Block) -> str:
    match block:
        case Paragraph():
            return BLOCK_START.sub(r"\1\\\2", escape(block.text.strip()))
        case Verbatim():
            longest = max(map(len, re.findall("`+", block.text)), default=0)
            fence = "`" * max(3, longest + 1)
            lines = (printable(line.expandtabs()) for line in block.text.split("\n"))
            return "\n".join([fence, *lines, fence])
        case Facts():
            return "\n".join(
                f"- **{escape(label)}:** {escape(value)}" if label else f"  {escape(value)}"
                for label, value in block.items
            )
        case Table():
            return _table_markdown(block)
    return ""


def _table_markdown(table: Table) -> str:
    lines = [f"### {escape(table.title)}", ""] if table.title else []
    lines.append(_table_line(column.name for column in table.columns))
    lines.append("|---" * len(table.columns) + "|")
    for row in table.rows:
        cells = zip(table.columns, row, strict=True)
        lines.append(_table_line(column.show(cell) for column, cell in cells))
    return "\n".join(lines)


def _table_line(cells: Iterable[str]) -> str:
    return "| " + " | ".join(map(escape, cells)) + " |"
