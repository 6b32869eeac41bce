"""One conversation: its branches, and what follows from the current one."""

import secrets
import time
from dataclasses import dataclass, field
from pathlib import Path

from opendot.agent import journal
from opendot.agent.events import ModelCall, Usage
from opendot.agent.journal import (
    Acted,
    Began,
    Called,
    Cleared,
    Entry,
    Knew,
    Line,
    Moved,
    Named,
    Planned,
    Summarised,
)
from opendot.agent.messages import (
    AssistantMessage,
    Message,
    ToolMessage,
    UserMessage,
    estimate_tokens,
    note,
    paired,
)
from opendot.errors import OpendotError, UsageError
from opendot.tools.todos import Todo

_TITLE_LENGTH = 60


@dataclass(frozen=True)
class SessionInfo:
    """`title` is the name, or else the start of the first message. `updated` is seconds since the epoch."""

    id: str
    name: str | None
    title: str
    updated: float
    turns: int


@dataclass(frozen=True)
class TurnInfo:
    """`current` is false for a turn that a rewind left on another branch."""

    turn: int
    text: str
    time: float
    actions: tuple[int, ...]
    current: bool


@dataclass
class State:
    """What the model knows at the end of a branch."""

    messages: list[Message] = field(default_factory=list)
    todos: tuple[Todo, ...] = ()
    seen: dict[str, bytes] = field(default_factory=dict)
    tools: tuple[str, ...] = ()
    plan: bool = False
    measured: tuple[int, int] | None = None
    """The provider's last count of the context, and how many messages it covered."""

    def apply(self, entry: Entry) -> None:
        match entry:
            case UserMessage() | AssistantMessage() | ToolMessage():
                self.messages.append(entry)
            case Called(call) if call.purpose == "step" and call.usage.input_tokens:
                self.measured = call.usage.input_tokens, len(self.messages)
            case Planned(todos):
                self.todos = todos
            case Summarised(summary, kept):
                messages = paired(self.messages)
                self.messages = [note(summary), *messages[max(0, len(messages) - kept) :]]
                self.measured, self.plan = None, False
            case Knew(seen, tools, plan):
                self.seen.update(seen)
                self.tools += tools
                self.plan = self.plan if plan is None else plan


