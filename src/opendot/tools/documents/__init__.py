"""Readers for everything but plain text, and the edits for Office files."""

import importlib
from dataclasses import dataclass
from pathlib import Path

from opendot.tools.documents import edits
from opendot.tools.extras import require
from opendot.tools.registry import Registry
from opendot.tools.tool import Context, Result

TOOLS = (edits.read_sheet, edits.edit_cell, edits.append_rows, edits.create_sheet, edits.replace_text)


@dataclass(frozen=True)
class _Reader:
    """Stands for the `read` function of a module, which is imported when a file needs it."""

    module: str
    extensions: tuple[str, ...]
    libraries: tuple[str, ...] = ()
    extra: str = "office"

    def __call__(self, context: Context, path: Path, offset: int | None, limit: int | None) -> Result:
        for library in self.libraries:
            require(library, self.extra)
        module = importlib.import_module(f"{__name__}.{self.module}")
        result: Result = module.read(context, path, offset, limit)
        return result


_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff", ".ico", ".avif")
_AUDIO = (".mp3", ".wav", ".m4a", ".aac", ".flac", ".ogg", ".oga", ".opus", ".wma", ".aif", ".aiff", ".amr")
_VIDEO = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".wmv", ".ogv", ".flv", ".3gp")
_READERS = (
    _Reader("images", _IMAGES),
    _Reader("pdf", (".pdf",), ("pypdfium2",)),
    _Reader("office.word", edits.DOCUMENTS),
    _Reader("office.slides", edits.PRESENTATIONS),
    _Reader("sheets.reading", edits.WORKBOOKS, edits.SHEET_LIBRARIES),
    _Reader("notebooks", (".ipynb",)),
    _Reader("database", (".sqlite", ".sqlite3", ".db", ".db3")),
    _Reader("media.audio", _AUDIO, ("av",), "media"),
    _Reader("media.video", _VIDEO, ("av",), "media"),
)


def register(registry: Registry) -> None:
    """Add the readers and the tools. No library loads until one of them is used."""
    for reader in _READERS:
        registry.add_reader(reader.extensions, reader)
    for tool in TOOLS:
        registry.add_tool(tool)
