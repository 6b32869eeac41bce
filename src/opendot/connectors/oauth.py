"""Signing in to an MCP server. The SDK runs the flow, keeps the tokens and renews them."""

import threading
from collections.abc import Callable
from pathlib import Path

import anyio
from mcp.client.auth.extensions.client_credentials import SignedJWTParameters
from mcp.client.oauth import (
    Challenge,
    FileOAuthStore,
    OAuthApp,
    RegisteredClient,
    ServerSettings,
    UserAuth,
    authorize_in_browser,
    client_credentials,
)

from opendot.connectors.values import OAuth, Server
from opendot.errors import Cancelled, OpendotError
from opendot.settings import private_folder
from opendot.tools.threads import POLL_SECONDS


async def authentication(server: Server, folder: Path) -> UserAuth:
    """What adds the tokens kept in `folder` to the server's requests. It never opens a browser."""
    assert server.url
    url, options = server.url, server.oauth or OAuth()
    private_folder(folder.parent)

    def with_settings(settings: ServerSettings) -> UserAuth:
        app = OAuthApp(
            "opendot",
            store=FileOAuthStore(folder, encryption_key=None),
            client_metadata_url=options.client_metadata_url,
            server_settings={url: settings},
        )
        return app.auth(url, user_id="local")

    issuer = options.issuer
    if options.client_id and not issuer:
        issuer = (await with_settings(ServerSettings()).discover()).authorization_server.issuer
        if options.client_secret or options.private_key:
            # A server must not get to choose who receives the user's secret.
            raise OpendotError(
                'Its "oauth" has a secret but no "issuer".',
                f'The server names {issuer}. If the secret is from there, add that as "issuer".',
            )
    return with_settings(_settings(options, issuer))


async def sign_in(
    server: Server,
    folder: Path,
    challenge: Challenge | None,
    open_url: Callable[[str], object],
    cancel: threading.Event,
) -> None:
    """Run the browser flow. `challenge` is the server's last refusal, which names the scopes it wants."""

    async def show(url: str) -> None:
        open_url(url)

    async def give_up_when_told() -> None:
        while not cancel.is_set():
            await anyio.sleep(POLL_SECONDS)
        raise Cancelled(f"Signing in to {server.name} was cancelled.")

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(give_up_when_told)
        await authorize_in_browser(await authentication(server, folder), challenge, open_url=show)
        tasks.cancel_scope.cancel()


def _settings(options: OAuth, issuer: str | None) -> ServerSettings:
    client = None
    if options.client_id and issuer:
        signer = None
        if options.private_key:
            signer = SignedJWTParameters(
                issuer=options.client_id,
                subject=options.client_id,
                signing_key=options.private_key,
                signing_algorithm=options.algorithm,
            ).create_assertion_provider()
        client = RegisteredClient(
            issuer=issuer,
            client_id=options.client_id,
            client_secret=options.client_secret,
            assertion_provider=signer,
        )
    redirect_uri = options.redirect_uri
    if options.callback_port and not redirect_uri:
        redirect_uri = f"http://localhost:{options.callback_port}/callback"
    unattended = options.grant == "client_credentials"
    return ServerSettings(
        client=client,
        issuer=issuer,
        scopes=(options.scopes or ()) if unattended else options.scopes,
        grant=client_credentials if unattended else None,
        redirect_uri=redirect_uri,
        allow_fixed_redirect_uri=redirect_uri is not None,
    )