class Session:
    """Saved in `folder` as it goes, from its first turn or name on. With no folder it is only in memory."""

    def __init__(self, folder: Path | None = None, id: str | None = None) -> None:
        self.id = id or secrets.token_hex(4)
        self.name: str | None = None
        self.state = State()
        self.trace: list[ModelCall] = []
        self.call_ids: set[str] = set()
        self.last_turn = 0
        """Numbers are never used again after a rewind, because the ledger refers to them."""
        self.mark: int | None = None
        """How far the model has been told of undos and redos."""
        self._folder = folder
        self._lines: dict[str, Line] = {}
        self._tip: str | None = None
        self._unsaved: list[Line] = []
        self._edition = b""

    @classmethod
    def load(cls, folder: Path, reference: str | None, *, save: bool = True) -> "Session":
        """The session with this id, name or start of an id. None means the latest."""
        session = cls(folder if save else None, _find(folder, reference))
        session._edition = journal.edition(_path(folder, session.id))
        for line in journal.read(_path(folder, session.id)):
            if line.parent is not None and line.parent not in session._lines:
                line = Line(line.entry, line.id, session._tip)  # its parent's line was damaged
            session._index(line)
        session._rebuild()
        return session

    @property
    def title(self) -> str:
        return self.name or _title([line.entry for line in self._lines.values()])

    @property
    def usage(self) -> Usage:
        """All that was spent, on any branch."""
        return sum((call.usage for call in self.trace), Usage())

    def add(self, entry: Entry) -> None:
        self._append(entry, self._tip)
        if isinstance(entry, Cleared):
            self.state = State()
        self.state.apply(entry)

    def begin_turn(self, text: str) -> int:
        self.add(Began(self.last_turn + 1, text, time.time()))
        return self.last_turn

    def context(self) -> list[Message]:
        """What the model is sent."""
        return paired(self.state.messages)

    def context_tokens(self, overhead: int) -> int:
        """The size of the next request. `overhead` stands for the prompt and schemas until one was measured."""
        tokens, counted = self.state.measured or (overhead, 0)
        return tokens + estimate_tokens(self.state.messages[counted:])

    def entries(self) -> list[Entry]:
        """The current branch since it was last cleared, with all that compaction has summarised."""
        entries = [line.entry for line in self._branch()]
        starts = [index + 1 for index, entry in enumerate(entries) if isinstance(entry, Cleared)]
        return entries[max(starts, default=0) :]

    def turns(self, all: bool = False) -> list[TurnInfo]:
        current = {line.id for line in self._branch()}
        found = []
        for lines in self._by_turn().values():
            began = lines[0].entry
            assert isinstance(began, Began)
            actions = tuple(line.entry.action.id for line in lines if isinstance(line.entry, Acted))
            found.append(TurnInfo(began.turn, began.text, began.time, actions, lines[0].id in current))
        return [turn for turn in found if all or turn.current]

    def rewind(self, turn: int, *, after: bool = False) -> TurnInfo:
        """Continues from just before `turn`, or from its end. The turn may be on any branch."""
        lines = self._by_turn().get(turn)
        if not lines:
            raise UsageError(f"This session has no turn {turn}.")
        self._append(Moved(), lines[-1].id if after else lines[0].parent)
        self._rebuild()
        return next(info for info in self.turns(all=True) if info.turn == turn)

    def fork(self) -> "Session":
        """A new session that starts as a copy of the current branch."""
        self.refresh()
        copy = Session(self._folder)
        for line in self._branch():
            entry = Moved() if isinstance(line.entry, Named) else line.entry
            copy._unsaved.append(copy._index(Line(entry, line.id, line.parent)))
        copy._save()
        copy._rebuild()
        return copy

    def refresh(self) -> bool:
        """Drops what any process has erased from the saved file. Returns whether there was something."""
        if not self._folder or (edition := journal.edition(_path(self._folder, self.id))) == self._edition:
            return False
        self._edition, path = edition, _path(self._folder, self.id)
        erased = {
            line.id: Line(line.entry, line.id, ours.parent)
            for line in (journal.read(path) if path.exists() else ())
            if (ours := self._lines.get(line.id)) and ours.entry != line.entry
        }
        if erased:
            self._lines.update(erased)
            self._rebuild()
        return bool(erased)

    def _append(self, entry: Entry, parent: str | None) -> None:
        self._unsaved.append(self._index(Line(entry, secrets.token_hex(6), parent)))
        self._save()

    def _save(self) -> None:
        if self._folder and not (self.last_turn or self.name):
            return
        if self._folder:
            journal.append(_path(self._folder, self.id), *self._unsaved)
        self._unsaved.clear()

    def _index(self, line: Line) -> Line:
        if line.id in self._lines:  # written again after a write that failed part of the way
            return line
        self._lines[line.id], self._tip = line, line.id
        match line.entry:
            case Began(turn):
                self.last_turn = max(self.last_turn, turn)
            case Called(call):
                self.trace.append(call)
            case AssistantMessage(calls=calls):
                self.call_ids.update(call.id for call in calls)
            case Named(name):
                self.name = name or None
            case Knew(mark=int(mark)):
                self.mark = mark
        return line

    def _branch(self) -> list[Line]:
        lines, at = [], self._tip
        while at is not None:
            lines.append(self._lines[at])
            at = lines[-1].parent
        return lines[::-1]

    def _by_turn(self) -> dict[int, list[Line]]:
        turns: dict[int, list[Line]] = {}
        turn_of: dict[str | None, int] = {}
        for line in self._lines.values():
            if isinstance(line.entry, Began):
                turn_of[line.id] = line.entry.turn
                turns[line.entry.turn] = [line]
            elif line.parent in turn_of and not isinstance(line.entry, Moved | Cleared):
                turn_of[line.id] = turn_of[line.parent]
                turns[turn_of[line.id]].append(line)
        return turns

    def _rebuild(self) -> None:
        self.state = State()
        for entry in self.entries():
            self.state.apply(entry)


def sessions_folder(data: Path) -> Path:
    return data / "sessions"


def list_sessions(folder: Path) -> list[SessionInfo]:
    """The saved sessions, latest first."""
    found = []
    for path in folder.glob("*.jsonl"):
        try:
            entries = [line.entry for line in journal.read(path, only=("began", "named"))]
        except OpendotError:
            found.append(SessionInfo(path.stem, None, "(from a newer opendot)", path.stat().st_mtime, 0))
            continue
        name = next((entry.name for entry in reversed(entries) if isinstance(entry, Named)), None) or None
        turns = sum(isinstance(entry, Began) for entry in entries)
        found.append(SessionInfo(path.stem, name, name or _title(entries), path.stat().st_mtime, turns))
    return sorted(found, key=lambda info: info.updated, reverse=True)


def _path(folder: Path, id: str) -> Path:
    return folder / f"{id}.jsonl"


def _title(entries: list[Entry]) -> str:
    text = next((entry.text for entry in entries if isinstance(entry, Began)), "")
    text = " ".join(text[: 10 * _TITLE_LENGTH].split())
    return text if len(text) <= _TITLE_LENGTH else text[: _TITLE_LENGTH - 1].rstrip() + "…"


def _find(folder: Path, reference: str | None) -> str:
    if any(path.stem == reference for path in folder.glob("*.jsonl")):
        return str(reference)
    sessions = list_sessions(folder)
    hint = "`opendot sessions` lists them."
    if not reference:
        if not sessions:
            raise OpendotError("This workspace has no saved sessions.")
        return sessions[0].id
    named = [info for info in sessions if info.name == reference]
    matches = named[:1] or [info for info in sessions if info.id.startswith(reference)]
    if not matches:
        raise OpendotError(f"This workspace has no session {reference!r}.", hint)
    if len(matches) > 1:
        raise OpendotError(f"{len(matches)} sessions start with {reference!r}.", hint)
    return matches[0].id
