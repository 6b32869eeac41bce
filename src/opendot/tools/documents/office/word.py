"""Reads a Word document in order, a paragraph or table row at a time."""

from collections.abc import Iterator
from pathlib import Path

from opendot.tools.documents.office import paragraphs
from opendot.tools.documents.office.markup import Element, stream
from opendot.tools.documents.office.package import Package
from opendot.tools.documents.paging import Page, Piece
from opendot.tools.tool import Context, Result

ASIDES = ("header", "footer", "footnotes", "endnotes")
"""The parts beside the body that hold the document's text."""
_MARKS = {"footnoteReference": "footnote", "endnoteReference": "endnote", "commentReference": "comment"}


def read(context: Context, path: Path, offset: int | None, limit: int | None) -> Result:
    page = Page(context, "paragraph", offset, limit)
    with path.open("rb") as file:
        lines = enumerate(_lines(Package(file)), 1)
        return page.fill(Piece(number, line) for number, line in lines)


def _lines(package: Package) -> Iterator[str]:
    main = package.main("word", "Word document")
    markers = _style_markers(package, main)
    links = {relation.id: relation.target for relation in package.relations(main, "hyperlink")}
    for block in stream(package.chunks(main), ("p", "tr")):
        if any(element.name in paragraphs.REMOVED for element in block.above()):
            continue
        if block.name == "tr":
            if not block.find("trPr", "del"):
                yield paragraphs.table_row(block)
            continue
        for paragraph in (block, *paragraphs.nested(block)):
            if line := (paragraphs.text(paragraph) + _remarks(paragraph, links)).strip():
                yield _marker(paragraph, markers) + line

    seen = set()
    for relation in package.relations(main, *ASIDES, "comments"):
        for aside in stream(package.chunks(relation.target), ("hdr", "ftr", *_MARKS.values())):
            label = f"{aside.name} {aside.get('id')}" if aside.get("id") else relation.kind
            label += f" by {aside.get('author')}" if aside.get("author") else ""
            text = "\n".join(map(paragraphs.text, paragraphs.nested(aside))).strip()
            if text and (label, text) not in seen:
                seen.add((label, text))
                yield f"[{label}] {text}"


def _remarks(paragraph: Element, links: dict[str, str]) -> str:
    """What the paragraph holds besides text. It comes last, so that the text can be quoted whole."""
    remarks = []
    for element in paragraph.below("hyperlink", "drawing", *_MARKS, skip=("p", *paragraphs.REMOVED)):
        if element.name in _MARKS:
            remarks.append(f"{_MARKS[element.name]} {element.get('id')}")
        elif element.relation in links:
            remarks.append(f"link: {links[element.relation]}")
        elif shown := next(element.below("pic", "chart"), None):
            described = "".join(each.get("descr") for each in element.below("docPr"))
            remarks.append(f"{'chart' if shown.name == 'chart' else 'image'}: {described}".rstrip(": "))
    return "".join(f" [{remark}]" for remark in remarks)


def _style_markers(package: Package, main: str) -> dict[str, str]:
    """The Markdown for each style. Ids are translated with Word's language; names are not."""
    part = package.related(main, "styles")
    markers = {}
    for style in package.root(part).all("style") if part else ():
        name = "".join(element.get("val") for element in style.all("name")).lower()
        kind, _, level = name.partition(" ")
        if name == "title" or (kind == "heading" and len(level) == 1 and level.isdecimal()):
            markers[style.get("styleId")] = "#" * int(level or 1) + " "
        elif style.find("pPr", "numPr"):
            markers[style.get("styleId")] = "- "
    return markers


def _marker(paragraph: Element, markers: dict[str, str]) -> str:
    style = paragraph.find("pPr", "pStyle")
    marker = markers.get(style.get("val"), "") if style else ""
    numbering = paragraph.find("pPr", "numPr", "numId")
    if numbering and not marker.startswith("#"):
        level = paragraph.find("pPr", "numPr", "ilvl")
        depth = min(int(level.get("val", "0")), 8) if level else 0
        return "" if numbering.get("val") == "0" else "  " * depth + "- "
    return marker
