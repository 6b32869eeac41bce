"""One connection to an MCP server, from the handshake to its end, on the official SDK."""

import logging
import threading
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
import httpx2
from anyio.abc import TaskStatus
from anyio.from_thread import BlockingPortal
from mcp import Client, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import MCPError, SessionNotFoundError

from opendot import __version__
from opendot.connectors import oauth
from opendot.connectors.failures import SignInNeeded, explain
from opendot.connectors.process import MESSAGE_LIMIT, ServerProcess
from opendot.connectors.results import as_result
from opendot.connectors.toolset import RemoteTool
from opendot.connectors.values import Server
from opendot.connectors.waiting import finish, interrupted
from opendot.errors import OpendotError
from opendot.tools.tool import Context, Result

_TOOL_LIMIT = 10_000
_SSE_SIGNS = (400, 404, 405)

Streams = tuple[Any, Any]


class NotSent(OpendotError):
    """The connection was already over, so the call had no effect and is safe to make again."""


class Connection:
    """`run` blocks one thread for the connection's life. `call` and `stop` are for other threads."""

    def __init__(
        self,
        server: Server,
        root: Path,
        log: Path,
        tokens: Path,
        on_tools: Callable[[list[RemoteTool]], None],
    ) -> None:
        self._server = server
        self._process = ServerProcess(server, root, log)
        self._tokens = tokens
        self._on_tools = on_tools
        self._http_status: int | None = None
        self._client: Client | None = None
        self._portal: BlockingPortal | None = None
        self._listed = False
        self._stopped = threading.Event()

    def run(self) -> None:
        """Returns after `stop`. Raises `OpendotError` if the connection fails or is lost."""
        for name in ("mcp", "client"):
            # Without a handler, Python prints the SDK's log over the user's screen.
            if not (logger := logging.getLogger(name)).handlers:
                logger.addHandler(logging.NullHandler())
        try:
            anyio.run(self._run)
        except Exception as error:
            if self._stopped.is_set():
                return
            problem = explain(error, self._server, self._http_status)
            if self._server.command:
                problem = OpendotError(str(problem), self._process.last_words())
            raise problem from error

    def stop(self) -> None:
        self._stopped.set()
        if self._portal:
            with suppress(RuntimeError):
                self._portal.call(self._life.cancel)

    def call(self, name: str, context: Context, arguments: Mapping[str, Any]) -> Result:
        """Raises `OpendotError` when no answer came. An error that the tool reports is a result."""
        client, portal = self._client, self._portal
        if client is None or portal is None:
            raise NotSent("It is not connected.")

        async def progress(progress: float, total: float | None, message: str | None) -> None:
            if message:
                context.on_output(f"{message}\n")

        try:
            answer = portal.start_task_soon(client.call_tool, name, dict(arguments), None, progress)
        except RuntimeError:
            raise NotSent("It is not connected.") from None
        try:
            finish(answer, context.caller.cancel, interrupted(name))
        finally:
            with suppress(RuntimeError):
                answer.cancel()
        if answer.cancelled():
            raise OpendotError("The connection ended during the call.", "The call may have taken effect.")
        error = answer.exception()
        if error is None:
            return as_result(answer.result(), vision=context.vision)
        if isinstance(error, SessionNotFoundError):
            raise NotSent("It has forgotten this connection.")
        if type(error) is MCPError and self._http_status not in (401, 403):
            return Result(error.error.message, error=True)
        problem = explain(error, self._server, self._http_status)
        if isinstance(problem, SignInNeeded):
            raise problem
        raise OpendotError(str(problem), "The call may have taken effect.")

    async def _run(self) -> None:
        server = self._server
        with anyio.CancelScope() as self._life:
            async with BlockingPortal() as self._portal:
                if self._stopped.is_set():
                    return
                if server.command:
                    return await self._serve(self._process.transport())
                auth = None
                if server.oauth or self._tokens.exists():
                    auth = await oauth.authentication(server, self._tokens)
                if server.transport == "sse":
                    return await self._serve(self._sse(auth))
                try:
                    await self._serve(self._http(auth))
                except Exception:
                    if server.transport or self._listed or self._http_status not in _SSE_SIGNS:
                        raise
                    await self._serve(self._sse(auth))

    async def _serve(self, transport: AbstractAsyncContextManager[Streams]) -> None:
        changed, changes = anyio.create_memory_object_stream[None](1)

        def note_change() -> None:
            with suppress(anyio.WouldBlock):
                changed.send_nowait(None)

        async def on_message(message: object) -> None:
            if isinstance(message, types.ToolListChangedNotification):
                note_change()

        client = Client(
            self._watched(transport),
            client_info=types.Implementation(name="opendot", version=__version__),
            read_timeout_seconds=self._server.tool_timeout,
            message_handler=on_message,
            cache=None,
            # By then the tool has acted, so the model needs the answer even if it breaks its own schema.
            validate_tool_results=False,
        )
        with changed, changes, anyio.fail_after(self._server.startup_timeout) as start:
            async with client, anyio.create_task_group() as tasks:
                await tasks.start(self._listen, client, note_change)
                tools = await self._list(client)
                start.deadline = float("inf")
                self._client, self._listed = client, True
                try:
                    self._on_tools(tools)
                    async for _ in changes:
                        with suppress(MCPError):  # The tools that were listed before are the best guess.
                            self._on_tools(await self._list(client))
                finally:
                    self._client = None

    async def _list(self, client: Client) -> list[RemoteTool]:
        tools: dict[str, RemoteTool] = {}
        cursors: list[str | None] = [None]
        while True:
            try:
                page = await client.list_tools(cursor=cursors[-1])
            except MCPError as error:
                if error.code == types.METHOD_NOT_FOUND and client.server_capabilities.tools is None:
                    return []
                raise
            for tool in page.tools:
                tools[tool.name] = RemoteTool(
                    tool.name, tool.description or tool.title or "", tool.input_schema
                )
            if max(len(tools), len(cursors)) > _TOOL_LIMIT:
                raise OpendotError(f"Its list of tools goes on past {_TOOL_LIMIT:,}.")
            if not page.next_cursor or page.next_cursor in cursors:
                break
            cursors.append(page.next_cursor)
        included, excluded = self._server.include_tools, self._server.exclude_tools
        return [tool for name, tool in tools.items() if name not in excluded and name in (included or tools)]

    async def _listen(
        self, client: Client, note_change: Callable[[], None], *, task_status: TaskStatus[None]
    ) -> None:
        """From protocol 2026-07-28 a server reports changed tools only to a client that asks."""
        task_status.started()
        offered = client.server_capabilities.tools
        if offered and offered.list_changed:
            with suppress(ListenNotSupportedError, SubscriptionLost, MCPError, TimeoutError):
                async with client.listen(tools_list_changed=True) as events:
                    note_change()  # One may have come between the first listing and now.
                    async for _ in events:
                        note_change()

    @asynccontextmanager
    async def _watched(self, transport: AbstractAsyncContextManager[Streams]) -> AsyncIterator[Streams]:
        """The SDK notices a server that went away only at the next call, which then fails for nothing."""
        deliver, delivered = anyio.create_memory_object_stream[Any]()

        async def relay(incoming: Any) -> None:
            async for message in incoming:
                await deliver.send(message)
            raise OpendotError("It closed the connection.")

        with deliver, delivered:
            async with transport as (incoming, outgoing), anyio.create_task_group() as tasks:
                tasks.start_soon(relay, incoming)
                yield delivered, outgoing
                tasks.cancel_scope.cancel()

    def _http_client(self, auth: httpx2.Auth | None) -> httpx2.AsyncClient:
        async def note_status(response: httpx2.Response) -> None:
            # A streamable server may refuse the optional GET stream, which says nothing about the calls.
            if response.request.method == "POST" or self._client is None:
                self._http_status = response.status_code

        return httpx2.AsyncClient(
            headers={name: value.strip() for name, value in self._server.headers.items()},
            auth=auth,
            timeout=httpx2.Timeout(30, read=None),
            event_hooks={"response": [note_status]},
        )

    @asynccontextmanager
    async def _http(self, auth: httpx2.Auth | None) -> AsyncIterator[Streams]:
        async with (
            self._http_client(auth) as http,
            streamable_http_client(
                self._server.url or "", http_client=http, max_sse_event_size=MESSAGE_LIMIT
            ) as streams,
        ):
            yield streams

    def _sse(self, auth: httpx2.Auth | None) -> AbstractAsyncContextManager[Streams]:
        http = self._http_client(auth)
        return sse_client(
            self._server.url or "",
            httpx_client_factory=lambda headers=None, timeout=None, auth=None: http,
            max_sse_event_size=MESSAGE_LIMIT,
        )
