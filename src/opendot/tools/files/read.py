"""The `read` tool: a page of a text file or of a folder, or whatever a registered reader makes of a file."""

import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, BinaryIO

from opendot.errors import OpendotError, UsageError
from opendot.phrases import count
from opendot.tools.files import seen
from opendot.tools.files.text import SAMPLE_SIZE, encoding_of, open_regular
from opendot.tools.threads import stop_if
from opendot.tools.tool import Context, Result, tool
from opendot.tools.wording import shown_path

_DEFAULT_LINES = 2000
_ROOM_FOR_NOTES = 200
_BLOCK = 2**18
_MOST_NAMES_COMPARED = 2000
_Lines = Iterator[tuple[int, str]]
"""Each with the offset that starts a page at it."""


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
        return _page(context, _entries(context, real, offset or 1), limit) or "[Empty folder]"
    with open_regular(real) as file:
        # Taken first: if the file changes while it is read, what the model saw counts as old.
        version = seen.version(real)
        if reader := context.registry.reader_for(real):
            result = reader(context, real, offset, limit)
        else:
            result = _read_text(context, file, path, offset, limit)
    # A glance at some lines may have missed what changed since the model last saw the file.
    if real not in context.seen or not (limit or (offset or 1) > 1):
        context.seen[real] = version
    return result


def _read_text(context: Context, file: BinaryIO, name: str, offset: int | None, limit: int | None) -> str:
    sample = file.read(SAMPLE_SIZE)
    encoding = encoding_of(sample)
    if encoding is None:
        size = count(os.fstat(file.fileno()).st_size, "byte")
        old_office = name.lower().endswith((".doc", ".xls", ".ppt"))
        hint = (
            "Convert it from Office 2003's format first."
            if old_office
            else "Inspect it with a shell command."
        )
        raise OpendotError(f"{name} is a binary file of {size}.", hint)
    file.seek(len(encoding.bom))
    newline = "\r" if b"\r" in sample and b"\n" not in sample else "\n"
    with io.TextIOWrapper(file, encoding.codec, "backslashreplace", newline=newline) as stream:
        page = _page(context, _lines(context, stream, newline, offset or 1), limit) or "[Empty file]"
    return page if encoding.codec == "utf-8" else f"{page}\n[Read as {encoding.codec}; edits keep that.]"


def _lines(context: Context, stream: io.TextIOWrapper, newline: str, first: int) -> _Lines:
    """From the line `first` on, each cut to the output limit without the rest ever being held."""
    number = skipped = _skip(context, stream, newline, first - 1)
    while line := stream.readline(context.workspace.settings.max_tool_output):
        number += 1
        yield number, f"{number}\t{line}".removesuffix("\n").removesuffix("\r")
        if not line.endswith(newline):
            _skip(context, stream, newline, 1)
    if number == skipped > 0:
        raise _past_the_end(first, number)


def _skip(context: Context, stream: io.TextIOWrapper, newline: str, lines: int) -> int:
    """Move past that many lines, and return how many there were."""
    skipped, block = 0, newline
    while skipped < lines:
        stop_if(context.caller.cancel, "read")
        # A line has at least one character, so this never goes too far.
        last, block = block, stream.read(min(lines - skipped - 1, _BLOCK)) + stream.readline(_BLOCK)
        if not block:
            return skipped + (not last.endswith(newline))
        skipped += block.count(newline)
    return skipped


def _past_the_end(offset: int, last: int) -> UsageError:
    return UsageError(f"offset {offset} is past the end, which is at {last}.")


def _page(context: Context, lines: _Lines, limit: int | None) -> str:
    """As many whole lines as fit the output limit, and how to go on. Empty if there are no lines at all."""
    room = max(context.workspace.settings.max_tool_output - _ROOM_FOR_NOTES, 1)
    shown: list[str] = []
    for number, line in lines:
        if shown and (len(line) >= room or len(shown) == (limit or _DEFAULT_LINES)):
            shown.append(f"[More follows. Continue with offset={number}.]")
            break
        if len(line) >= room:
            # Masked before it is cut, since half a secret would no longer be recognised.
            line = f"{context.workspace.mask(line)[:room]}… [The line is cut. See the rest with shell.]"
        shown.append(line)
        room -= len(line) + 1
    return "\n".join(shown)


def _entries(context: Context, folder: Path, first: int) -> _Lines:
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: (not entry.is_dir(follow_symlinks=False), entry.name))
    if first > len(entries) > 0:
        raise _past_the_end(first, len(entries))
    for number, entry in enumerate(entries[first - 1 :], first):
        if not context.workspace.may_read(entry.path, caller=context.caller):
            continue
        name = shown_path(entry.name)
        try:
            if entry.is_symlink():
                yield number, f"{name} -> {shown_path(os.readlink(entry))}"
            elif entry.is_dir():
                yield number, f"{name}/"
            else:
                yield number, f"{name} ({count(entry.stat().st_size, 'byte')})"
        except FileNotFoundError:
            continue


def _similar(context: Context, missing: Path) -> str:
    from difflib import get_close_matches

    try:
        names = os.listdir(missing.parent)
    except OSError:
        return ""
    names = get_close_matches(missing.name, names, cutoff=0.75) if len(names) <= _MOST_NAMES_COMPARED else []
    names = [n for n in names if context.workspace.may_read(missing.parent / n, caller=context.caller)]
    return f"Its folder has: {', '.join(names)}." if names else ""
