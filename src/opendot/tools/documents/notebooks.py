"""Reads a Jupyter notebook by cell, with its outputs."""

import base64
import io
import re
from pathlib import Path

import msgspec

from opendot.errors import OpendotError
from opendot.tools.documents import images
from opendot.tools.documents.paging import Page, Piece
from opendot.tools.files.notebook import cells_of
from opendot.tools.tool import Attachment, Context, Result

_Text = str | list[str]
_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_SIZE_LIMIT = 512 * 2**20
_MAX_OUTPUT = 4000
_MAX_IMAGES = 4


class _Output(msgspec.Struct):
    text: _Text = ""
    data: dict[str, object] = {}
    ename: str = ""
    evalue: str = ""
    traceback: list[str] = []


class _Cell(msgspec.Struct):
    cell_type: str
    source: _Text = ""
    outputs: list[_Output] = []


def read(context: Context, path: Path, offset: int | None, limit: int | None) -> Result:
    page = Page(context, "cell", offset, limit)
    if path.stat().st_size > _SIZE_LIMIT:
        raise OpendotError(f"The notebook is over {_SIZE_LIMIT >> 20} MiB.", "`grep` shows it as text.")
    try:
        cells = cells_of(path.read_bytes())  # not mapped: a save meanwhile would end opendot with SIGBUS
        pieces = (
            _cell(msgspec.json.decode(cells[number - 1], type=_Cell), number, context.vision)
            for number in page.numbers(len(cells))
        )
        return page.fill(pieces, len(cells))
    except ValueError as error:
        raise OpendotError(
            f"The file is corrupt, or is not a version 4 notebook: {error}.", "`grep` shows it as text."
        ) from error


def _cell(cell: _Cell, number: int, vision: bool) -> Piece:
    lines = [f"--- Cell {number} ({cell.cell_type}) ---", _joined(cell.source)]
    pictures: list[Attachment] = []
    texts = []
    for output in cell.outputs:
        failure = output.ename and "\n".join(output.traceback or [f"{output.ename}: {output.evalue}"])
        shown = output.data.get("text/markdown") or output.data.get("text/plain") or output.text or failure
        text = _joined(shown) or "".join(f"[{kind}]" for kind in output.data)
        texts.append(_COLOURS.sub("", text).rstrip("\n"))
        if encoded := output.data.get("image/png") or output.data.get("image/jpeg"):
            attach = vision and len(pictures) < _MAX_IMAGES
            texts.append(_picture(_joined(encoded), pictures) if attach else "[image, not shown]")
    if text := "\n".join(texts):
        if len(text) > _MAX_OUTPUT:
            half = _MAX_OUTPUT // 2
            text = f"{text[:half]}\n[{len(text) - _MAX_OUTPUT:,} characters left out]\n{text[-half:]}"
        lines += ["Output:", text]
    return Piece(number, "\n".join(lines), tuple(pictures))


def _picture(encoded: str, pictures: list[Attachment]) -> str:
    try:
        pictures.append(images.attachment(images.open_image(io.BytesIO(base64.b64decode(encoded)))))
    except (OpendotError, ValueError):
        return "[image, corrupt]"
    return "[image, attached]"


def _joined(text: object) -> str:
    return "".join(map(str, text)) if isinstance(text, list) else str(text)
