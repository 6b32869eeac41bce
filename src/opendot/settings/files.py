"""Reading the small files that hold settings, and updating the JSON ones."""

import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from opendot.errors import OpendotError
from opendot.settings.places import locked, write_private

SIZE_LIMIT = 2**20


def read_bytes(path: Path) -> bytes | None:
    """The file's content, or None when nothing is there. One that exists but cannot be read is an error."""
    try:
        # Without O_NONBLOCK, opening a FIFO waits for a writer.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise OpendotError(f"{path} is not an ordinary file.", "Replace it with one, or remove it.")
            data = file.read(SIZE_LIMIT + 1)
    except (FileNotFoundError, NotADirectoryError):
        if os.path.islink(path):
            raise OpendotError(f"{path} is a link that leads nowhere.", "Mend it or remove it.") from None
        return None
    except OSError as error:
        raise OpendotError(f"{path} cannot be read: {error.strerror}.", "Mend it or remove it.") from None
    if len(data) > SIZE_LIMIT:
        raise OpendotError(f"{path} is larger than 1 MiB.", "Shorten it.")
    return data


def read_text(path: Path) -> str | None:
    """As `read_bytes`, decoded as UTF-8, with every line ending turned into a line feed."""
    data = read_bytes(path)
    return None if data is None else decode(data, path)


def decode(data: bytes, path: Path | str) -> str:
    # UTF-16 without a byte-order mark is valid UTF-8, in which no rule would ever be found.
    if b"\0" in data:
        raise OpendotError(f"{path} is not UTF-8 text; it may be UTF-16.", "Save it as UTF-8.")
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise OpendotError(
            f"{path}, line {line}: this is not UTF-8 text.", "Save the file as UTF-8."
        ) from None


def files_under(folder: Path, suffix: str) -> Iterator[Path]:
    """The files with this suffix at any depth, in order. Hidden ones and linked subfolders are left out."""
    _, subfolders, files = next(os.walk(folder), ("", [], []))
    inner = {name for name in subfolders if not os.path.islink(folder / name)}
    for name in sorted([*inner, *(name for name in files if name.lower().endswith(suffix))]):
        if name[0] != ".":
            yield from files_under(folder / name, suffix) if name in inner else [folder / name]


def is_own_markdown(path: Path, root: Path) -> bool:
    """Whether `path` really is Markdown in the workspace. A cloned link could lead the model to a secret."""
    real = Path(os.path.realpath(path))
    return real.is_relative_to(root) and real.suffix.lower() == ".md"


def read_table(path: Path) -> dict[str, str]:
    """A JSON object of strings. A missing or blank file is an empty one."""
    text = read_text(path)
    if not text or text.isspace():
        return {}
    import json

    try:
        table: Any = json.loads(text)
    except ValueError as error:
        raise OpendotError(f"{path} is not valid JSON: {error}.", "Mend it or remove it.") from None
    if not isinstance(table, dict) or not all(isinstance(value, str) for value in table.values()):
        raise OpendotError(f'{path} must have the form {{"name": "text"}}.', "Mend it or remove it.")
    return table


def update_table(path: Path, change: Callable[[dict[str, str]], dict[str, str]]) -> None:
    """Rewrites a table under a lock, so that two processes keep each other's entries."""
    import json

    try:
        with locked(path.parent):
            write_private(path, json.dumps(change(read_table(path)), indent=2).encode() + b"\n")
    except OSError as error:
        raise OpendotError(
            f"{path} could not be saved: {error.strerror}.", "Check that its folder is writable and has room."
        ) from None
