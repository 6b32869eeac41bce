"""The `read` tool: a page of a text file or of a folder, or whatever a registered reader makes of a file."""

import io
import os
import threading
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, BinaryIO

from opendot.errors import Cancelled, OpendotError, UsageError
from opendot.history.records import count
from opendot.tools.files import seen
from opendot.tools.files.text import SAMPLE_SIZE, encoding_of, open_regular
from opendot.tools.tool import Context, Result, tool
from opendot.tools.wording import shown_path

_DEFAULT_LINES = 2000
_ROOM_FOR_NOTES = 200


@tool(effect="read", through_workspace=True, core=True)
def read(
    context: Context,
    path: str,
    offset: Annotated[int | None, "First line, page or row, from 1"] = None,
    limit: int | None = None,
) -> str | Result:
    """Read a file (text, image, PDF, Office, audio, video, SQLite) or list a folder."""
    if (offset or 0) < 0 or (limit or 0) < 0:
        raise UsageError("offset and limit cannot be negative.")
    real = context.workspace.readable(path, caller=context.caller)
    if not real.exists():
        raise OpendotError(f"{path} does not exist.", _similar(context, real))
    if real.is_dir():
        return _page(context, _entries(context, real), offset, limit, numbered=False) or "[Empty folder]"
    with open_regular(real) as file:
        # Taken first: if the file changes while it is read, what the model saw counts as old.
        version = seen.version(real)
        if reader := context.registry.reader_for(real):
            result = reader(context, real, offset, limit)
        else:
            result = _read_text(context, file, path, offset, limit)
    context.seen[real] = version
    return result


def _read_text(context: Context, file: BinaryIO, name: str, offset: int | None, limit: int | None) -> str:
    sample = file.read(SAMPLE_SIZE)
    encoding = encoding_of(sample)
    if encoding is None:
        size = count(os.fstat(file.fileno()).st_size, "byte")
        raise OpendotError(f"{name} is a binary file of {size}.", "Inspect it with a shell command.")
    file.seek(len(encoding.bom))
    newline = "\r" if b"\r" in sample and b"\n" not in sample else "\n"
    with io.TextIOWrapper(file, encoding.codec, "backslashreplace", newline=newline) as stream:
        lines = _lines(stream, newline, context.workspace.settings.max_tool_output, context.caller.cancel)
        page = _page(context, lines, offset, limit, numbered=True) or "[Empty file]"
    return page if encoding.codec == "utf-8" else f"{page}\n[Read as {encoding.codec}; edits keep that.]"


def _lines(stream: io.TextIOWrapper, newline: str, longest: int, cancel: threading.Event) -> Iterator[str]:
    """Each line, cut to `longest` characters without the rest ever being held."""
    while line := stream.readline(longest):
        if cancel.is_set():
            raise Cancelled("The read was interrupted.")
        yield line
        while len(line) == longest and not line.endswith(newline) and not cancel.is_set():
            line = stream.readline(longest)


def _page(
    context: Context, lines: Iterator[str], offset: int | None, limit: int | None, numbered: bool
) -> str:
    """As many whole lines as fit the output limit, and how to go on. Empty if there are no lines at all."""
    first = offset or 1
    room = max(context.workspace.settings.max_tool_output - _ROOM_FOR_NOTES, 1)
    skipped = sum(1 for _ in islice(lines, first - 1))
    shown: list[str] = []
    for number, line in enumerate(lines, first):
        line = line.removesuffix("\n").removesuffix("\r")
        line = f"{number}\t{line}" if numbered else line
        if shown and (len(line) >= room or len(shown) == (limit or _DEFAULT_LINES)):
            shown.append(f"[More follows. Continue with offset={number}.]")
            break
        if len(line) >= room:
            # Masked before it is cut, since half a secret would no longer be recognised.
            line = f"{context.workspace.mask(line)[:room]}… [The line is cut. See the rest with shell.]"
        shown.append(line)
        room -= len(line) + 1
    if skipped and not shown:
        raise UsageError(f"offset {first} is past the end, which is at {skipped}.")
    return "\n".join(shown)


def _entries(context: Context, folder: Path) -> Iterator[str]:
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: (not entry.is_dir(follow_symlinks=False), entry.name))
    for entry in entries:
        if not context.workspace.may_read(Path(entry.path), caller=context.caller):
            continue
        name = shown_path(entry.name)
        try:
            if entry.is_symlink():
                yield f"{name} -> {shown_path(os.readlink(entry))}"
            elif entry.is_dir():
                yield f"{name}/"
            else:
                yield f"{name} ({count(entry.stat().st_size, 'byte')})"
        except FileNotFoundError:
            continue


def _similar(context: Context, missing: Path) -> str:
    from difflib import get_close_matches

    try:
        names = get_close_matches(missing.name, os.listdir(missing.parent), cutoff=0.75)
    except OSError:
        return ""
    names = [n for n in names if context.workspace.may_read(missing.parent / n, caller=context.caller)]
    return f"Its folder has: {', '.join(names)}." if names else ""
