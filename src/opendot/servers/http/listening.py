"""Runs the application on a socket until it is told to stop."""

import asyncio
import ipaddress
import os
import secrets
import signal
import socket
import ssl
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from types import FrameType

import uvicorn

from opendot.agent.agent import Agent
from opendot.errors import OpendotError, UsageError
from opendot.servers.http.app import create_app
from opendot.servers.sessions import Sessions
from opendot.settings import Settings

_GRACE_SECONDS = 5


class Server(uvicorn.Server):
    """Rests while idle. To stop, it interrupts the turns first, since their streams would hold that up."""

    def __init__(self, config: uvicorn.Config, sessions: Sessions) -> None:
        super().__init__(config)
        self._sessions = sessions
        self._wake: Callable[[], object] = lambda: None

    async def main_loop(self) -> None:
        """Uvicorn's own looks for a signal ten times a second. This one wakes once, for the `Date` header."""
        loop, signalled = asyncio.get_running_loop(), asyncio.Event()
        self._wake = lambda: loop.call_soon_threadsafe(signalled.set)
        while not await self.on_tick(0):
            with suppress(TimeoutError):
                await asyncio.wait_for(signalled.wait(), 1)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        super().handle_exit(sig, frame)
        self._wake()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for agent in self._sessions.open.values():
            self._sessions.cancel(agent)
        await super().shutdown(sockets)


def serve(
    settings: Settings,
    *,
    host: str,
    port: int,
    agui: bool,
    origins: Sequence[str],
    hosts: Sequence[str],
    cert: Path | None,
    key: Path | None,
    announce: Callable[[str], None],
) -> None:
    if key and not cert:
        raise UsageError("--key needs --cert.")
    given = os.environ.get("OPENDOT_TOKEN", "").strip()
    token = given or secrets.token_urlsafe(32)
    with _listen(host, port) as listener, Agent(settings=settings, preload=False) as agent:
        app = create_app(agent, token=token, agui=agui, origins=origins, hosts=[host, *hosts])
        config = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            ws="none",
            ssl_certfile=cert,
            ssl_keyfile=key,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        try:
            config.load()
        except ssl.SSLError as error:
            raise UsageError(f"{cert} and its key cannot be used: {error}.", "Both must be PEM.") from None
        address, port = listener.getsockname()[:2]
        url = f"{'https' if cert else 'http'}://{f'[{address}]' if ':' in address else address}:{port}"
        # Uvicorn raises the signal again once it has stopped, and the workspace still has to be closed then.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
        announce(f"Serving {settings.root} at {url}")
        announce("The token is in OPENDOT_TOKEN." if given else f"Token: {token}")
        if not cert and not ipaddress.ip_address(address).is_loopback:
            announce(
                "Other machines can reach this, and the token travels unencrypted. Use --cert and --key."
            )
        agent.prepare()
        Server(config, app.state.sessions).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    if not host.strip():
        raise UsageError("--host is empty.")
    try:
        family, *_, address = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family, backlog=1024)
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise OpendotError(
            f"Cannot listen on {host}:{port}: {reason}.", "Try another --host or --port."
        ) from None
    # Connections inherit it. Without it a small write waits 40 ms for the last one to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
