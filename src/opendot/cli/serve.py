"""`opendot serve`: the agent behind MCP, ACP or HTTP."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from opendot.cli import terminal
from opendot.cli.options import Model, Place, Rules, with_groups

if TYPE_CHECKING:
    from opendot.settings import Settings

app = Typer(help="Serve the agent to editors, other agents and the web.", no_args_is_help=True)


@app.command()
@with_groups
def mcp(place: Place, rules: Rules, model: Model) -> None:
    """An MCP server on stdio: the whole agent, and its reversible tools."""
    from opendot.servers.mcp import serve

    serve(_settings(place, rules, model))


@app.command()
@with_groups
def acp(place: Place, rules: Rules, model: Model) -> None:
    """An Agent Client Protocol server on stdio, for Zed and other editors."""
    from opendot.servers.acp import serve

    serve(lambda folder: _settings(Place(folder or place.directory), rules, model))


@app.command()
@with_groups
def http(
    place: Place,
    rules: Rules,
    model: Model,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="The port. 0 takes a free one.")] = 8765,
    agui: Annotated[bool, Option("--agui", help="Also serve AG-UI, at /agui.")] = False,
    origin: Annotated[
        list[str] | None, Option(metavar="URL", help="A web page's origin that may call it. Repeatable.")
    ] = None,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="Another name that it is reached by. Repeatable.")
    ] = None,
    cert: Annotated[
        Path | None,
        Option(metavar="FILE", exists=True, dir_okay=False, help="Serve TLS with this certificate."),
    ] = None,
    key: Annotated[
        Path | None,
        Option(metavar="FILE", exists=True, dir_okay=False, help="The certificate's private key."),
    ] = None,
) -> None:
    """An HTTP API with event streams. Its bearer token is OPENDOT_TOKEN, or a new one that it prints."""
    from opendot.tools.extras import require

    for module in ("fastapi", "uvicorn", *(("ag_ui", "jsonpatch") if agui else ())):
        require(module, "server")
    from opendot.servers.http.listening import serve

    serve(
        _settings(place, rules, model),
        host=host,
        port=port,
        agui=agui,
        origins=origin or (),
        hosts=allow_host or (),
        cert=cert,
        key=key,
        announce=terminal.err,
    )


def _settings(place: Place, rules: Rules, model: Model) -> "Settings":
    from opendot.agent.litellm_model import claim_litellm

    claim_litellm()
    settings = place.settings(rules, model)
    for text in settings.notices:
        terminal.notice(text)
    return settings
