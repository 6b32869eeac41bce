"""ACP's methods. One connection may hold sessions in several workspaces."""

import asyncio
import functools
import os
import stat
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import acp
from acp import RequestError, schema
from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from opendot import __version__
from opendot.agent import events
from opendot.agent.agent import Agent
from opendot.agent.threads import in_thread
from opendot.errors import OpendotError, UsageError
from opendot.servers import offers
from opendot.servers.acp import controls, incoming, updates
from opendot.servers.commands import command_in, obey
from opendot.servers.ledger import OPERATIONS
from opendot.servers.runs import Run
from opendot.servers.sessions import Options, Sessions
from opendot.servers.stdio import live
from opendot.servers.wire import Approval, Input, NotFound, Problem, encodable, encodable_event
from opendot.settings import Settings
from opendot.workspace.caller import Answer

P = ParamSpec("P")
T = TypeVar("T")

_ERROR_CODES = {"usage": -32602, "not_found": -32002}
_STOP_REASONS: dict[events.StopReason, schema.StopReason] = {
    "done": "end_turn",
    "interrupted": "cancelled",
    "budget_exceeded": "max_tokens",
    "token_limit": "max_tokens",
    "step_limit": "max_turn_requests",
}
_OFFERS: dict[str, Callable[[Agent], object]] = {
    "models": offers.models,
    "personas": offers.personas,
    "tools": offers.tools,
}


class _Asked(Input):
    """`_meta.opendot` of a prompt, for a client that wants opendot's own events rather than updates."""

    events: bool = False
    ask: bool = True
    context: str = ""


