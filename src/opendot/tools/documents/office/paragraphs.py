"""What counts as a paragraph's text, in Word and PowerPoint alike. Reading and replacing share it."""

from collections.abc import Iterator

from opendot.tools.documents.office.markup import Element

CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
REMOVED = ("del", "moveFrom")
"""Tracked changes whose text is no longer part of the document."""
_NOT_TEXT = ("p", "pPr", "rPr", "Fallback", *REMOVED)


def pieces(paragraph: Element) -> Iterator[tuple[Element, str]]:
    """Each element that adds text, with that text. A text box inside has paragraphs of its own."""
    for element in paragraph.below("t", *CHARACTERS, skip=_NOT_TEXT):
        yield element, CHARACTERS.get(element.name, element.text)


def text(paragraph: Element) -> str:
    return "".join(characters for _, characters in pieces(paragraph))


def nested(element: Element, *, fallbacks: bool = False) -> Iterator[Element]:
    """Every paragraph below `element`. A fallback repeats a text box for older programs."""
    for paragraph in element.below("p", skip=REMOVED if fallbacks else ("Fallback", *REMOVED)):
        yield paragraph
        yield from nested(paragraph, fallbacks=fallbacks)


def table_row(row: Element) -> str:
    """A row as Markdown. A cell that spans columns is followed by empty ones, so that columns line up."""
    cells = []
    for cell in row.below("tc"):
        lines = "\n".join(filter(None, map(text, nested(cell))))
        cells.append(lines.replace("|", "\\|").replace("\n", "<br>"))
        if span := cell.find("tcPr", "gridSpan"):
            cells += [""] * (min(int(span.get("val", "1")), 64) - 1)
    return f"| {' | '.join(cells)} |"
