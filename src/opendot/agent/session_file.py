"""A session's file: one JSON record a line, appended to and rewritten only to forget.

Each line names the one it follows, so the file is a tree. A rewind starts a branch, and two processes that
continue one session each grow their own. The last line is the tip of the current branch.
"""

import json
import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import msgspec

from opendot.agent.events import Action, ModelCall, TurnFinished
from opendot.agent.messages import Message
from opendot.errors import OpendotError
from opendot.settings import write_private
from opendot.settings.places import locked
from opendot.tools.collector import held_off
from opendot.tools.todos import Todo

VERSION = 1
_OUTLINE = re.compile(rb'\n(\{"entry": \{"type": "(began|named)".*)')


class Began(msgspec.Struct, frozen=True, tag="began"):
    turn: int
    text: str
    time: float


class Ended(msgspec.Struct, frozen=True, tag="ended"):
    outcome: TurnFinished


class Called(msgspec.Struct, frozen=True, tag="called"):
    call: ModelCall


class Acted(msgspec.Struct, frozen=True, tag="acted"):
    call_id: str
    action: Action


class Planned(msgspec.Struct, frozen=True, tag="planned"):
    todos: tuple[Todo, ...]


class Summarised(msgspec.Struct, frozen=True, tag="summarised"):
    """From here on, the context is `summary` and the last `kept` messages."""

    summary: str
    kept: int
    before: int
    after: int


class Cleared(msgspec.Struct, frozen=True, tag="cleared"):
    pass


class Named(msgspec.Struct, frozen=True, tag="named"):
    name: str


class Moved(msgspec.Struct, frozen=True, tag="moved"):
    """Does nothing but make its parent the end of the current branch."""


class Knew(msgspec.Struct, frozen=True, omit_defaults=True, tag="knew"):
    """Additions to what the model knows: files it saw, schemas it was sent, the mode, the ledger's mark.

    `switched` is the mode that the user chose, which the model may not have been told yet.
    """

    seen: dict[str, bytes] = msgspec.field(default_factory=dict)
    tools: tuple[str, ...] = ()
    plan: bool | None = None
    mark: int | None = None
    switched: bool | None = None


Entry = Message | Began | Ended | Called | Acted | Planned | Summarised | Cleared | Named | Moved | Knew


class Line(msgspec.Struct, frozen=True):
    entry: Entry
    id: str
    parent: str | None


def append(path: Path, *lines: Line) -> None:
    """One write, so that a kill leaves at most a torn last line. Each write starts a line of its own."""
    data = _encoded(lines)
    try:
        with (
            locked(path.parent),
            open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as file,
        ):
            file.write(data if file.tell() else _header() + data)
    except OSError as error:
        raise OpendotError(
            f"The session could not be saved to {path}: {error.strerror}.",
            "Check that its folder is writable and has room.",
        ) from error


def rewrite(path: Path, change: Callable[[list[Line]], list[Line]]) -> bool:
    """Replaces the file atomically, if `change` alters its lines. It keeps its place in the list of sessions."""
    while True:
        before = path.stat()
        lines = read(path)
        if (changed := change(lines)) == lines:
            return False
        data = _header(edition=secrets.token_hex(6)) + _encoded(changed)
        with locked(path.parent):  # only now, since every running session waits for it
            now = path.stat()
            if (now.st_ino, now.st_size) == (before.st_ino, before.st_size):
                write_private(path, data)
                os.utime(path, ns=(now.st_atime_ns, now.st_mtime_ns))
                return True


def edition(path: Path) -> bytes:
    """What differs after each `rewrite`."""
    try:
        with path.open("rb") as file:
            return file.readline().strip()
    except OSError:
        return _header()


def _header(**more: str) -> bytes:
    return json.dumps({"version": VERSION, **more}).encode()


def _encoded(lines: Iterable[Line]) -> bytes:
    # The standard encoder, because it carries the lone surrogates of file names that are not UTF-8.
    return "".join(f"\n{json.dumps(msgspec.to_builtins(line))}" for line in lines).encode()


def read(path: Path) -> list[Line]:
    """The lines that are whole."""
    with held_off():
        return list(_decoded(_content(path).split(b"\n")))


def outline(path: Path) -> tuple[str, str, int]:
    """The session's name, its first message and its number of turns, without decoding the rest."""
    found = _OUTLINE.findall(_content(path))
    turns = [raw for raw, kind in found if kind == b"began"]
    names = (line.entry for line in _decoded(raw for raw, kind in reversed(found) if kind == b"named"))
    name = next((entry.name for entry in names if isinstance(entry, Named)), "")
    first = next((line.entry.text for line in _decoded(turns) if isinstance(line.entry, Began)), "")
    return name, first, len(turns)


def _decoded(lines: Iterable[bytes]) -> Iterator[Line]:
    for raw in lines:
        try:
            yield msgspec.convert(json.loads(raw), Line)
        except ValueError:
            continue


def _content(path: Path) -> bytes:
    """The whole file, unless its first line says that it is of a newer format."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise OpendotError(f"{path} cannot be read: {error.strerror}.", "Mend it or remove it.") from None
    with suppress(ValueError, KeyError, TypeError):  # a header that was torn
        if json.loads(BytesIO(data).readline())["version"] > VERSION:
            raise OpendotError(
                f"Session {path.stem} was saved by a newer opendot.", "Upgrade to continue it."
            )
    return data
