"""One conversation: its branches, and what follows from the current one."""

import secrets
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from opendot.agent import session_file
from opendot.agent.events import ModelCall, Usage
from opendot.agent.messages import (
    AssistantMessage,
    Message,
    ToolMessage,
    UserMessage,
    estimate_tokens,
    note,
    paired,
)
from opendot.agent.saved import find_session, session_path, title_of
from opendot.agent.session_file import (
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
from opendot.errors import OpendotError, UsageError
from opendot.tools.todos import Todo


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
    mark: int | None = None
    """How far the model has been told of undos and redos."""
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
            case Knew(seen, tools, plan, mark):
                self.seen.update(seen)
                self.tools += tools
                self.plan = self.plan if plan is None else plan
                self.mark = self.mark if mark is None else mark


class Session:
    """Saved in `folder` as it goes, from its first turn or name on. With no folder it is only in memory."""

    def __init__(self, folder: Path | None = None, id: str | None = None) -> None:
        self.id = id or secrets.token_hex(4)
        self.name: str | None = None
        self.plan = False
        """Whether it was left in plan mode. Unlike `state.plan`, no compaction, clearing or rewind alters it."""
        self.state = State()
        self.trace: list[ModelCall] = []
        self.usage = Usage()
        """All that was spent, on any branch."""
        self.call_ids: set[str] = set()
        self.last_turn = 0
        """Numbers are never used again after a rewind, because the ledger refers to them."""
        self._folder = folder
        self._lines: dict[str, Line] = {}
        self._tip: str | None = None
        self._unsaved: list[Line] = []
        self._edition = b""

    @classmethod
    def load(cls, folder: Path, reference: str | None, *, save: bool = True) -> "Session":
        """The session with this id, name or start of an id. None means the latest."""
        session = cls(folder if save else None, find_session(folder, reference))
        session._edition = session_file.edition(session_path(folder, session.id))
        for line in session_file.read(session_path(folder, session.id)):
            if line.parent is not None and line.parent not in session._lines:
                line = Line(line.entry, line.id, session._tip)  # its parent's line was damaged
            session._index(line)
        session._rebuild()
        return session

    @property
    def title(self) -> str:
        began = (line.entry for line in self._lines.values() if isinstance(line.entry, Began))
        return self.name or title_of(next((entry.text for entry in began), ""))

    def add(self, entry: Entry) -> None:
        """If it cannot be saved, that is raised, and it stays in memory to be saved with the next."""
        self._append(entry, self._tip)
        if isinstance(entry, Cleared):
            self.state = State()
        self.state.apply(entry)
        self._save()

    def begin_turn(self, text: str) -> int:
        self.add(Began(self.last_turn + 1, text, time.time()))
        return self.last_turn

    def switch_mode(self, plan: bool) -> None:
        if plan != self.plan:
            with suppress(OpendotError):  # it is saved with the next entry, or that fails too
                self.add(Knew(switched=plan))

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
        self._save()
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
        path = self._folder and session_path(self._folder, self.id)
        if not path or (edition := session_file.edition(path)) == self._edition:
            return False
        self._edition = edition
        erased = {
            line.id: Line(line.entry, line.id, ours.parent)
            for line in (session_file.read(path) if path.exists() else ())
            if (ours := self._lines.get(line.id)) and ours.entry != line.entry
        }
        if erased:
            self._lines.update(erased)
            self._rebuild()
        return bool(erased)

    def _append(self, entry: Entry, parent: str | None) -> None:
        self._unsaved.append(self._index(Line(entry, secrets.token_hex(6), parent)))

    def _save(self) -> None:
        if self._folder and not (self.last_turn or self.name):
            return
        if self._folder:
            session_file.append(session_path(self._folder, self.id), *self._unsaved)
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
                self.usage += call.usage
            case AssistantMessage(calls=calls):
                self.call_ids.update(call.id for call in calls)
            case Named(name):
                self.name = name or None
            case Knew(switched=bool(plan)) | Knew(plan=bool(plan)):
                self.plan = plan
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
