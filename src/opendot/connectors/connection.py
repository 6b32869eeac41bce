"""One connection to an MCP server, from the handshake to its end, on the official SDK."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import anyio
import httpx2
from anyio.from_thread import BlockingPortal
from mcp import Client, types
from mcp.client.oauth import OAuthError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import MCPError, SessionNotFoundError

from opendot.connectors import oauth
from opendot.connectors.failures import SignInNeeded, explain
from opendot.connectors.process import MESSAGE_LIMIT, ServerProcess
from opendot.connectors.results import as_result
from opendot.connectors.toolset import RemoteTool
from opendot.connectors.values import Server
from opendot.errors import OpendotError
from opendot.tools.threads import POLL_SECONDS, finish, interrupted
from opendot.tools.tool import Context, Result

_TOOL_LIMIT = 10_000
_GOODBYE_SECONDS = 2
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
        self._cancel: Callable[[], object] = lambda: None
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
        with suppress(RuntimeError):  # The loop has closed already.
            self._cancel()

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
        loop = asyncio.get_running_loop()
        life, self._serving = anyio.CancelScope(), anyio.CancelScope()

        def wind_down() -> None:
            # A server that is connected gets a moment to hear that its session is over.
            self._serving.cancel()
            life.deadline = loop.time() + (_GOODBYE_SECONDS if self._listed else 0)

        with life:
            self._cancel = partial(loop.call_soon_threadsafe, wind_down)
            if self._stopped.is_set():
                return
            async with BlockingPortal() as self._portal:
                await (self._serve(self._process.transport()) if self._server.command else self._serve_url())

    async def _serve_url(self) -> None:
        server, auth = self._server, None
        if server.oauth or self._tokens.exists():
            auth = await oauth.authentication(server, self._tokens)
        try:
            await self._serve(self._sse(auth) if server.transport == "sse" else self._http(auth))
        except Exception as error:
            if server.transport or self._listed or self._http_status not in _SSE_SIGNS:
                raise
            first = explain(error, server, self._http_status)
            try:
                await self._serve(self._sse(auth))
            except Exception:
                if self._http_status in _SSE_SIGNS:
                    raise first from error
                raise

    async def _serve(self, transport: AbstractAsyncContextManager[Streams]) -> None:
        changed, changes = anyio.create_memory_object_stream[None](1)

        def note_change() -> None:
            with suppress(anyio.WouldBlock, anyio.ClosedResourceError):
                changed.send_nowait(None)

        async def on_message(message: object) -> None:
            if isinstance(message, types.ToolListChangedNotification):
                note_change()

        async def on_end() -> None:
            self._client = None
            await anyio.sleep(POLL_SECONDS)  # An answer that came just before still has to reach its caller.
            changed.close()

        client = Client(
            _watched(transport, on_end),
            client_info=types.Implementation(name="opendot", version=version("opendot")),
            read_timeout_seconds=self._server.tool_timeout,
            message_handler=on_message,
            cache=None,
            # By then the tool has acted, so the model needs the answer even if it breaks its own schema.
            validate_tool_results=False,
        )
        with changed, changes, anyio.fail_after(self._server.startup_timeout) as start:
            async with client, anyio.create_task_group() as tasks:
                tasks.start_soon(self._listen, client, note_change)
                tools = await self._list(client)
                start.deadline = float("inf")
                self._client, self._listed = client, True
                try:
                    self._on_tools(tools)
                    with self._serving:
                        async for _ in changes:
                            with suppress(MCPError, OAuthError):  # The last list is then the best guess.
                                self._on_tools(await self._list(client))
                    raise OpendotError("It closed the connection.")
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
        included = tools if self._server.include_tools is None else self._server.include_tools
        return [tools[name] for name in included if name in tools and name not in self._server.exclude_tools]

    async def _listen(self, client: Client, note_change: Callable[[], None]) -> None:
        """From protocol 2026-07-28 a server reports changed tools only to a client that asks."""
        offered = client.server_capabilities.tools
        if offered and offered.list_changed:
            with suppress(ListenNotSupportedError, SubscriptionLost, MCPError, OAuthError, TimeoutError):
                async with client.listen(tools_list_changed=True) as events:
                    note_change()  # One may have come between the first listing and now.
                    async for _ in events:
                        note_change()

    def _http_client(self, auth: httpx2.Auth | None, *telling: str) -> httpx2.AsyncClient:
        """`telling` are the methods whose HTTP status can explain a failure."""

        async def on_request(request: httpx2.Request) -> None:
            if request.method in telling:
                self._http_status = None
            elif request.method == "DELETE":
                request.extensions["timeout"] = httpx2.Timeout(_GOODBYE_SECONDS).as_dict()

        async def on_response(response: httpx2.Response) -> None:
            if response.request.method in telling:
                self._http_status = response.status_code

        return httpx2.AsyncClient(
            headers={name: value.strip() for name, value in self._server.headers.items()},
            auth=auth,
            timeout=httpx2.Timeout(30, read=None),
            event_hooks={"request": [on_request], "response": [on_response]},
        )

    @asynccontextmanager
    async def _http(self, auth: httpx2.Auth | None) -> AsyncIterator[Streams]:
        async with (
            self._http_client(auth, "POST") as http,
            streamable_http_client(
                self._server.url or "", http_client=http, max_sse_event_size=MESSAGE_LIMIT
            ) as streams,
        ):
            yield streams

    def _sse(self, auth: httpx2.Auth | None) -> AbstractAsyncContextManager[Streams]:
        http = self._http_client(auth, "GET", "POST")
        return sse_client(
            self._server.url or "",
            httpx_client_factory=lambda headers=None, timeout=None, auth=None: http,
            max_sse_event_size=MESSAGE_LIMIT,
        )


@asynccontextmanager
async def _watched(
    transport: AbstractAsyncContextManager[Streams], on_end: Callable[[], Awaitable[None]]
) -> AsyncIterator[Streams]:
    """The SDK notices a server that went away only at the next call, which then fails for nothing."""
    deliver, delivered = anyio.create_memory_object_stream[Any]()

    async def relay(incoming: Any) -> None:
        with deliver, suppress(anyio.BrokenResourceError):
            async for message in incoming:
                await deliver.send(message)
        await on_end()

    with deliver, delivered:
        async with transport as (incoming, outgoing), anyio.create_task_group() as tasks:
            tasks.start_soon(relay, incoming)
            yield delivered, outgoing
            tasks.cancel_scope.cancel()
