"""Every MCP server and Composio app of one run, behind one object."""

import atexit
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from opendot.connectors import config, entries
from opendot.connectors.apps import Apps
from opendot.connectors.link import Link, forget_tokens, unavailable
from opendot.connectors.toolset import label
from opendot.connectors.values import Origin, Server, Status
from opendot.errors import OpendotError
from opendot.settings import Settings, project_folder, trust
from opendot.settings.problems import suggest
from opendot.tools.registry import Registry
from opendot.tools.threads import POLL_SECONDS, finish


class Connectors:
    """Connects servers and apps in the background, and keeps their tools in `registry`.

    Any thread may call any method. `start`, `status` and `add` return at once. The rest block, so a
    screen calls them from a worker; setting their `cancel` event makes them raise `Cancelled`.
    Whatever goes wrong in the background becomes one `registry.notice` and shows in `status()`.

    `extra_servers` last for this run, are taken literally, and replace saved servers of the same name.
    """

    def __init__(self, registry: Registry, settings: Settings, extra_servers: Iterable[Server] = ()) -> None:
        self.on_change: Callable[[], object] = lambda: None
        """Called, on any thread, when a server's or an app's status has changed. It must not block."""
        self.apps = Apps(registry, settings.home, self._changed)
        self._registry = registry
        self._settings = settings
        self._extra = tuple(extra_servers)
        self._user_file = settings.home / "mcp.json"
        self._broken_files: list[OpendotError] = []
        self._known: dict[str, Link | Status] | None = None
        """A bare status stands for a server that cannot be started."""
        self._lock = threading.RLock()

    def __enter__(self) -> "Connectors":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self, *, apps: bool = True) -> None:
        """Begin to connect everything that is configured. Tools join the registry as they are ready."""
        for known in list(self._servers.values()):
            if isinstance(known, Link):
                known.open()
            elif known.state == "failed":
                self._registry.notice(unavailable(known))
        for error in self._broken_files:
            self._registry.notice(f"{error} Its MCP servers are not available.")
        if apps:
            self.apps.start()

    def close(self) -> None:
        """Take all tools away and end all servers, with every process that they started."""
        atexit.unregister(self.close)
        self.apps.close()
        with self._lock:
            links = [known for known in (self._known or {}).values() if isinstance(known, Link)]
        for ended in [link.close() for link in links]:
            if ended:
                finish(ended, None)

    def status(self) -> list[Status]:
        """The MCP servers, in the order they are configured. For apps, see `apps.status()`."""
        with self._lock:
            return [_status(known) for known in self._servers.values()]

    def broken_files(self) -> list[OpendotError]:
        """Why a whole mcp.json could not be read. Its servers are missing from `status()`."""
        self.status()
        return list(self._broken_files)

    def wait(
        self, timeout: float | None = None, *, tool: str | None = None, cancel: threading.Event | None = None
    ) -> bool:
        """Wait until nothing is still starting. False if `timeout` or `cancel` came first.

        With `tool`, wait only for the server or app that would offer a tool of that name.
        """
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while any(tool is None or tool.startswith(prefix) for prefix in self._starting()):
            if time.monotonic() >= deadline or (cancel or threading.Event()).wait(POLL_SECONDS):
                return False
        return True

    def add(self, server: Server, *, connect: bool = True) -> Status:
        """Save a server in the user's mcp.json, and begin to connect it. `test` waits for the outcome."""
        server = entries.anchored(server, self._settings.root)
        with self._lock:
            taken = self._namesake(server.name)
            if taken and (taken.name != server.name or taken.origin != "user"):
                raise OpendotError(
                    f"The {taken.origin}'s server {taken.name} already has that name.", "Pick another."
                )
            config.add(self._user_file, server)
            link = self._servers[server.name] = self._link(server, "user")
        if connect:
            link.open(announce=False)
        return link.status

    def remove(self, name: str) -> None:
        """End a server, and delete its entry in the user's mcp.json and its OAuth tokens."""
        with self._lock:
            status = _status(self._find(name))
            if status.origin == "user":
                config.remove(self._user_file, name)
            elif status.origin == "project":
                forget_tokens(self._settings.home, name)
                raise OpendotError(
                    f"{name} is the project's server, so only its sign-in, if any, was deleted.",
                    "Take it out of .opendot/mcp.json.",
                )
            known = self._servers.pop(name)
        if isinstance(known, Link) and (ended := known.close()):
            finish(ended, None)
        forget_tokens(self._settings.home, name)
        self._changed()

    def test(self, name: str, *, cancel: threading.Event | None = None) -> Status:
        """Connect afresh, unless that is under way, and return the outcome. This is also "reconnect"."""
        link = self._find(name)
        if not isinstance(link, Link):
            return link
        if link.settled:
            link.open(announce=False)
        return link.wait(cancel)

    def sign_in(
        self, name: str, open_url: Callable[[str], object], *, cancel: threading.Event | None = None
    ) -> Status:
        """Sign in with OAuth, then connect. Raises `OpendotError` if it is declined or takes five minutes.

        `open_url` gets the address for the user's browser, and must not block: see `browser.open_browser`.
        """
        link = self._find(name)
        if not isinstance(link, Link):
            raise OpendotError(unavailable(link))
        link.sign_in(open_url, cancel or threading.Event())
        link.open(announce=False)
        return link.wait(cancel)

    @property
    def _servers(self) -> dict[str, Link | Status]:
        with self._lock:
            if self._known is None:
                self._known = self._load()
                atexit.register(self.close)
            return self._known

    def _load(self) -> dict[str, Link | Status]:
        listed: dict[str, tuple[Origin, Server | OpendotError]] = {}
        for name, server in self._read(self._user_file).items():
            listed[name] = "user", server
        trusted, untrusted = self._read_project()
        for name, server in trusted.items():
            listed[name] = "project", server
        for extra in self._extra:
            listed[extra.name] = "session", extra
        known: dict[str, Link | Status] = {}
        labels: dict[str, str] = {}
        for name, (origin, server) in listed.items():
            try:
                if isinstance(server, OpendotError):
                    raise server
                entries.check(server)
                if (first := labels.setdefault(label(name), name)) != name:
                    raise OpendotError(f"Its tools would be named like those of {first}.", "Rename one.")
                known[name] = self._link(server, origin)
            except OpendotError as error:
                known[name] = Status(name=name, origin=origin, state="failed", problem=str(error))
        for name, server in untrusted.items():
            target = server.target if isinstance(server, Server) else ""
            waiting = Status(name=name, origin="project", state="untrusted", target=target, problem=trust.HOW)
            known.setdefault(name, waiting)
        return known

    def _read_project(self) -> tuple[config.Listing, config.Listing]:
        """The project's servers: those that are trusted, and those that are not."""
        folder = project_folder(self._settings.home, self._settings.root)
        if folder is None:
            return {}, {}
        try:
            data = trust.read_trusted(self._settings, folder / "mcp.json")
        except OpendotError:
            return {}, {}  # Loading the settings has reported it.
        listing = self._read(folder / "mcp.json", data)
        return ({}, listing) if data is None else (listing, {})

    def _read(self, path: Path, data: bytes | None = None) -> config.Listing:
        try:
            return config.read(path, data)
        except OpendotError as error:
            self._broken_files.append(error)
            return {}

    def _link(self, server: Server, origin: Origin) -> Link:
        return Link(server, origin, self._registry, self._settings, self._changed)

    def _namesake(self, name: str) -> Status | None:
        others = (status for status in self.status() if status.state != "untrusted")
        return next((status for status in others if label(status.name) == label(name)), None)

    def _find(self, name: str) -> Link | Status:
        if known := self._servers.get(name):
            return known
        if self._broken_files:
            raise self._broken_files[0]
        hint = suggest(name, self._servers) if self._servers else "Add one with `opendot mcp add`."
        raise OpendotError(f"There is no MCP server named {name}.", hint)

    def _starting(self) -> list[str]:
        """The name prefixes of the tools that are still on their way."""
        with self._lock:
            links = [known for known in self._servers.values() if isinstance(known, Link)]
        servers = [f"mcp__{label(link.status.name)}__" for link in links if not link.settled]
        apps = [f"composio__{label(app.name)}__" for app in self.apps.status() if app.state == "starting"]
        return servers + apps

    def _changed(self) -> None:
        self.on_change()


def _status(known: Link | Status) -> Status:
    return known.status if isinstance(known, Link) else known
