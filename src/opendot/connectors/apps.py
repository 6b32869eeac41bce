"""Composio apps: the user's key, the catalogue, and the apps that are connected."""

import logging
import os
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from opendot.connectors.jsonfile import JsonFile, editing
from opendot.connectors.toolset import RemoteTool, Toolset
from opendot.connectors.values import App, State, Status
from opendot.errors import Cancelled, OpendotError, UsageError
from opendot.tools.registry import Registry
from opendot.tools.threads import background, finish, interrupted
from opendot.tools.tool import Context, Result

if TYPE_CHECKING:
    from opendot.connectors.composio_api import ComposioApi

_PENDING = ("INITIALIZING", "INITIATED")
_POLL_SECONDS = 1


class _SavedApp(msgspec.Struct, frozen=True):
    name: str
    account: str | None = None


class _Saved(msgspec.Struct, frozen=True):
    api_key: str = ""
    user_id: str = ""
    apps: dict[str, _SavedApp] = {}


class Apps:
    """Any thread may call any method. `has_key` and `status` return at once; the rest use the network.

    Failures are `OpendotError`s, whose text is meant for the user.
    """

    def __init__(self, registry: Registry, home: Path, on_change: Callable[[], None]) -> None:
        self._registry = registry
        self._path = home / "composio.json"
        self._on_change = on_change
        self._statuses: dict[str, Status] = {}
        self._toolsets: dict[str, Toolset] = {}
        self._catalogue: list[App] | None = None
        self._client: ComposioApi | None = None
        self._closed = False
        self._lock = threading.RLock()
        self._loading_sdk = threading.Lock()

    def start(self) -> None:
        """Begin to load the tools of the connected apps. With none, the SDK is not imported."""
        try:
            apps = self._saved().apps
        except OpendotError as error:
            self._registry.notice(f"{error} Composio apps are not available.")
            return
        for slug, app in apps.items():
            self._begin(slug, app)
        if apps:
            background(partial(self._load_all, apps), "composio")

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for toolset in self._toolsets.values():
                toolset.replace([])

    def status(self) -> list[Status]:
        """The connected apps. `name` is the slug, and `target` is the name to show."""
        with self._lock:
            return list(self._statuses.values())

    def has_key(self) -> bool:
        return bool(self._key())

    def set_key(self, key: str) -> None:
        """Check the key with Composio, then save it, owner-only. A key that is refused is not saved."""
        key = key.strip()
        if not (key.isascii() and key.isprintable() and len(key.split()) == 1):
            raise UsageError("That is not an API key.", "Copy it again from Composio's dashboard.")
        client = self._new_client(key)
        client.check_key()
        with editing(self._path) as file:
            file.set(["api_key"], key)
        self._client, self._catalogue = client, None
        self.start()

    def search(self, query: str = "") -> list[App]:
        """The apps that match every word, best first; with no query, all, the connected ones first.

        Only the first call fetches the catalogue, so later ones can follow each keystroke.
        """
        if self._catalogue is None:
            self._catalogue = self._api().apps()
        words = query.casefold().split()
        phrase = " ".join(words)

        def rank(app: App) -> tuple[bool, ...]:
            names = (app.slug.casefold(), app.name.casefold())
            starts = any(name.startswith(phrase) for name in names)
            return phrase not in names, not starts, phrase not in " ".join(names), not app.connected

        found = [
            replace(app, connected=app.slug in self._statuses)
            for app in self._catalogue
            if all(word in f"{app.slug} {app.name} {app.description}".casefold() for word in words)
        ]
        return sorted(found, key=rank)

    def connect(
        self,
        slug: str,
        open_url: Callable[[str], object],
        *,
        cancel: threading.Event | None = None,
        timeout: float = 300,
    ) -> Status:
        """Connect an app and load its tools. The status says so if they could not be loaded.

        If it needs a sign-in, `open_url` gets the address for the user's browser, and this waits for
        them. Setting `cancel` raises `Cancelled`. A sign-in that does not finish leaves nothing behind.
        """
        app = next((app for app in self.search() if app.slug == slug), None)
        if app is None:
            raise OpendotError(f"Composio has no app named {slug}.", "Pick one from the list.")
        with editing(self._path) as file:
            if not file.content.get("user_id"):
                file.set(["user_id"], f"opendot-{uuid.uuid4()}")
        earlier = self._saved().apps.get(slug)
        account = earlier.account if earlier else None
        if app.needs_sign_in and not (account and self._api().account_state(account) == "ACTIVE"):
            account = self._sign_in(app, open_url, cancel or threading.Event(), timeout)
        saved = _SavedApp(app.name, account)
        with editing(self._path) as file:
            file.set(["apps", slug, "name"], saved.name)
            file.set(["apps", slug, "account"], saved.account)
        if earlier and earlier.account and earlier.account != account:
            self._discard(earlier.account)
        self._begin(slug, saved)
        return self._load(slug, saved)

    def disconnect(self, slug: str) -> None:
        """Delete the app's account at Composio and take its tools away. If that fails, nothing changes."""
        app = self._saved().apps.get(slug)
        if app is None and slug not in self._statuses:
            raise OpendotError(f"{slug} is not connected.")
        if app and app.account:
            self._api().delete_account(app.account)
        with editing(self._path) as file:
            if slug in file.content.get("apps", ()):
                file.delete(["apps", slug])
        with self._lock:
            self._statuses.pop(slug, None)
            if toolset := self._toolsets.pop(slug, None):
                toolset.replace([])
        self._on_change()

    def _sign_in(
        self, app: App, open_url: Callable[[str], object], cancel: threading.Event, timeout: float
    ) -> str:
        api, deadline = self._api(), time.monotonic() + timeout
        account, url = api.begin_sign_in(app, self._saved().user_id)
        cancelled = f"Connecting {app.name} was cancelled."
        try:
            open_url(url)
            while True:
                asked = background(partial(api.account_state, account), "composio")
                finish(asked, cancel, cancelled)
                if (state := asked.result()) == "ACTIVE":
                    return account
                if state not in _PENDING:
                    raise OpendotError(f"Signing in to {app.name} ended as {state.lower()}.", "Try again.")
                if time.monotonic() >= deadline:
                    raise OpendotError(f"Signing in to {app.name} was not finished in time.", "Try again.")
                if cancel.wait(_POLL_SECONDS):
                    raise Cancelled(cancelled)
        except BaseException:
            # Or finishing in the browser later would grant access that opendot neither shows nor can end.
            self._discard(account)
            raise

    def _discard(self, account: str) -> None:
        with suppress(OpendotError):
            self._api().delete_account(account)

    def _begin(self, slug: str, app: _SavedApp) -> None:
        with self._lock:
            self._statuses[slug] = Status(name=slug, origin="composio", state="starting", target=app.name)
        self._on_change()

    def _load_all(self, apps: Mapping[str, _SavedApp]) -> None:
        loads = [background(partial(self._load, slug, app), "composio") for slug, app in apps.items()]
        names: dict[str, list[str]] = {}
        for status in (load.result() for load in loads):
            if status.problem:
                names.setdefault(status.problem, []).append(status.target)
        for problem, affected in names.items():
            self._registry.notice(f"Not available through Composio: {', '.join(affected)}. {problem}")

    def _load(self, slug: str, app: _SavedApp) -> Status:
        state: State = "ready"
        tools: list[RemoteTool] = []
        problem = ""
        try:
            if app.account and self._api().account_state(app.account) != "ACTIVE":
                state, problem = "needs sign-in", "The sign-in has lapsed. Connect again with /composio."
            else:
                tools = self._api().tools(slug)
        except Exception as error:
            state, problem = "failed", str(error)
        status = Status(name=slug, origin="composio", state=state, target=app.name, problem=problem)
        # Composio starts each tool's name with its app's, which the registry's name already holds.
        slugs = {tool.name.removeprefix(f"{slug.upper()}_").lower(): tool for tool in tools}
        with self._lock:
            if self._closed or slug not in self._statuses:
                return status
            if stale := self._toolsets.get(slug):
                stale.replace([])
            toolset = Toolset(self._registry, "composio", slug, partial(self._call, app, slugs))
            toolset.replace([replace(tool, name=name) for name, tool in slugs.items()])
            self._toolsets[slug] = toolset
            status = self._statuses[slug] = replace(status, tools=toolset.descriptions)
        self._on_change()
        return status

    def _call(
        self,
        app: _SavedApp,
        tools: Mapping[str, RemoteTool],
        name: str,
        context: Context,
        arguments: Mapping[str, Any],
    ) -> Result:
        execute = partial(
            self._api().execute, tools[name].name, arguments, self._saved().user_id, app.account
        )
        answer = background(execute, "composio")
        finish(answer, context.caller.cancel, interrupted(name))
        try:
            return answer.result()
        except OpendotError as error:
            return Result(
                f"{error.message} Check whether the call took effect before repeating it.", error=True
            )

    def _saved(self) -> _Saved:
        try:
            return msgspec.convert(JsonFile(self._path).content, _Saved)
        except msgspec.ValidationError as error:
            raise OpendotError(
                f"{self._path} has a wrong field: {error}.", "Correct it or delete it."
            ) from None

    def _key(self) -> str:
        return self._saved().api_key.strip() or os.environ.get("COMPOSIO_API_KEY", "").strip()

    def _api(self) -> "ComposioApi":
        with self._loading_sdk:
            if self._client is None:
                if not self.has_key():
                    raise OpendotError("There is no Composio API key.", "Enter one with /composio.")
                self._client = self._new_client(self._key())
            return self._client

    @staticmethod
    def _new_client(key: str) -> "ComposioApi":
        # As it loads, the SDK calls `logging.basicConfig`, which would send every log to the user's screen.
        # That does nothing while the root logger has a handler.
        logging.getLogger().addHandler(placeholder := logging.NullHandler())
        try:
            from opendot.connectors.composio_api import ComposioApi

            return ComposioApi(key)
        finally:
            logging.getLogger().removeHandler(placeholder)
