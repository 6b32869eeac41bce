"""What the tools check before a file's bytes are replaced."""

import re
from collections.abc import Callable

from opendot.errors import OpendotError
from opendot.tools.files.notebook import is_notebook
from opendot.tools.tool import Context

TEXT_LIMIT = 64 * 2**20


def change(
    context: Context, path: str, summary: str, apply: Callable[[bytes | None], bytes], size_limit: int
) -> bytes:
    """Give the file what `apply` makes of its present bytes, as one action, and return that.

    The file is held in memory several times over, hence `size_limit`.
    """
    real, written = context.workspace.resolve(path), b""

    def checked(data: bytes | None) -> bytes:
        nonlocal written
        written = apply(data)
        if data and is_notebook(real, data) and not is_notebook(real, written):
            raise OpendotError(
                f"{path} is JSON, and would no longer be a notebook. Nothing was changed.",
                "To change a cell, use edit with its code exactly as read shows it.",
            )
        return written

    if real.is_file() and real.stat().st_size > size_limit:
        context.workspace.readable(path, caller=context.caller)
        raise OpendotError(f"{path} is over {size_limit >> 20:,} MiB.", "Change it with a shell command.")
    context.workspace.write(path, checked, summary, caller=context.caller)
    return written


def need_whole_characters(text: str) -> None:
    """Half of one would be written as a byte that is no text."""
    if half := re.search("[\ud800-\udfff]", text):
        raise OpendotError(
            f"{half[0]!r} is only half of a character. Nothing was changed.", "Send all of it."
        )


def not_text(path: str) -> OpendotError:
    return OpendotError(
        f"{path} is not a text file. Nothing was changed.",
        "For an Office file or a database, look with find_tools.",
    )
