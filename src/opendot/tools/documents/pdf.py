"""Reads a PDF by page. A page that has no text goes as an image."""

import threading
from contextlib import closing
from pathlib import Path

import pypdfium2
from pypdfium2 import raw

from opendot.errors import OpendotError
from opendot.tools.documents import images
from opendot.tools.documents.paging import Page, Piece
from opendot.tools.tool import Context, Result

_pdfium = threading.Lock()  # PDFium allows one call at a time, even on different documents
_STAMP_LENGTH = 100  # a scanner's stamp or a page number is all the text on many scans


def read(context: Context, path: Path, offset: int | None, limit: int | None) -> Result:
    page = Page(context, "page", offset, limit)
    try:
        with _pdfium, path.open("rb") as file, closing(pypdfium2.PdfDocument(file)) as document:
            pieces = (_page(document, number, context.vision) for number in page.numbers(len(document)))
            return page.fill(pieces, len(document))
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise OpendotError("The PDF is encrypted.", "Save a copy with no password.") from error
        raise OpendotError(f"The file is corrupt or is not a PDF. {error}") from error


def _page(document: pypdfium2.PdfDocument, number: int, vision: bool) -> Piece:
    with closing(document[number - 1]) as page, closing(page.get_textpage()) as characters:
        # PDFium marks a hyphen at the end of a line with one of these.
        text = characters.get_text_range().replace("\r\n", "\n").translate({2: "-\n", 0xFFFE: "-\n"}).strip()
        lines = f"--- Page {number} ---\n{text}".rstrip()
        if text and not (len(text) < _STAMP_LENGTH and any(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))):
            return Piece(number, lines)
        lack = "Little text" if text else "No text"
        if not vision:
            return Piece(number, f"{lines}\n[{lack} on this page, and this model cannot see images.]")
        with closing(page.render(scale=images.MAX_SIDE / max(*page.get_size(), 1))) as bitmap:
            picture = images.attachment(bitmap.to_pil())
        return Piece(number, f"{lines}\n[{lack} on this page, so it is attached as an image.]", (picture,))
