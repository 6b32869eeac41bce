"""One MCP server over a whole run: its status, its tools in the registry, and connecting again."""

import os
import shutil
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opendot.connectors import entries
from opendot.connectors.toolset import RemoteTool, Toolset, label
from opendot.connectors.values import OAuth, Origin, Server, State, Status
from opendot.errors import Cancelled, OpendotError
from opendot.guard.secrets import mask, secret_values
from opendot.settings import Settings
from opendot.tools.registry import Registry
from opendot.tools.threads import background, finish
from opendot.tools.tool import Context, Result

if TYPE_CHECKING:
    from mcp.client.oauth import Challenge

    from opendot.connectors.connection import Connection


@dataclass
class _Attempt:
    settled: Future[None] = field(default_factory=Future)
    """Done once the server is ready, has failed or was stopped."""
    ended: Future[None] = field(default_factory=Future)
    connection: "Connection | None" = None
    stopped: bool = False


class Link:
    """Thread-safe. Each attempt to connect has a thread and an event loop to itself."""

    def __init__(
        self,
        server: Server,
        origin: Origin,
        registry: Registry,
        settings: Settings,
        on_change: Callable[[], None],
    ) -> None:
        state: State = "disabled" if server.disabled else "starting"
        self.status = Status(name=server.name, origin=origin, state=state, target=server.target)
        self._server = server
        self._registry = registry
        self._settings = settings
        self._on_change = on_change
        self._toolset = Toolset(registry, "mcp", server.name, self._call)
        self._tokens = token_folder(settings.home, server.name)
        self._secrets: tuple[str, ...] = ()
        self._challenge: Challenge | None = None
        self._attempt: _Attempt | None = None
        self._closed = False
        self._told: set[str] = set()
        self._lock = threading.RLock()

    @property
    def settled(self) -> bool:
        return self._attempt is None or self._attempt.settled.done()

    def open(self, *, announce: bool = True) -> None:
        """Connect afresh, in the background. With `announce`, a failure becomes a notice."""
        with self._lock:
            if self._closed or self._server.disabled:
                return
            previous, attempt = self._attempt, _Attempt()
            self._attempt = attempt
            self.status = replace(self.status, state="starting", problem="")
            attempt.ended = background(
                lambda: self._run(attempt, previous, announce), f"mcp {self._server.name}"
            )
        self._on_change()

    def wait(self, cancel: threading.Event | None) -> Status:
        while (attempt := self._attempt) and not attempt.settled.done():
            finish(attempt.settled, cancel, f"Stopped waiting for {self._server.name}.")
        return self.status

    def close(self) -> Future[None] | None:
        """Take its tools away and begin to end it. The future is done when its processes are gone."""
        with self._lock:
            self._closed = True
            self._toolset.replace([])
        return self._stop(self._attempt)

    def sign_in(self, open_url: Callable[[str], object], cancel: threading.Event) -> None:
        server = self._resolved()
        if server.url is None:
            raise OpendotError(f"{server.name} is a local command, so there is nothing to sign in to.")
        if (server.oauth or OAuth()).grant == "client_credentials":
            return
        _load_sdk()
        import anyio

        from opendot.connectors import failures, oauth

        try:
            anyio.run(oauth.sign_in, server, self._tokens, self._challenge, open_url, cancel)
        except Exception as error:
            problem = failures.explain(error, server)
            if isinstance(problem, Cancelled):
                raise problem from None
            raise OpendotError(f"Signing in to {server.name} failed.", self._masked(problem)) from error
        self._challenge = None

    def _resolved(self) -> Server:
        server, settings = self._server, self._settings
        variables = {**settings.keys, **os.environ}
        if self.status.origin != "session":
            folders = {"workspaceFolder": str(settings.root), "userHome": str(Path.home())}
            server = entries.expand(server, variables | folders)
        credentials = {
            f"{name}_TOKEN" if name.lower() == "authorization" else name.replace("-", "_").upper(): word
            for name, value in server.headers.items()
            for word in value.split()[-1:]
        }
        self._secrets = secret_values({**server.env, **credentials}, {})
        return server

    def _run(self, attempt: _Attempt, previous: _Attempt | None, announce: bool) -> None:
        try:
            if ended := self._stop(previous):
                finish(ended, None)
            server = self._resolved()
            _load_sdk()
            from opendot.connectors.connection import Connection

            log = self._settings.home / "logs" / f"mcp-{label(server.name)}.log"
            with self._lock:
                if attempt.stopped:
                    return
                attempt.connection = Connection(
                    server, self._settings.root, log, self._tokens, lambda tools: self._join(attempt, tools)
                )
            attempt.connection.run()
        except Exception as error:
            self._fail(attempt, error, announce or attempt.settled.done())
        finally:
            if not attempt.settled.done():
                attempt.settled.set_result(None)

    def _stop(self, attempt: _Attempt | None) -> Future[None] | None:
        if attempt is None:
            return None
        with self._lock:
            attempt.stopped = True
        if attempt.connection:
            attempt.connection.stop()
        # With no connection there is nothing to end, and no reason to wait for the SDK to finish loading.
        return attempt.ended if attempt.connection else None

    def _join(self, attempt: _Attempt, tools: list[RemoteTool]) -> None:
        with self._lock:
            if self._closed or attempt is not self._attempt:
                return
            self._toolset.replace(tools)
            self.status = replace(self.status, state="ready", tools=self._toolset.descriptions, problem="")
            if not attempt.settled.done():
                attempt.settled.set_result(None)
        self._on_change()

    def _fail(self, attempt: _Attempt, error: Exception, announce: bool) -> None:
        problem = self._masked(error)
        with self._lock:
            if self._closed or attempt is not self._attempt:
                return
            state: State = "failed"
            if hasattr(error, "challenge"):
                state, self._challenge = "needs sign-in", error.challenge
            self.status = replace(self.status, state=state, problem=problem)
            if announce and state not in self._told:
                self._told.add(state)
                self._registry.notice(unavailable(self.status))
        self._on_change()

    def _call(self, name: str, context: Context, arguments: Mapping[str, Any]) -> Result:
        """A server that went away is started again, but a call that may have arrived is never repeated."""
        from opendot.connectors.connection import NotSent
        from opendot.connectors.failures import SignInNeeded

        show = context.on_output
        context = replace(context, on_output=lambda text: show(self._masked(text)))
        stale = self._attempt if self.status.state != "ready" else None
        for _ in range(2):
            with self._lock:
                if stale is self._attempt and self.settled:
                    self.open(announce=False)
            status, attempt = self.wait(context.caller.cancel), self._attempt
            if status.state != "ready" or attempt is None or attempt.connection is None:
                break
            try:
                result = attempt.connection.call(name, context, arguments)
            except NotSent:
                stale = attempt
            except Cancelled:
                raise
            except OpendotError as error:
                if isinstance(error, SignInNeeded):
                    self._fail(attempt, error, announce=True)
                return Result(
                    f"The call to MCP server {status.name} failed. {self._masked(error)}", error=True
                )
            else:
                return replace(result, text=self._masked(result.text))
        return Result(unavailable(self.status), error=True)

    def _masked(self, text: object) -> str:
        return mask(str(text), self._secrets)


def unavailable(status: Status) -> str:
    return f"MCP server {status.name} is not available. {status.problem}".rstrip()


def token_folder(home: Path, name: str) -> Path:
    return home / "mcp_oauth" / label(name)


def forget_tokens(home: Path, name: str) -> None:
    if (folder := token_folder(home, name)).exists():
        shutil.rmtree(folder)


def _load_sdk() -> None:
    # Top package first: threads that enter its import cycles at different modules get half-made ones.
    import mcp  # noqa: F401
