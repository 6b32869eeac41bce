"""The client for blocking code. Each method runs the async one on a background loop."""

import asyncio
import functools
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from opendot.agent.events import Event
from opendot.agent.threads import iterate, wait_for
from opendot.client.client import Client, Session

P = ParamSpec("P")
T = TypeVar("T")


def _waited(work: Coroutine[Any, Any, T]) -> T:
    """Ctrl+C cancels the work and waits for its end, so that no turn or undo goes on unseen."""

    async def begin() -> asyncio.Task[T]:
        return asyncio.ensure_future(work)

    task = wait_for(begin())
    try:
        wait_for(asyncio.wait([task]))
    except KeyboardInterrupt:
        task.get_loop().call_soon_threadsafe(task.cancel)
        wait_for(asyncio.wait([task]))
        raise
    return task.result()


def _blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Any, P], T]:
    @functools.wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return _waited(method(self.inner, *args, **kwargs))

    return call


class BlockingSession:
    def __init__(self, inner: Session) -> None:
        self.inner, self.id = inner, inner.id

    def send(self, text: str, *, context: str = "") -> Iterator[Event]:
        """Leaving the loop early, or Ctrl+C, interrupts the turn."""
        return iterate(self.inner.send(text, context=context), self.cancel)

    ask = _blocking(Session.ask)
    cancel = _blocking(Session.cancel)
    close = _blocking(Session.close)
    describe = _blocking(Session.describe)
    set_model = _blocking(Session.set_model)
    set_persona = _blocking(Session.set_persona)
    set_plan = _blocking(Session.set_plan)
    tools = _blocking(Session.tools)
    undo = _blocking(Session.undo)
    redo = _blocking(Session.redo)


def _opening(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, Session]],
) -> Callable[Concatenate[Any, P], BlockingSession]:
    @functools.wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> BlockingSession:
        return BlockingSession(_waited(method(self.inner, *args, **kwargs)))

    return call


class BlockingClient:
    """Wraps a client that has not been used yet: `BlockingClient(Client.spawn("project"))`."""

    def __init__(self, inner: Client) -> None:
        self.inner = inner

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    create = _opening(Client.create)
    load = _opening(Client.load)
    close = _blocking(Client.close)
    sessions = _blocking(Client.sessions)
    models = _blocking(Client.models)
    personas = _blocking(Client.personas)
    log = _blocking(Client.log)
    show = _blocking(Client.show)
    diff = _blocking(Client.diff)
    undo = _blocking(Client.undo)
    redo = _blocking(Client.redo)
