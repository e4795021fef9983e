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
    return page_markdown(document.title, document.blocks)


def page_markdown(title: str, blocks: Iterable[Block]) -> str:
    sections = [f"## {escape(title)}" if title else "", *map(_block_markdown, blocks)]
    return "\n\n".join(filter(None, sections)) + "\n"


def _block_markdown(block: Block) -> str:
    match block:
        case Paragraph():
            return BLOCK_START.sub(r"\1\\\2", escape(block.text.strip()))
        case Verbatim():
            longest = max(map(len, re.findall("`+", block.text)), default=0)
            fence = "`" * max(3, longest + 1)
            return "\n".join([fence, *block.lines, fence])
        case Facts():
            return "\n".join(
                f"- **{escape(label)}:** {escape(value)}" if label else f"  {escape(value)}"
                for label, value in block.items
            )
        case Table():
            return _table_markdown(block)
    return ""


def _table_markdown(table: Table) -> str:
    title = [f"### {escape(table.title)}", ""] if table.title else []
    rule = "|---" * len(table.columns) + "|"
    return "\n".join([*title, _table_line(table.names), rule, *map(_table_line, table.texts)])


def _table_line(cells: Iterable[str]) -> str:
    return "| " + " | ".join(map(escape, cells)) + " |"
