"""Who is behind an action, and how to reach them while it runs."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from opendot.history.lock import Waiter

if TYPE_CHECKING:
    from opendot.errors import Refused
    from opendot.guard.request import Verdict
    from opendot.history.records import Record


@dataclass(frozen=True)
class Question:
    """An action that waits for a person. `summary` is the command, or the tool and its target."""

    summary: str
    verdict: "Verdict"
    tool: str


@dataclass(frozen=True)
class Answer:
    """`session` and `always` add the verdict's rules. `message` goes to the model with a `no`."""

    choice: Literal["once", "session", "always", "no"]
    message: str = ""


def _ignore(_: object) -> None:
    pass


@dataclass(frozen=True, kw_only=True)
class Caller:
    """The callbacks run on the thread that called the workspace, and may block it."""

    by_model: bool = False
    session: str | None = None
    turn: int | None = None
    model: str | None = None
    tool: str | None = None
    plan: bool = False
    approve: Callable[[Question], Answer | None] | None = None
    """None, or an answer of None, means that there is nobody to ask."""
    cancel: threading.Event = field(default_factory=threading.Event)
    on_notice: Callable[[str], None] = _ignore
    on_action: Callable[["Record"], None] = _ignore
    """Told of each action recorded for this caller: refused ones and background work too."""
    on_refusal: Callable[["Refused"], None] = _ignore


def waiter_for(caller: Caller) -> Waiter:
    return Waiter(caller.cancel, caller.on_notice)
