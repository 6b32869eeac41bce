"""Which version of each file the model has seen, so that it cannot write over a newer one unawares."""

from pathlib import Path

from blake3 import blake3

from opendot.errors import OpendotError
from opendot.tools.files.text import open_regular
from opendot.tools.tool import Context

_HASH_LIMIT = 4 * 2**20
"""A larger file is known by its size and times, so that reading one page does not cost the whole file."""


def version(path: Path, data: bytes | None = None) -> bytes:
    """What identifies the file's content; empty if it is gone. Pass the content if it is at hand."""
    try:
        status = path.stat()
        if status.st_size > _HASH_LIMIT:
            return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}".encode()
        if data is None:
            with open_regular(path) as file:
                data = file.read()
    except (OSError, OpendotError):
        return b""
    return blake3(data).digest()


def is_current(context: Context, path: Path, data: bytes | None = None) -> bool:
    """Whether the model has seen the file, and nobody else has changed it since."""
    return path in context.seen and context.seen[path] == version(path, data)


def note(context: Context, path: Path, data: bytes | None = None) -> None:
    context.seen[path] = version(path, data)
