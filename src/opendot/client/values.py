"""What an opendot answers with. Fields that a newer one adds are passed over."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from opendot.agent.events import Change, TurnFinished, Usage
from opendot.agent.threads import in_thread
from opendot.client.errors import ProtocolError, SessionError
from opendot.tools.todos import Todo

T = TypeVar("T")


class Approval(Struct, frozen=True):
    """An action that waits for a person. `escapes` is what undo could not take back."""

    id: str
    call_id: str
    tool: str
    summary: str
    reasons: tuple[str, ...]
    escapes: tuple[str, ...]
    destructive: bool
    rules: tuple[str, ...]


class Decision(Struct, frozen=True):
    """`session` and `always` also allow the approval's `rules`. `message` goes to the model with a `no`."""

    choice: Literal["once", "session", "always", "no"]
    message: str = ""


Approver = Callable[[Approval], Decision | bool | Awaitable[Decision | bool]]
"""True means once. A plain function gets a thread, so it may block."""


class Listed(Struct, frozen=True):
    id: str
    title: str | None = None


class Described(Struct, frozen=True):
    id: str
    title: str
    model: str | None
    persona: str | None
    plan: bool
    running: bool
    todos: tuple[Todo, ...]
    usage: Usage


class Offer(Struct, frozen=True):
    """A model, a persona or a tool."""

    name: str
    description: str = ""
    parameters: dict[str, Any] = {}


class Entry(Struct, frozen=True):
    """A record of the ledger. Outside edits, undos and redos have no id."""

    id: int | None
    kind: str
    summary: str
    time: str
    state: str
    reversible: bool
    changes: tuple[Change, ...]
    escapes: tuple[str, ...]
    session: str | None
    turn: int | None


class Timeline(Struct, frozen=True):
    records: list[Entry]


class File(Change, frozen=True):
    """`text` is a unified diff."""

    text: str
    added: int
    removed: int


class Diffs(Struct, frozen=True):
    files: tuple[File, ...]
    conflicts: dict[str, str]
    notes: tuple[str, ...]


class Moved(Struct, frozen=True):
    """What an undo or a redo did."""

    actions: tuple[int, ...]
    changes: tuple[Change, ...]
    notes: tuple[str, ...]


class Problem(Struct, frozen=True):
    code: str
    message: str
    hint: str = ""
    paths: dict[str, str] = {}

    @property
    def error(self) -> SessionError:
        return SessionError(self.message, self.hint, self.code, self.paths)


def parsed(data: object, kind: type[T]) -> T:
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        raise unexpected(error) from None


def unexpected(error: msgspec.ValidationError) -> ProtocolError:
    return ProtocolError(f"The answer is not as expected: {error}.", "Check that the versions match.")


def checked(outcome: TurnFinished) -> TurnFinished:
    if outcome.stop_reason != "done":
        raise SessionError(outcome.message, outcome.hint, outcome.stop_reason)
    return outcome


async def called(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """What a caller's function gives, whether it is async or blocks."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    value = await in_thread(lambda: function(*args, **kwargs))
    return await value if inspect.isawaitable(value) else value


async def decide(approve: Approver | None, approval: Approval) -> Decision:
    answer = await called(approve, approval) if approve else Decision("no", "Nobody could be asked.")
    return answer if isinstance(answer, Decision) else Decision("once" if answer is True else "no")
