"""The conversations that a server holds open on one workspace."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import aclosing
from datetime import UTC, datetime
from typing import Annotated, Any, cast

from pydantic import BaseModel, Field

from opendot.agent.agent import Agent
from opendot.agent.conversation import Busy
from opendot.agent.events import Usage
from opendot.agent.saved import sessions_folder
from opendot.agent.threads import in_thread
from opendot.connectors import Server
from opendot.errors import Cancelled, UsageError
from opendot.servers.ledger.operations import Operation, R
from opendot.servers.runs import Run
from opendot.servers.wire import Input, NotFound, encodable
from opendot.tools.todos import Todo
from opendot.workspace.caller import Caller

MOST_OPEN = 1000


class Options(Input):
    """What is left out stays as it is."""

    model: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    persona: str | None = None
    """An empty name means none."""
    plan: bool | None = None
    """Read only."""
    name: Annotated[str, Field(max_length=200)] | None = None


class Listed(BaseModel):
    """`updated` is null for a session that has not been saved yet."""

    id: str
    title: str
    turns: int
    updated: datetime | None
    open: bool


class Described(BaseModel):
    id: str
    title: str
    model: str | None
    persona: str | None
    plan: bool
    running: bool
    todos: list[Todo]
    usage: dict[str, int | float]


class Sessions:
    """Each is a sibling of `agent`, which itself holds no conversation and is not closed here."""

    def __init__(self, agent: Agent) -> None:
        self.agent, self.workspace = agent, agent.workspace
        self.open: dict[str, Agent] = {}
        self._runs: set[Run] = set()
        self._latest: dict[str, Run] = {}
        """Each session's turn or command."""
        self._loading = asyncio.Lock()

    async def create(self, options: Options | None = None, mcp_servers: Iterable[Server] = ()) -> Agent:
        return await self._open(None, options or Options(), mcp_servers)

    async def get(self, id: str, mcp_servers: Iterable[Server] = ()) -> Agent:
        """The open session, or else the saved one. Only a whole id counts, since a prefix can change meaning."""
        if id in self.open:
            return self.open[id]
        async with self._loading:
            saved = sessions_folder(self.agent.settings.data).glob("*.jsonl")
            if id not in self.open and not any(path.stem == id for path in saved):
                raise NotFound(f"This workspace has no session {id!r}.", "Give a whole id from the list.")
            return self.open.get(id) or await self._open(id, Options(), mcp_servers)

    async def _open(self, id: str | None, options: Options, mcp_servers: Iterable[Server]) -> Agent:
        if len(self.open) >= MOST_OPEN:
            raise Busy(f"{MOST_OPEN:,} sessions are open.", "Close some. They can be loaded again.")
        agent = await in_thread(lambda: self.agent.sibling(session=id, mcp_servers=mcp_servers))
        try:
            # Loading is implicit, so it must not turn a read-only session into one that changes files.
            if agent.session.plan:
                agent.plan = True
            self.configure(agent, options)
        except BaseException:
            await in_thread(agent.close)
            raise
        agent.prepare()
        self.open[agent.session.id] = agent
        return agent

    def configure(self, agent: Agent, options: Options) -> None:
        """All of the options, or none."""
        if options.plan is False and self.agent.plan:
            raise UsageError("This server was started in plan mode.", "Start it again without --plan.")
        if options.persona is not None:
            agent.set_persona(options.persona or None)
        if options.model is not None:
            agent.set_model(options.model)
        if options.plan is not None:
            agent.plan = options.plan
        if options.name is not None:
            agent.rename(options.name)

    async def listed(self) -> list[Listed]:
        """Latest first."""
        saved = {info.id: info for info in await in_thread(self.agent.sessions)}
        unsaved = [
            Listed(id=id, title=agent.session.title, turns=agent.session.last_turn, updated=None, open=True)
            for id, agent in reversed(self.open.items())
            if id not in saved
        ]
        return unsaved + [
            Listed(
                id=id,
                title=encodable(info.title),
                turns=info.turns,
                updated=datetime.fromtimestamp(info.updated, UTC),
                open=id in self.open,
            )
            for id, info in saved.items()
        ]

    def described(self, agent: Agent) -> Described:
        return Described(
            id=agent.session.id,
            title=encodable(agent.session.title),
            model=agent.model,
            persona=agent.persona.name if agent.persona else None,
            plan=agent.plan,
            running=self.running(agent) is not None,
            todos=list(agent.todos),
            usage={name: getattr(agent.usage, name) for name in Usage.__struct_fields__},
        )

    def running(self, agent: Agent) -> Run | None:
        run = self._latest.get(agent.session.id)
        return run if run and not run.task.done() else None

    def check_idle(self, agent: Agent) -> None:
        if self.running(agent) or agent.running:
            raise Busy("A turn is running in this session.", "Wait for it or cancel it first.")

    def spawn(self, work: Callable[[Run], Awaitable[object]]) -> Run:
        """Begins work that `close_all` stops, and waits for."""
        self._runs.add(run := Run(work))
        run.task.add_done_callback(lambda _: self._runs.discard(run))
        return run

    def occupy(self, agent: Agent, work: Callable[[Run], Awaitable[object]]) -> Run:
        """Begins work that keeps the session busy, and that `cancel` interrupts."""
        self.check_idle(agent)
        self._latest[agent.session.id] = run = self.spawn(work)
        return run

    async def perform(self, operation: Operation[R], caller: Caller) -> R:
        run = self.spawn(lambda _: operation.perform(self.workspace, caller))
        try:
            await asyncio.wait([run.task])
        finally:
            await run.stop()
        if run.task.cancelled():
            raise Cancelled("The server is stopping.", "The log tells whether anything was changed.")
        return cast(R, run.task.result())

    def start(self, agent: Agent, text: str, *, ask: bool = True, **options: Any) -> Run:
        """Begins a turn, with the options of `Agent.send`.

        With `ask`, approvals go to the run's reader, unless the server's agent has a callback of its own.
        """
        if not (text.strip() or options.get("context", "").strip() or options.get("attachments")):
            raise UsageError("The message is empty.", "Say what you want done.")

        async def turn(run: Run) -> None:
            agent.approve = self.agent.approve or (run.approve if ask else None)
            async with aclosing(agent.send(text, **options)) as events:
                async for event in events:
                    if run.interrupted.is_set():  # also before the turn had begun
                        agent.cancel()
                    await run.emit(event)

        return self.occupy(agent, turn)

    def cancel(self, agent: Agent) -> bool:
        """Interrupts the turn, whose reader still gets its end. False if none is running."""
        if run := self.running(agent):
            run.interrupted.set()
        agent.cancel()
        return run is not None

    async def close(self, id: str) -> None:
        """Stops its turn and frees it. What was said stays saved."""
        if agent := self.open.get(id):
            while run := self.running(agent):
                await run.stop()
            self._latest.pop(id, None)
            if self.open.pop(id, None):
                await in_thread(agent.close)

    async def close_all(self) -> None:
        await asyncio.gather(*(run.stop() for run in self._runs))
        await asyncio.gather(*map(self.close, list(self.open)))
