"""Reads a presentation by slide, with tables, chart data and speaker notes."""

from collections.abc import Iterator
from pathlib import Path

from opendot.tools.documents.office import paragraphs
from opendot.tools.documents.office.markup import Element
from opendot.tools.documents.office.package import Package
from opendot.tools.documents.paging import Page, Piece
from opendot.tools.tool import Context, Result


def read(context: Context, path: Path, offset: int | None, limit: int | None) -> Result:
    page = Page(context, "slide", offset, limit)
    with path.open("rb") as file:
        package = Package(file)
        parts = slide_parts(package)
        pieces = (Piece(n, _slide(package, parts[n - 1], n)) for n in page.numbers(len(parts)))
        return page.fill(pieces, len(parts))


def slide_parts(package: Package) -> list[str]:
    """In the order of the show, which is not the order of their names."""
    main = package.main("ppt", "presentation")
    targets = {relation.id: relation.target for relation in package.relations(main, "slide")}
    return [targets[slide.relation] for slide in package.root(main).all("sldIdLst", "sldId")]


def _slide(package: Package, part: str, number: int) -> str:
    root = package.root(part)
    lines = [f"--- Slide {number}{' (hidden)' if root.get('show') in ('0', 'false') else ''} ---"]
    for shape in root.below("sp", "pic", "graphicFrame", skip=("Fallback",)):
        lines += _shape(package, part, shape)
    if notes := package.related(part, "notesSlide"):
        bodies = [shape for shape in package.root(notes).below("sp") if _placeholder(shape) != "sldNum"]
        if text := "\n".join(line for body in bodies for line in _text(body)):
            lines.append(f"Notes: {text}")
    return "\n".join(lines)


def _shape(package: Package, part: str, shape: Element) -> Iterator[str]:
    if shape.name == "pic":
        described = "".join(element.get("descr") for element in shape.below("cNvPr"))
        yield f"[image: {described}]" if described else "[image]"
    elif shape.name == "sp":
        marker = "# " if _placeholder(shape) in ("title", "ctrTitle") else ""
        yield from (marker + line for line in _text(shape))
    else:
        yield from map(paragraphs.table_row, shape.below("tr"))
        used = {value for link in shape.below("chart", "relIds") for value in link.attributes.values()}
        for relation in package.relations(part, "chart", "diagramData") if used else ():
            if relation.id in used:
                yield from _figure(package.root(relation.target), relation.kind)


def _figure(root: Element, kind: str) -> Iterator[str]:
    yield f"[{'chart' if kind == 'chart' else 'diagram'}]"
    yield from _text(root)
    for series in root.below("ser"):
        name, labels, values = (
            {point.get("idx"): "".join(v.text for v in point.all("v")) for point in _points(series, *names)}
            for names in (("tx",), ("cat", "xVal"), ("val", "yVal"))
        )
        points = (f"{labels.get(index, index)} = {value}" for index, value in values.items())
        yield f"{' '.join(name.values()) or 'series'}: {', '.join(points)}"


def _points(series: Element, *names: str) -> list[Element]:
    return [point for child in series.children if child.name in names for point in child.below("pt")]


def _text(shape: Element) -> Iterator[str]:
    for paragraph in paragraphs.nested(shape):
        properties = paragraph.find("pPr")
        if text := paragraphs.text(paragraph):
            yield "  " * (min(int(properties.get("lvl", "0")), 8) if properties else 0) + text


def _placeholder(shape: Element) -> str:
    return "".join(element.get("type") for element in shape.below("ph"))
