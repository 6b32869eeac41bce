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
from pydantic_core import to_jsonable_python

from opendot import __version__
from opendot.agent.agent import Agent
from opendot.agent.threads import in_thread
from opendot.errors import OpendotError, UsageError
from opendot.servers import offers
from opendot.servers.acp import controls, incoming, prompts, updates
from opendot.servers.acp.folders import Folders
from opendot.servers.ledger.operations import OPERATIONS
from opendot.servers.sessions import Options
from opendot.servers.stdio import live
from opendot.servers.wire import NotFound, Problem, encodable, encodable_event
from opendot.settings import Settings

P = ParamSpec("P")
T = TypeVar("T")

_ERROR_CODES = {"usage": -32602, "not_found": -32002}
_OFFERS: dict[str, Callable[[Agent], object]] = {
    "models": offers.models,
    "personas": offers.personas,
    "tools": offers.tools,
}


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
    def __init__(self, settings: Callable[[Path | None], Settings]) -> None:
        self._folders = Folders(settings)
        self._later: set[asyncio.Future[None]] = set()

    def on_connect(self, conn: acp.Client) -> None:
        self._client = conn

    async def close(self) -> None:
        await self._folders.close()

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
        sessions = await self._folders.open(cwd)
        agent = await sessions.create(mcp_servers=incoming.mcp_servers(mcp_servers))
        return schema.NewSessionResponse(session_id=agent.session.id, **await self._opened(agent))

    @_explained
    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[object] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        agent = await (await self._folders.open(cwd)).get(session_id, incoming.mcp_servers(mcp_servers))
        retold = updates.Updates(agent, replay=True)
        for event in list(agent.replay()):
            await self._tell(session_id, *await retold.of(encodable_event(event)))
        return schema.LoadSessionResponse(**await self._opened(agent))

    @_explained
    async def resume_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[object] | None = None, **_: Any
    ) -> schema.ResumeSessionResponse:
        agent = await (await self._folders.open(cwd)).get(session_id, incoming.mcp_servers(mcp_servers))
        return schema.ResumeSessionResponse(**await self._opened(agent))

    @_explained
    async def list_sessions(self, cwd: str | None = None, **_: Any) -> schema.ListSessionsResponse:
        known = [] if cwd else list(self._folders.workspaces.values())
        found = [
            schema.SessionInfo(
                session_id=each.id,
                cwd=cwd or encodable(str(sessions.workspace.root)),
                title=each.title or None,
                updated_at=each.updated.isoformat() if each.updated else None,
            )
            for sessions in known or [await self._folders.open(cwd)]
            for each in await sessions.listed()
        ]
        return schema.ListSessionsResponse(sessions=found)

    @_explained
    async def close_session(self, session_id: str, **_: Any) -> schema.CloseSessionResponse:
        sessions, _agent = self._folders.find(session_id)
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
        sessions, agent = self._folders.find(session_id)
        sessions.configure(agent, controls.picked(config_id, value))
        if config_id == "mode":
            await self._tell(session_id, schema.CurrentModeUpdate(current_mode_id=controls.mode(agent)))
        return schema.SetSessionConfigOptionResponse(config_options=await self._pickers(agent))

    async def cancel(self, session_id: str, **_: Any) -> None:
        with suppress(NotFound):
            sessions, agent = self._folders.find(session_id)
            sessions.cancel(agent)

    @_explained
    async def prompt(
        self, session_id: str, prompt: Sequence[object], opendot: object = None, **_: Any
    ) -> schema.PromptResponse:
        reason = await prompts.respond(self._client, *self._folders.find(session_id), prompt, opendot)
        return schema.PromptResponse(stop_reason=reason)

    @_explained
    async def ext_method(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        """`_opendot/NAME`, in the workspace of `sessionId` or `cwd`. The other parameters are NAME's own."""
        namespace, _, name = method.partition("/")
        if namespace != "opendot" or name not in {*OPERATIONS, *_OFFERS, "session"}:
            raise RequestError.method_not_found(f"_{method}")
        id, cwd = params.get("sessionId"), params.get("cwd")
        own = {key: value for key, value in params.items() if key not in ("sessionId", "cwd", "_meta")}
        if id is None and name != "session":
            sessions = await self._folders.open(None if cwd is None else str(cwd))
            agent = sessions.agent
        else:
            sessions, agent = self._folders.find(str(id))
        if name in _OFFERS:
            return {name: to_jsonable_python(await in_thread(lambda: _OFFERS[name](agent)))}
        if name == "session":
            sessions.configure(agent, Options.model_validate(own))
            return sessions.described(agent).model_dump(mode="json")
        caller = agent.caller(session=None if id is None else agent.session.id, plan=agent.plan)
        reply = await sessions.perform(OPERATIONS[name].model_validate(own), caller)
        return dict(reply.model_dump(mode="json"))

    async def _tell(self, session_id: str, *news: Any) -> None:
        await prompts.tell(self._client, session_id, *news)

    async def _pickers(self, agent: Agent) -> list[Any]:
        return controls.pickers(agent, await self._folders.models(agent))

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
