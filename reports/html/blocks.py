"""A document's blocks in HTML."""

from collections.abc import Iterable

from profile_codelet.reports.blocks import Block, Document, Facts, Paragraph, Plot, Table, Verbatim
from profile_codelet.reports.html.page import escape, page


def document_html(document: Document) -> str:
    return page(document.title or "profile-codelet", blocks_html(document.blocks))


def blocks_html(blocks: Iterable[Block]) -> str:
    return "\n".join(map(_block_html, blocks))


def _block_html(block: Block) -> str:
    match block:
        case Paragraph():
            return f'<p class="{block.tone}">{escape(block.text)}</p>'
        case Verbatim():
            return '<pre tabindex="0">' + "\n".join(map(escape, block.lines)) + "</pre>"
        case Facts():
            items = (
                f"<dt>{escape(label)}</dt><dd>{escape(text)}</dd>" for label, text in block.items
            )
            return f"<dl>{''.join(items)}</dl>"
        case Table():
            return _table_html(block)
        case Plot():
            from profile_codelet.reports.html.plot import plot_svg

            label = escape(f"{block.title}: {block.y.label} against {block.x.label}")
            return (
                f"<figure><figcaption>{escape(block.title)}</figcaption>"
                f'<div role="img" aria-label="{label}">{plot_svg(block)}</div></figure>'
            )


def _table_html(table: Table) -> str:
    kinds = [' class="number"' * table.is_numeric(index) for index in range(len(table.columns))]
    names = zip(kinds, table.names, strict=True)
    head = "".join(f'<th scope="col"{kind}>{escape(name)}</th>' for kind, name in names)
    rows = (
        "".join(f"<td{kind}>{escape(cell)}</td>" for kind, cell in zip(kinds, row, strict=True))
        for row in table.texts
    )
    title = f"<h2>{escape(table.title)}</h2>" if table.title else ""
    body = "\n".join(f"<tr>{row}</tr>" for row in rows)
    return f'{title}<div class="wide"><table><thead><tr>{head}</tr></thead>{body}</table></div>'
