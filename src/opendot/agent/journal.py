"""A session's file: one JSON record a line, only ever appended to.

Each line names the one it follows, so the file is a tree. A rewind starts a branch, and two processes that
continue one session each grow their own. The last line is the tip of the current branch.
"""

import json
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from opendot.agent.events import Action, ModelCall, TurnFinished
from opendot.agent.messages import Message
from opendot.errors import OpendotError
from opendot.settings import private_folder
from opendot.tools.todos import Todo

VERSION = 1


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
    """Additions to what the model knows: files it saw, schemas it was sent, the mode, the ledger's mark."""

    seen: dict[str, bytes] = msgspec.field(default_factory=dict)
    tools: tuple[str, ...] = ()
    plan: bool | None = None
    mark: int | None = None


Entry = Message | Began | Ended | Called | Acted | Planned | Summarised | Cleared | Named | Moved | Knew


class Line(msgspec.Struct, frozen=True):
    entry: Entry
    id: str
    parent: str | None


def append(path: Path, *lines: Line) -> None:
    """One write, so that a kill leaves at most a torn last line. Each write starts a line of its own."""
    # The standard encoder, because it carries the lone surrogates of file names that are not UTF-8.
    data = "".join(f"\n{json.dumps(msgspec.to_builtins(line))}" for line in lines)
    try:
        if not path.exists():
            private_folder(path.parent)
            data = json.dumps({"version": VERSION}) + data
        with open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "wb") as file:
            file.write(data.encode())
    except OSError as error:
        raise OpendotError(f"The session could not be saved to {path}: {error.strerror}.") from error


def read(path: Path, only: tuple[str, ...] = ()) -> Iterator[Line]:
    """The lines that are whole. `only` names the kinds of entry that are worth decoding."""
    starts = tuple(f'{{"entry": {{"type": "{kind}"'.encode() for kind in only) or (b"",)
    with path.open("rb") as file:
        _check_version(path, file.readline())
        for raw in file:
            if raw.startswith(starts):
                try:
                    yield msgspec.convert(json.loads(raw), Line)
                except ValueError:
                    continue


def _check_version(path: Path, header: bytes) -> None:
    try:
        newer = json.loads(header)["version"] > VERSION
    except (ValueError, KeyError, TypeError):
        return
    if newer:
        raise OpendotError(f"Session {path.stem} was saved by a newer opendot.", "Upgrade to continue it.")
