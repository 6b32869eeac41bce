"""The part of `Agent` that keeps, switches and retells sessions."""

from collections.abc import Iterator

from opendot.agent import transcript
from opendot.agent.events import Event, ModelCall, Usage
from opendot.agent.saved import SessionInfo, list_sessions, sessions_folder
from opendot.agent.session import Session, TurnInfo
from opendot.agent.session_file import Cleared, Named
from opendot.agent.turn import Turn
from opendot.errors import OpendotError
from opendot.settings import Settings
from opendot.tools.todos import MemoryTodos, Todo, TodoStore


class Busy(OpendotError):
    """The session cannot be changed while a turn runs."""


class Conversation:
    """The methods that read the disk block briefly. Those that change the context raise `Busy` in a turn."""

    def __init__(
        self, settings: Settings, session: str | None, todos: TodoStore | None, *, save: bool
    ) -> None:
        self._folder = sessions_folder(settings.data)
        self._save = save
        self._todos = MemoryTodos() if todos is None else todos
        self._turn: Turn | None = None
        self._system: str | None = None
        self._notes: list[str] = []
        self.session = Session(self._folder if save else None)
        """The current one: see its `id`, `name` and `title`."""
        if session is not None:
            self.resume(session)

    @property
    def running(self) -> bool:
        return self._turn is not None

    @property
    def todos(self) -> tuple[Todo, ...]:
        return tuple(self._todos.read())

    @property
    def trace(self) -> tuple[ModelCall, ...]:
        """Every model call of this session, sub-agents and compaction included."""
        return tuple(self.session.trace)

    @property
    def usage(self) -> Usage:
        """This session's total."""
        return self.session.usage

    def tell(self, text: str) -> None:
        """Gives the model a note with the next turn, such as the output of a command the user ran."""
        self._notes.append(text)

    def sessions(self) -> list[SessionInfo]:
        """This workspace's saved sessions, latest first."""
        return list_sessions(self._folder)

    def new_session(self, name: str | None = None) -> None:
        self._idle()
        self._adopt(Session(self._folder if self._save else None), name)

    def resume(self, session: str | None = None) -> None:
        """Continues the session with this id, name or start of an id; by default, the latest."""
        self._idle()
        self._adopt(Session.load(self._folder, session, save=self._save))

    def rename(self, name: str) -> None:
        """An empty name brings back the automatic title."""
        self.session.add(Named(" ".join(name.split())))

    def fork(self, name: str | None = None) -> None:
        """Continues in a copy. The original stays as it is."""
        self._idle()
        self._adopt(self.session.fork(), name)

    def clear(self) -> None:
        """Empties the context and the todos. The saved session keeps them, and `rewind` reaches them."""
        self._idle()
        self.session.add(Cleared())
        self._adopt(self.session)

    def turns(self, all: bool = False) -> list[TurnInfo]:
        """The turns of the current branch, oldest first. `all` adds those that a rewind left behind."""
        return self.session.turns(all)

    def rewind(self, turn: int, *, after: bool = False) -> TurnInfo:
        """Takes the conversation and its todos to just before `turn`, or to its end. No file changes.

        The turns left behind stay in the session, and rewinding to one of them returns to that branch.
        """
        self._idle()
        info = self.session.rewind(turn, after=after)
        self._adopt(self.session)
        return info

    def replay(self) -> Iterator[Event]:
        """The session so far, as events."""
        return transcript.replay(self.session)

    def export(self) -> str:
        """The session so far, as Markdown."""
        if not self.running:
            self.session.refresh()
        return transcript.markdown(self.session)

    def _adopt(self, session: Session, name: str | None = None) -> None:
        if session is not self.session:
            self._system = None
        self.session, self._notes = session, []
        self._todos.write(session.state.todos)
        if name:
            self.rename(name)

    def _idle(self) -> None:
        if self.running:
            raise Busy("A turn is running.", "Wait for it or interrupt it first.")
