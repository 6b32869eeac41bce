"""Facts that last between sessions, for the user or for one project, and the tools that keep them."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from opendot.errors import OpendotError, UsageError
from opendot.settings import Settings, write_private
from opendot.settings.files import SIZE_LIMIT, read_text
from opendot.settings.places import locked
from opendot.tools.search.ranking import rank
from opendot.tools.tool import Context, tool

Scope = Literal["project", "user"]

VERSION = 1
LONGEST_FACT = 1000
RECALL_LENGTH = 2000
_MOST_RESULTS = 20
_SCOPES: tuple[Scope, ...] = ("user", "project")
_RELEVANT = r"(?i)\b(remember|your memory|memories|memori[sz]e|forget|from now on|next time|last time)\b"


class Memory(msgspec.Struct, frozen=True):
    id: str
    """`u` or `p` for the scope, then a number that is never used again."""
    text: str
    saved: date

    @property
    def scope(self) -> Scope:
        return _scope_of(self.id)

    def __str__(self) -> str:
        return f"[{self.id}] {self.text}"


class _Versioned(msgspec.Struct):
    version: int


class _File(_Versioned):
    last_number: int = 0
    memories: list[Memory] = msgspec.field(default_factory=list)


def memories(settings: Settings) -> list[Memory]:
    """The user's and then the project's, each oldest first."""
    return [memory for scope in _SCOPES for memory in _load(_path(settings, scope)).memories]


def add(settings: Settings, text: str, scope: Scope = "project") -> Memory:
    """Save a fact, on one line. A fact that is there already is returned as it is."""
    text = " ".join(text.split())
    if not 0 < len(text) <= LONGEST_FACT:
        raise UsageError(f"A memory has 1 to {LONGEST_FACT:,} characters.", "Save one short fact at a time.")
    with _changing(_path(settings, scope)) as file:
        for memory in file.memories:
            if memory.text == text:
                return memory
        file.last_number += 1
        file.memories.append(Memory(f"{scope[0]}{file.last_number}", text, date.today()))
        return file.memories[-1]


def remove(settings: Settings, id: str) -> Memory:
    with _changing(_path(settings, _scope_of(id))) as file:
        memory = _with_id(file.memories, id)
        file.memories.remove(memory)
        return memory


def recall(settings: Settings) -> str:
    """The newest memories that fit, as a section of the prompt. Empty if there are none. Never raises."""
    try:
        every = memories(settings)
    except OpendotError as error:
        return f"Saved memories are unavailable; tell the user: {error}"
    shown, room = set(), RECALL_LENGTH
    for memory in sorted(every, key=lambda memory: memory.saved)[::-1]:
        room -= len(str(memory)) + 1
        if room < 0:
            break
        shown.add(memory)
    lines = [str(memory) for memory in every if memory in shown]
    if len(lines) < len(every):
        lines.append(f"({len(every) - len(lines)} older ones: search_memory)")
    return "\n".join(["Memories from earlier sessions:", *lines]) if lines else ""


@tool(effect="change", through_workspace=True, relevant=_RELEVANT)
def save_memory(
    context: Context, fact: str, scope: Annotated[Scope, "user applies to every project"] = "project"
) -> str:
    """Keep one short fact or preference for later sessions."""
    fact = context.workspace.mask(fact)
    _permit(context, f"remember for the {scope}: {fact}", scope)
    memory = add(context.workspace.settings, fact, scope)
    context.caller.on_notice(f"Remembered {memory}")
    return f"Saved as {memory.id}."


@tool(effect="read", relevant=_RELEVANT)
def search_memory(context: Context, query: Annotated[str, "Keywords; empty lists all"] = "") -> str:
    """Find saved facts."""
    found = memories(context.workspace.settings)
    if query.strip():
        found = [found[index] for index in rank([memory.text for memory in found], query)[:_MOST_RESULTS]]
    return "\n".join(f"{memory} ({memory.scope}, {memory.saved})" for memory in found) or "No memories match."


@tool(effect="change", through_workspace=True, relevant=_RELEVANT)
def delete_memory(context: Context, id: Annotated[str, "Like p3"]) -> str:
    """Delete a saved fact that is wrong or no longer wanted."""
    memory = _with_id(memories(context.workspace.settings), id)
    _permit(context, f"forget {memory}", memory.scope)
    remove(context.workspace.settings, id)
    context.caller.on_notice(f"Forgot {memory}")
    return f"Deleted {memory}"


def _permit(context: Context, summary: str, scope: Scope) -> None:
    """The user's memory reaches every project's prompt, so the model cannot change it unasked."""
    context.workspace.permit(summary, "external" if scope == "user" else "change", caller=context.caller)


def _scope_of(id: str) -> Scope:
    return "user" if id.startswith("u") else "project"


def _with_id(among: list[Memory], id: str) -> Memory:
    for memory in among:
        if memory.id == id:
            return memory
    raise OpendotError(f"There is no memory {id}.", "An id looks like p3 or u1.")


def _path(settings: Settings, scope: Scope) -> Path:
    return (settings.home if scope == "user" else settings.data) / "memory.json"


def _load(path: Path) -> _File:
    text = read_text(path)
    if not text or text.isspace():
        return _File(VERSION)
    try:
        if msgspec.json.decode(text, type=_Versioned).version > VERSION:
            raise OpendotError(f"{path} was written by a newer opendot, and is left as it is.", "Upgrade.")
        return msgspec.json.decode(text, type=_File)
    except msgspec.DecodeError as error:
        raise OpendotError(f"{path} is damaged: {error}.", "Mend it or remove it.") from None


@contextmanager
def _changing(path: Path) -> Iterator[_File]:
    """Under a lock, so that two sessions keep each other's facts."""
    with locked(path.parent):
        file = _load(path)
        yield file
        data = msgspec.json.format(msgspec.json.encode(file)) + b"\n"
        if len(data) > SIZE_LIMIT:
            raise OpendotError("The memory is full, so nothing was saved.", "Delete some memories first.")
        write_private(path, data)
