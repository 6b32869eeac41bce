"""One session API, over either link."""

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from typing import Any, Self, TypedDict, TypeVar, Unpack

from opendot.agent.events import Event, TurnFinished
from opendot.client import values
from opendot.client.errors import SessionError, TimedOut
from opendot.client.link import Link
from opendot.client.program import StrPath, find_program, folder
from opendot.client.values import Approval, Approver, Described, Diffs, Entry, Listed, Moved, Offer

T = TypeVar("T")


class Selectors(TypedDict, total=False):
    """As for `opendot undo`. `session` leaves other sessions' actions alone."""

    only: bool
    turn: bool
    paths: Sequence[StrPath]
    exact: bool
    force: bool
    session: str


@asynccontextmanager
async def limit(seconds: float | None, what: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds) as clock:
            yield
    except TimeoutError:
        if not clock.expired():
            raise
        raise TimedOut(f"{what} took over {seconds:g} s.") from None


class Client:
    """`approve` is asked about whatever cannot be undone; with None that is declined.

    `timeout` is for each request but a turn. Nothing starts or connects before the first one.
    """

    def __init__(self, link: Link, approve: Approver | None = None, timeout: float | None = 120) -> None:
        self.link, self.approve, self.timeout = link, approve, timeout

    @classmethod
    def spawn(
        cls,
        cwd: StrPath = ".",
        *,
        args: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        program: StrPath | None = None,
        approve: Approver | None = None,
        timeout: float | None = 120,
    ) -> Self:
        """Over a process of its own. `args` are flags such as --model, and `env` adds to the environment."""
        from opendot.client.acp import AcpLink

        return cls(AcpLink(find_program(program), args, folder(cwd), env or {}), approve, timeout)

    @classmethod
    def connect(
        cls,
        url: str,
        token: str | None = None,
        *,
        ca_file: StrPath | None = None,
        approve: Approver | None = None,
        timeout: float | None = 120,
    ) -> Self:
        """To `opendot serve http`. The token is OPENDOT_TOKEN unless given."""
        from opendot.client.http import HttpLink

        return cls(HttpLink(url, token, ca_file), approve, timeout)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Ends the process, or the connections. Turns that are running are interrupted."""
        await self.link.close()

    async def create(
        self,
        *,
        model: str | None = None,
        persona: str | None = None,
        plan: bool | None = None,
        name: str | None = None,
    ) -> "Session":
        described = await self.call(
            Described, "create", None, model=model, persona=persona, plan=plan, name=name
        )
        return Session(self, described.id)

    async def load(self, id: str) -> "Session":
        return Session(self, (await self.call(Described, "load", id)).id)

    async def sessions(self) -> list[Listed]:
        """Latest first."""
        return await self.call(list[Listed], "list")

    async def models(self) -> list[Offer]:
        return await self.call(list[Offer], "models")

    async def personas(self) -> list[Offer]:
        return await self.call(list[Offer], "personas")

    async def log(self, all: bool = False, *, last: int = 50) -> list[Entry]:
        return (await self.call(values.Timeline, "log", all=all, last=last)).records

    async def show(self, id: int) -> Diffs:
        return await self.call(Diffs, "show", id=id)

    async def diff(
        self, id: int | None = None, *, redo: bool = False, **selectors: Unpack[Selectors]
    ) -> Diffs:
        return await self.call(Diffs, "diff", id=id, redo=redo, **_fields(selectors))

    async def undo(self, id: int | None = None, **selectors: Unpack[Selectors]) -> Moved:
        return await self.call(Moved, "undo", id=id, **_fields(selectors))

    async def redo(self, id: int | None = None, *, force: bool = False, session: str | None = None) -> Moved:
        return await self.call(Moved, "redo", id=id, force=force, session=session)

    async def call(self, kind: type[T], name: str, session: str | None = None, /, **fields: Any) -> T:
        async with limit(self.timeout, f"The request ({name})"):
            given = {key: value for key, value in fields.items() if value is not None}
            return await self.link.call(kind, name, session, given)


def _fields(selectors: Selectors) -> dict[str, Any]:
    given = selectors.get("paths", ())
    paths: Sequence[StrPath] = [given] if isinstance(given, str | os.PathLike) else given
    return {**selectors, "paths": [os.fspath(path) for path in paths]}


class Session:
    def __init__(self, client: Client, id: str) -> None:
        self.client, self.id = client, id
        self.approve = client.approve

    async def send(self, text: str, *, context: str = "") -> AsyncGenerator[Event, None]:
        """One turn, as the events of `opendot.agent.events`. A failure arrives in the final `TurnFinished`.

        Closing the stream interrupts the turn.
        """
        link, outcome = self.client.link, None
        async with aclosing(link.turn(self.id, text, context, ask=self.approve is not None)) as items:
            async for item in items:
                if isinstance(item, Approval):
                    await link.answer(self.id, item, await values.decide(self.approve, item))
                elif isinstance(item, TurnFinished):
                    outcome = item  # held back, so that whoever sees it finds the session idle
                else:
                    yield item
        if outcome is None:
            raise SessionError("The session was closed during the turn.", code="interrupted")
        yield outcome

    async def ask(self, text: str, *, context: str = "", timeout: float | None = None) -> str:
        """The answer alone. A turn that fails, is interrupted or meets a limit raises `SessionError`."""
        async with limit(timeout, "The turn"), aclosing(self.send(text, context=context)) as events:
            outcomes = [event async for event in events if isinstance(event, TurnFinished)]
        return values.checked(outcomes[-1]).response

    async def cancel(self) -> None:
        await self.client.call(object, "cancel", self.id)

    async def close(self) -> None:
        """Frees it. It stays saved, for `Client.load`."""
        await self.client.call(object, "close", self.id)

    async def describe(self) -> Described:
        """Its model, persona, todos and usage."""
        return await self.client.call(Described, "session", self.id)

    async def set_model(self, model: str) -> None:
        await self.client.call(Described, "session", self.id, model=model)

    async def set_persona(self, persona: str | None) -> None:
        await self.client.call(Described, "session", self.id, persona=persona or "")

    async def set_plan(self, plan: bool) -> None:
        await self.client.call(Described, "session", self.id, plan=plan)

    async def tools(self) -> list[Offer]:
        return await self.client.call(list[Offer], "tools", self.id)

    async def undo(self, id: int | None = None, **selectors: Unpack[Selectors]) -> Moved:
        """Among this session's actions only."""
        selectors["session"] = self.id
        return await self.client.undo(id, **selectors)

    async def redo(self, id: int | None = None, *, force: bool = False) -> Moved:
        return await self.client.redo(id, force=force, session=self.id)
