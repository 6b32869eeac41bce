"""The calls that opendot makes to Composio, through its SDK and with its telemetry off."""

import json
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import composio
import composio_client
from composio.core.models.base import allow_tracking

from opendot.connectors.toolset import RemoteTool
from opendot.connectors.values import App
from opendot.errors import OpendotError
from opendot.guard.secrets import mask
from opendot.tools.tool import Result

_PAGE_SIZE = 500
_TIMEOUT_SECONDS = 120


class ComposioApi:
    """Thread-safe. Every failure is an `OpendotError`."""

    def __init__(self, key: str) -> None:
        self._key = key
        self._versions: dict[str, str] = {}
        with self._calling():
            self._sdk = composio.Composio(api_key=key, allow_tracking=False, timeout=_TIMEOUT_SECONDS)
        for name in ("composio", "composio_client"):
            logging.getLogger(name).addHandler(logging.NullHandler())

    def check_key(self) -> None:
        with self._calling():
            self._sdk.toolkits.list(limit=1)

    def apps(self) -> list[App]:
        """The whole catalogue, most used first."""
        with self._calling():
            return [
                App(
                    slug=kit.slug,
                    name=kit.name,
                    description=kit.meta.description,
                    needs_sign_in=not kit.no_auth,
                )
                for kit in _pages(self._sdk.client.toolkits.list, sort_by="usage")
            ]

    def tools(self, app: str) -> list[RemoteTool]:
        with self._calling():
            listed = _pages(self._sdk.client.tools.list, toolkit_slug=app, toolkit_versions="latest")
            current = [tool for tool in listed if not tool.is_deprecated]
        self._versions |= {tool.slug: tool.version for tool in current}
        return [
            RemoteTool(tool.slug, tool.description or tool.name, tool.input_parameters or {})
            for tool in current
        ]

    def begin_sign_in(self, app: App, user: str) -> tuple[str, str]:
        """A new account's id, and the URL at which the user connects it."""
        with self._calling():
            request = self._sdk.connected_accounts.link(user, self._auth_config(app), allow_multiple=True)
        if not (request.redirect_url or "").startswith(("https://", "http://")):
            raise OpendotError(f"Composio gave no web address for signing in to {app.name}.", "Try again.")
        return request.id, request.redirect_url or ""

    def account_state(self, account: str) -> str:
        with self._calling():
            try:
                return str(self._sdk.connected_accounts.get(account).status)
            except composio_client.NotFoundError:
                return "DELETED"

    def delete_account(self, account: str) -> None:
        with self._calling():
            try:
                self._sdk.connected_accounts.delete(account)
            except composio_client.NotFoundError:
                return

    def execute(self, tool: str, arguments: Mapping[str, Any], user: str, account: str | None) -> Result:
        """Run the version of the tool whose schema the model saw. The SDK does not retry this call."""
        with self._calling():
            answer = self._sdk.tools.execute(
                tool,
                dict(arguments),
                user_id=user,
                connected_account_id=account,
                version=self._versions.get(tool),
                dangerously_skip_version_check=True,
            )
        data = json.dumps(answer["data"], ensure_ascii=False) if answer["data"] else ""
        if answer["successful"]:
            return Result(mask(data, [self._key]) or "Done.")
        return Result(
            mask(f"{answer['error'] or 'The tool failed.'}\n{data}".strip(), [self._key]), error=True
        )

    def _auth_config(self, app: App) -> str:
        """The user's own configuration for the app if there is one, else one that Composio manages."""
        configs = _pages(self._sdk.client.auth_configs.list, toolkit_slug=app.slug)
        if enabled := [config for config in configs if config.status == "ENABLED"]:
            return str(min(enabled, key=lambda config: bool(config.is_composio_managed)).id)
        toolkit = self._sdk.toolkits.get(app.slug)
        schemes = [detail.mode for detail in toolkit.auth_config_details or ()]
        keyed = [scheme for scheme in schemes if scheme in ("API_KEY", "BEARER_TOKEN", "BASIC")]
        options: Any
        if toolkit.composio_managed_auth_schemes:
            options = {"type": "use_composio_managed_auth"}
        elif keyed:  # Composio's page then asks the user for the app's key.
            options = {"type": "use_custom_auth", "auth_scheme": keyed[0], "credentials": {}}
        else:
            raise OpendotError(
                f"{app.name} needs an OAuth app of your own.",
                "Create an auth config for it in Composio's dashboard, then connect again.",
            )
        return str(self._sdk.auth_configs.create(app.slug, options).id)

    @contextmanager
    def _calling(self) -> Iterator[None]:
        # The SDK's switch is a context variable, so turning it off once covers only one thread.
        allow_tracking.set(False)
        try:
            yield
        except composio_client.AuthenticationError:
            raise OpendotError(
                "Composio did not accept the API key.", "Enter another with /composio."
            ) from None
        except composio_client.APIConnectionError as error:
            raise OpendotError("Composio did not answer.", "Check the network, and try again.") from error
        except composio_client.APIStatusError as error:
            said = mask(error.message, [self._key])[:500].removeprefix(f"{error.status_code} ")
            raise OpendotError(f"Composio answered with HTTP {error.status_code}: {said}") from error
        except OpendotError:
            raise
        except Exception as error:
            said = mask(f"{type(error).__name__}: {error}", [self._key])[:500]
            raise OpendotError(f"The call to Composio failed: {said}") from error


def _pages(fetch: Callable[..., Any], **query: str) -> Iterator[Any]:
    cursors: set[str] = set()
    while True:
        page = fetch(limit=_PAGE_SIZE, **query)
        yield from page.items
        if not page.next_cursor or page.next_cursor in cursors:
            return
        cursors.add(page.next_cursor)
        query["cursor"] = page.next_cursor
