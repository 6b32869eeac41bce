"""MCP servers for any test: over stdio, and on loopback over HTTP or SSE, with or without OAuth."""

import json
import secrets
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

import httpx
import pytest
import uvicorn
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse

from opendot.connectors import Server
from tests.connectors import mcp_server

RESOURCE = "/.well-known/oauth-protected-resource"


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def stdio_server(name, *flags, **fields):
    """A `Server` that runs mcp_server.py with these flags."""
    return Server(name=name, command=sys.executable, args=(mcp_server.__file__, *map(str, flags)), **fields)


def write_mcp_json(folder, **entries):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "mcp.json").write_text(json.dumps({"mcpServers": entries}))


def entry(server):
    return {"command": server.command, "args": list(server.args)}


@contextmanager
def listening(app, port=0):
    """Serve an ASGI app on loopback, and yield its base URL."""
    with socket.create_server(("127.0.0.1", port)) as listener:
        config = uvicorn.Config(app, log_config=None, log_level="critical", timeout_graceful_shutdown=0.2)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        eventually(lambda: server.started)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def http_server(transport="http", *, gate=None, port=0):
    """Yield the URL of the stand-in server. `gate` wraps its ASGI app, as an `Authority` does."""
    server = mcp_server.build()
    app = server.sse_app() if transport == "sse" else server.streamable_http_app()
    with listening(gate(app) if gate else app, port) as base:
        yield base + ("/sse" if transport == "sse" else "/mcp")


class Authority:
    """An OAuth authorization server in front of an MCP server: `http_server(gate=Authority())`."""

    def __init__(self):
        self.access_tokens = set()
        self.refresh_tokens = set()
        self.grants = []
        """The `grant_type` of each token request."""
        self.declines = False

    def __call__(self, app):
        async def gated(scope, receive, send):
            response = scope["type"] == "http" and await self._answer(Request(scope, receive))
            await (response or app)(scope, receive, send)

        return gated

    async def _answer(self, request):
        base, path = str(request.base_url).rstrip("/"), request.url.path
        if path.startswith(RESOURCE):
            return JSONResponse(
                {"resource": base + path.removeprefix(RESOURCE), "authorization_servers": [base]}
            )
        if path == "/.well-known/oauth-authorization-server":
            return JSONResponse(
                {
                    "issuer": base,
                    "authorization_endpoint": f"{base}/authorize",
                    "token_endpoint": f"{base}/token",
                    "registration_endpoint": f"{base}/register",
                    "response_types_supported": ["code"],
                    "code_challenge_methods_supported": ["S256"],
                }
            )
        if path == "/register":
            return JSONResponse({**await request.json(), "client_id": "registered"}, 201)
        if path == "/authorize":
            asked = request.query_params
            answer = {"error": "access_denied"} if self.declines else {"code": "granted"}
            return RedirectResponse(
                f"{asked['redirect_uri']}?{urlencode({**answer, 'state': asked['state']})}"
            )
        if path == "/token":
            return self._tokens(await request.form())
        if request.headers.get("authorization", "").removeprefix("Bearer ") not in self.access_tokens:
            challenge = f'Bearer resource_metadata="{base}{RESOURCE}{path}"'
            return JSONResponse({"error": "invalid_token"}, 401, {"WWW-Authenticate": challenge})
        return None

    def _tokens(self, form):
        self.grants.append(form["grant_type"])
        if form["grant_type"] == "refresh_token" and form["refresh_token"] not in self.refresh_tokens:
            return JSONResponse({"error": "invalid_grant"}, 400)
        access, refresh = secrets.token_hex(), secrets.token_hex()
        self.access_tokens, self.refresh_tokens = {access}, {refresh}
        return JSONResponse(
            {"access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": 3600}
        )


def browser(url):
    """An `open_url` that plays a user who agrees to everything."""
    threading.Thread(target=httpx.get, args=(url,), kwargs={"follow_redirects": True, "timeout": 60}).start()


def eventually(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def process_ids(path: Path):
    """The ids that `--pids` writes, once it has."""
    eventually(lambda: path.exists() and path.read_text().endswith("\n"))
    return path.read_text().split()


def alive(process_id):
    """A zombie is dead: in a container nothing may be there to reap it."""
    listed = subprocess.run(["ps", "-o", "stat=", "-p", process_id], capture_output=True, text=True)
    return listed.stdout.strip()[:1] not in ("", "Z")
