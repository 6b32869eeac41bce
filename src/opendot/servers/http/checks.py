"""What a request has to pass before it reaches a route. The server runs code, so none of it is optional."""

import base64
import re
import secrets
from collections.abc import Collection
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from opendot.errors import UsageError
from opendot.servers.http.replies import refusal

LOOPBACK = ("localhost", "127.0.0.1", "::1")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d*)?")
_ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*)://(\[[0-9a-f:.]+\]|[\w.-]+)(:\d+)?/?")
_PAGES = ("/docs", "/openapi.json")


def host_name(value: str) -> str | None:
    found = _HOST.fullmatch(value.lower())
    return found and (found[1] or found[2])


def origin_of(url: str) -> str:
    """As a browser would send it."""
    if not (found := _ORIGIN.fullmatch(url.strip().lower())):
        raise UsageError(
            f"{url!r} is not an origin.", "Give one such as http://localhost:3000, with no path."
        )
    scheme, host, port = found.groups("")
    return f"{scheme}://{host}{'' if (scheme, port) in (('http', ':80'), ('https', ':443')) else port}"


class KnownPlaces:
    """Refuses a Host that is not the server's, as after DNS rebinding, and a page that is not listed."""

    def __init__(self, app: ASGIApp, hosts: Collection[str], origins: Collection[str]) -> None:
        self._app, self._origins = app, origins
        self._hosts = {*LOOPBACK, *(host_name(host) or host.lower() for host in hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refused = self._refusal(scope) if scope["type"] == "http" else None
        await (refused or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        headers, reached_at = Headers(scope=scope), (scope.get("server") or ("",))[0]
        if host_name(headers.get("host", "")) not in {*self._hosts, reached_at}:
            return refusal(421, "host", "This server is not known by that name.", "Add it with --allow-host.")
        if any(origin not in self._origins for origin in headers.getlist("origin")):
            return refusal(
                403, "origin", "Pages of that origin may not call this server.", "Add it with --origin."
            )
        return None


class TokenAndSize:
    """The token comes first, so that no body is read for a stranger."""

    def __init__(self, app: ASGIApp, token: str, max_body: int) -> None:
        self._app, self._token, self._max_body = app, token.encode(), max_body

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            return await send({"type": "websocket.close"})
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers, path = Headers(scope=scope), scope["path"].removeprefix(scope.get("root_path", ""))
        if path == "/health":
            return await self._app(scope, receive, send)
        if not self._has_token(headers, page=path in _PAGES):
            scheme = 'Basic realm="opendot: the password is the token"' if path == "/docs" else "Bearer"
            hint = "Send the header `Authorization: Bearer TOKEN`."
            refused = refusal(401, "token", "The token is missing or wrong.", hint, WWW_Authenticate=scheme)
            return await refused(scope, receive, send)

        body, length = bytearray(), headers.get("content-length", "")
        more, size = True, int(length) if length.isdecimal() else 0
        while more and size <= self._max_body:
            message = await receive()
            if message["type"] == "http.disconnect":
                return None
            body += message.get("body", b"")
            more, size = message.get("more_body", False), len(body)
        if size > self._max_body:
            refused = refusal(413, "too_large", f"A body may have at most {self._max_body:,} bytes.")
            return await refused(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

        async def again() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, again, send)

    def _has_token(self, headers: Headers, *, page: bool) -> bool:
        scheme, _, value = headers.get("authorization", "").partition(" ")
        given = value.strip().encode() if scheme.lower() == "bearer" else b""
        # An address bar cannot send a bearer token. A browser resends a password by itself, so that counts
        # only for the two pages that describe the API.
        if page and scheme.lower() == "basic":
            with suppress(ValueError):
                given = base64.b64decode(value).partition(b":")[2]
        return secrets.compare_digest(given, self._token)
