"""Reaching `opendot serve http`."""

import asyncio
import json
import os
import ssl
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager, suppress
from typing import Any, cast
from urllib.parse import quote

import httpx
import msgspec

from opendot.agent.events import Event
from opendot.client.errors import ClientError, ConnectionFailed, ProtocolError, SessionError, TimedOut
from opendot.client.link import GRACE_SECONDS, log
from opendot.client.values import Approval, Decision, Described, Problem, T, parsed, unexpected

_ROUTES = {
    "create": ("POST", "/sessions"),
    "list": ("GET", "/sessions"),
    "load": ("GET", "/sessions/{session}"),
    "session": ("PATCH", "/sessions/{session}"),
    "cancel": ("POST", "/sessions/{session}/cancel"),
    "close": ("POST", "/sessions/{session}/close"),
    "tools": ("GET", "/sessions/{session}/tools"),
    "models": ("GET", "/models"),
    "personas": ("GET", "/personas"),
    "log": ("GET", "/log"),
    "show": ("GET", "/actions/{id}"),
    "diff": ("POST", "/diff"),
    "undo": ("POST", "/undo"),
    "redo": ("POST", "/redo"),
}
_POLL_SECONDS = 0.02
_NOT_ADMITTED = ("token", "host", "origin")
_SILENCE_SECONDS = 120  # the server pings a quiet stream far more often


class HttpLink:
    def __init__(self, url: str, token: str | None, ca_file: str | os.PathLike[str] | None) -> None:
        self._url = url
        token = (token or os.environ.get("OPENDOT_TOKEN", "")).strip()
        if not (token and token.isascii() and token.isprintable()):
            raise ConnectionFailed("There is no usable token.", "Pass token=, or set OPENDOT_TOKEN.")
        try:
            verify = ssl.create_default_context(cafile=ca_file) if ca_file else True
        except OSError as error:
            raise ConnectionFailed(f"{ca_file} cannot be used as a CA file: {error}.") from None
        with self._translated():
            self._http = httpx.AsyncClient(
                base_url=url,
                headers={"Authorization": f"Bearer {token}"},
                verify=verify,
                timeout=httpx.Timeout(None, connect=10),
                # A turn holds a connection, and its approval needs another.
                limits=httpx.Limits(max_connections=None, keepalive_expiry=2),
                # A proxy would be handed the token in the clear.
                trust_env=url.lower().startswith("https:"),
            )

    async def call(self, kind: type[T], name: str, session: str | None, fields: dict[str, Any]) -> T:
        method, path = _ROUTES[name]
        path = path.format(session=_segment(session), id=fields.get("id"))
        return await self.request(kind, method, path, fields)

    async def turn(
        self, session: str, text: str, context: str, *, ask: bool
    ) -> AsyncGenerator[Event | Approval, None]:
        body = {"text": text, "context": context, "ask": ask}
        running = False
        try:
            async with aclosing(self.stream(f"/sessions/{_segment(session)}/messages", body)) as items:
                async for item in items:
                    running = item.get("type") != "turn_finished"
                    yield parsed(item, Approval if item.get("type") == "approval" else cast(Any, Event))
        finally:
            if running:
                await self._settled(session)

    async def _settled(self, session: str) -> None:
        """The server stops a turn whose stream has closed. Until it has, another message would be refused."""
        with suppress(ClientError, TimeoutError):
            async with asyncio.timeout(GRACE_SECONDS):
                while (await self.call(Described, "load", session, {})).running:
                    await asyncio.sleep(_POLL_SECONDS)

    async def answer(self, session: str, approval: Approval, decision: Decision) -> None:
        path = f"/sessions/{_segment(session)}/approvals/{_segment(approval.id)}"
        try:
            await self.request(object, "POST", path, msgspec.to_builtins(decision))
        except SessionError as error:
            if error.code != "not_found":  # the turn was cancelled meanwhile, as its stream will tell
                raise

    async def close(self) -> None:
        await self._http.aclose()

    async def stream(self, path: str, body: dict[str, Any]) -> AsyncGenerator[dict[str, Any], None]:
        """The data of each server-sent event."""
        timeout = httpx.Timeout(_SILENCE_SECONDS, connect=10)
        with self._translated():
            response = await self._send("POST", path, body, timeout=timeout)
            async with aclosing(response):
                if not response.headers.get("content-type", "").startswith("text/event-stream"):
                    raise ProtocolError(f"{self._url} did not answer with a stream of events.")
                unfinished = bytearray()
                # Not `aiter_lines`, which also breaks at U+2028 and other characters that JSON leaves as they are.
                async for chunk in response.aiter_bytes():
                    unfinished += chunk
                    if b"\n" in chunk:
                        *lines, unfinished = unfinished.split(b"\n")
                        for line in lines:
                            if line.startswith(b"data:"):
                                log.debug("<- %s", line[5:].decode(errors="replace").strip())
                                yield parsed(json.loads(line[5:]), dict[str, Any])

    async def request(self, kind: type[T], method: str, path: str, fields: dict[str, Any]) -> T:
        with self._translated():
            async with aclosing(await self._send(method, path, fields)) as response:
                body = await response.aread()
            log.debug("<- %s", response.text)
            return msgspec.json.decode(body or b"null", type=kind)

    async def _send(self, method: str, path: str, fields: dict[str, Any], **options: Any) -> httpx.Response:
        if self._http.is_closed:
            raise ConnectionFailed("This client is closed.")
        log.debug("-> %s %s %s", method, path, fields)
        options["params" if method == "GET" else "json"] = fields
        response = await self._http.send(self._http.build_request(method, path, **options), stream=True)
        if response.is_success:
            return response
        async with aclosing(response):
            body = await response.aread()
        log.debug("<- %s %s", response.status_code, response.text)
        try:
            problem = msgspec.json.decode(body, type=Problem)
        except msgspec.DecodeError:
            raise ProtocolError(f"{self._url} answered with status {response.status_code}.") from None
        raise (
            ConnectionFailed(problem.message, problem.hint)
            if problem.code in _NOT_ADMITTED
            else problem.error
        )

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except httpx.TimeoutException as error:
            raise TimedOut(f"{self._url} did not answer in time.") from error
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            hint = "For a self-signed certificate, pass ca_file=." if "CERTIFICATE" in str(error) else ""
            raise ConnectionFailed(f"The connection to {self._url} failed: {error!r}.", hint) from error
        except msgspec.ValidationError as error:
            raise unexpected(error) from None
        except (json.JSONDecodeError, msgspec.DecodeError, UnicodeDecodeError) as error:
            raise ProtocolError(f"{self._url} did not answer in JSON.") from error


def _segment(text: str | None) -> str:
    return quote(text or "-", safe="").replace(".", "%2E")