def _explained(method: Callable[P, Awaitable[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    @functools.wraps(method)
    async def explained(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return await method(*args, **kwargs)
        except OpendotError as error:
            problem = Problem.of(error)
            raise RequestError(
                _ERROR_CODES.get(problem.code, -32603), problem.text, problem.model_dump()
            ) from None

    return explained


class AcpServer:
    """`settings` gives those of a folder, or with None of the folder that the server was started for."""

    def __init__(self, settings: Callable[[Path | None], Settings]) -> None:
        self._settings = settings
        self._workspaces: dict[Path, Sessions] = {}
        self._folders: dict[str | None, Sessions] = {}
        self._models: dict[Path, list[str]] = {}
        self._opening = asyncio.Lock()
        self._later: set[asyncio.Future[None]] = set()

    def on_connect(self, conn: acp.Client) -> None:
        self._client = conn

    async def close(self) -> None:
        for sessions in self._workspaces.values():
            await sessions.close_all()
            await in_thread(sessions.agent.close)

    async def initialize(self, protocol_version: int, **_: Any) -> schema.InitializeResponse:
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="opendot", version=__version__),
            auth_methods=[],
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
                mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
                session_capabilities=schema.SessionCapabilities(
                    list=schema.SessionListCapabilities(),
                    resume=schema.SessionResumeCapabilities(),
                    close=schema.SessionCloseCapabilities(),
                ),
            ),
        )

    @_explained
    async def new_session(
        self, cwd: str, mcp_servers: Sequence[object] | None = None, **_: Any
    ) -> schema.NewSessionResponse:
        sessions = await self._workspace(cwd)
        agent = await sessions.create(mcp_servers=incoming.mcp_servers(mcp_servers))
        return schema.NewSessionResponse(session_id=agent.session.id, **await self._opened(agent))

    @_explained
    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[object] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        agent = await (await self._workspace(cwd)).get(session_id, incoming.mcp_servers(mcp_servers))
        retold = updates.Updates(agent, replay=True)
        for event in list(agent.replay()):
            await self._tell(session_id, *await retold.of(encodable_event(event)))
        return schema.LoadSessionResponse(**await self._opened(agent))

    @_explained
    async def resume_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[object] | None = None, **_: Any
    ) -> schema.ResumeSessionResponse:
        agent = await (await self._workspace(cwd)).get(session_id, incoming.mcp_servers(mcp_servers))
        return schema.ResumeSessionResponse(**await self._opened(agent))

    @_explained
    async def list_sessions(self, cwd: str | None = None, **_: Any) -> schema.ListSessionsResponse:
        known = [] if cwd else list(self._workspaces.values())
        found = [
            schema.SessionInfo(
                session_id=each.id,
                cwd=cwd or encodable(str(sessions.workspace.root)),
                title=each.title or None,
                updated_at=each.updated.isoformat() if each.updated else None,
            )
            for sessions in known or [await self._workspace(cwd)]
            for each in await sessions.listed()
        ]
        return schema.ListSessionsResponse(sessions=found)

    @_explained
    async def close_session(self, session_id: str, **_: Any) -> schema.CloseSessionResponse:
        sessions, _agent = self._find(session_id)
        await sessions.close(session_id)
        return schema.CloseSessionResponse()

    @_explained
    async def set_session_mode(
        self, session_id: str, mode_id: str, **_: Any
    ) -> schema.SetSessionModeResponse:
        changed = await self.set_config_option("mode", session_id, mode_id)
        await self._tell(session_id, schema.ConfigOptionUpdate(config_options=changed.config_options))
        return schema.SetSessionModeResponse()

    @_explained
    async def set_config_option(
        self, config_id: str, session_id: str, value: str | bool, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        sessions, agent = self._find(session_id)
        sessions.configure(agent, controls.picked(config_id, value))
        if config_id == "mode":
            await self._tell(session_id, schema.CurrentModeUpdate(current_mode_id=controls.mode(agent)))
        return schema.SetSessionConfigOptionResponse(config_options=await self._pickers(agent))

    async def cancel(self, session_id: str, **_: Any) -> None:
        with suppress(NotFound):
            sessions, agent = self._find(session_id)
            sessions.cancel(agent)

    @_explained
    async def prompt(
        self, session_id: str, prompt: Sequence[object], opendot: object = None, **_: Any
    ) -> schema.PromptResponse:
        # Nothing here waits before the turn is started, so a cancel that follows at once finds it.
        sessions, agent = self._find(session_id)
        message, asked = incoming.message(prompt), _Asked.model_validate(opendot or {})
        if not asked.events and (command := command_in(message.text)):
            sessions.check_idle(agent)
            todos = agent.todos
            await self._tell(session_id, updates.said(await obey(agent, *command)))
            await self._tell(session_id, *([] if agent.todos == todos else [updates.plan(agent.todos)]))
            return schema.PromptResponse(stop_reason="end_turn")
        context = "\n\n".join(filter(None, [*message.context, asked.context]))
        run = sessions.start(
            agent, message.text, ask=asked.ask, context=context, attachments=message.attachments
        )
        outcome = await self._follow(run, agent, raw=asked.events)
        if outcome and outcome.stop_reason == "error":
            if not asked.events:
                raise OpendotError(outcome.message, outcome.hint)
            return schema.PromptResponse(stop_reason="end_turn")
        return schema.PromptResponse(
            stop_reason=_STOP_REASONS[outcome.stop_reason if outcome else "interrupted"]
        )

    @_explained
    async def ext_method(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        """`_opendot/NAME`, in the workspace of `sessionId` or `cwd`. The other parameters are NAME's own."""
        namespace, _, name = method.partition("/")
        if namespace != "opendot" or name not in {*OPERATIONS, *_OFFERS, "session"}:
            raise RequestError.method_not_found(f"_{method}")
        id, cwd = params.get("sessionId"), params.get("cwd")
        own = {key: value for key, value in params.items() if key not in ("sessionId", "cwd", "_meta")}
        if id is None and name != "session":
            sessions = await self._workspace(None if cwd is None else str(cwd))
            agent = sessions.agent
        else:
            sessions, agent = self._find(str(id))
        if name in _OFFERS:
            return {name: to_jsonable_python(await in_thread(lambda: _OFFERS[name](agent)))}
        if name == "session":
            sessions.configure(agent, Options.model_validate(own))
            return sessions.described(agent).model_dump(mode="json")
        reply = (
            await OPERATIONS[name].model_validate(own).perform(agent.workspace, agent.caller(plan=agent.plan))
        )
        return dict(reply.model_dump(mode="json"))

    async def _follow(self, run: Run, agent: Agent, *, raw: bool) -> events.TurnFinished | None:
        id, translation, outcome = agent.session.id, updates.Updates(agent), None
        asking: list[asyncio.Future[None]] = []
        try:
            async for item in run:
                if isinstance(item, Approval):
                    # Beside the stream, so that a cancelled turn ends even if the editor never answers.
                    asking.append(asyncio.ensure_future(self._ask(run, id, item)))
                elif isinstance(item, events.Event):
                    outcome = item if isinstance(item, events.TurnFinished) else outcome
                    if raw:
                        await self._client.ext_notification(
                            "opendot/event", {"sessionId": id, "event": item.as_json()}
                        )
                    else:
                        await self._tell(id, *await translation.of(item))
        finally:
            for task in asking:
                task.cancel()
            await run.stop()
        return outcome

    async def _ask(self, run: Run, session_id: str, approval: Approval) -> None:
        call, options = updates.question(approval)
        answer = None
        try:
            with suppress(RequestError, ValidationError, ConnectionError):
                reply = await self._client.request_permission(
                    session_id=session_id, tool_call=call, options=options, opendot=approval.model_dump()
                )
                picked = getattr(reply.outcome, "option_id", "no")
                words = (reply.field_meta or {}).get("message", "")
                answer = Answer(next((c for c in approval.choices if c == picked), "no"), str(words))
        finally:
            run.answer(approval.id, answer)

    async def _tell(self, session_id: str, *news: Any) -> None:
        for update in news:
            await self._client.session_update(session_id=session_id, update=update)

    async def _workspace(self, cwd: str | None) -> Sessions:
        if cwd is not None and not (os.path.isabs(cwd) and os.path.isdir(cwd)):
            raise UsageError(f"cwd must be the absolute path of a folder, and {cwd!r} is not.")
        async with self._opening:
            if cwd not in self._folders:
                settings = await in_thread(lambda: self._settings(None if cwd is None else Path(cwd)))
                if settings.root not in self._workspaces:
                    agent = await in_thread(lambda: Agent(settings=settings, preload=False))
                    self._workspaces[settings.root] = Sessions(agent)
                self._folders[cwd] = self._workspaces[settings.root]
            return self._folders[cwd]

    def _find(self, session_id: str) -> tuple[Sessions, Agent]:
        for sessions in self._workspaces.values():
            if agent := sessions.open.get(session_id):
                return sessions, agent
        raise NotFound(f"No session {session_id!r} is open.", "Load it first.")

    async def _pickers(self, agent: Agent) -> list[Any]:
        root = agent.workspace.root
        if root not in self._models:
            self._models[root] = [model.name for model in await in_thread(lambda: offers.models(agent))]
        return controls.pickers(agent, self._models[root])

    async def _opened(self, agent: Agent) -> dict[str, Any]:
        async def offer_commands() -> None:
            # After the response, since an editor drops updates for a session that it does not know yet.
            await asyncio.sleep(0.02)
            with suppress(ConnectionError):
                await self._tell(agent.session.id, controls.commands(agent))

        state = {"modes": controls.modes(agent), "config_options": await self._pickers(agent)}
        self._later.add(task := asyncio.ensure_future(offer_commands()))
        task.add_done_callback(self._later.discard)
        return state


def serve(settings: Callable[[Path | None], Settings]) -> None:
    for descriptor in (0, 1):
        mode = os.fstat(descriptor).st_mode
        if not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or os.isatty(descriptor)):
            raise UsageError(
                "ACP needs pipes for its input and output.", "Have an editor start this command."
            )
    server = AcpServer(settings)

    async def listen() -> None:
        reader, writer = await acp.stdio_streams(limit=2**20)
        # The streams have descriptors of their own. A plugin or a child must not read or write the protocol.
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        await acp.run_agent(cast(acp.Agent, server), writer, reader)

    live(listen, server.close)
