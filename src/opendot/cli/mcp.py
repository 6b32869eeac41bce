"""`opendot mcp`: add, list, remove and test MCP servers."""

import re
import shutil
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from opendot.cli import terminal
from opendot.cli.options import Place, Rules, with_groups
from opendot.errors import OpendotError, UsageError
from opendot.phrases import count

if TYPE_CHECKING:
    from opendot.connectors import Connectors, Status

app = Typer(help="Add, list, remove and test MCP servers.", no_args_is_help=True)

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Trust = Annotated[bool, Option("--trust", help="Trust this project's servers for this run.")]

_COLOURS = {"ready": "green", "failed": "red", "disabled": "dim"}
_NONE_YET = (
    "No MCP servers. Add one with `opendot mcp add NAME -- COMMAND` or `opendot mcp add NAME --url URL`."
)


@app.command()
@with_groups
def add(
    place: Place,
    name: Annotated[str, Argument(help="Its tools will be named mcp__NAME__TOOL.")],
    command: Annotated[list[str] | None, Argument(help="After --, the command that starts it.")] = None,
    env: Annotated[
        list[str] | None, Option("--env", "-e", metavar="K=V", help="A variable for the command. Repeatable.")
    ] = None,
    url: Annotated[
        str | None, Option("--url", metavar="URL", help="A streamable HTTP or SSE server.")
    ] = None,
    header: Annotated[
        list[str] | None, Option("--header", "-H", metavar="K=V", help="A header for the URL. Repeatable.")
    ] = None,
    oauth: Annotated[bool, Option("--oauth", help="Sign in through the browser.")] = False,
) -> None:
    """Save a server in your mcp.json.

    opendot mcp add git -- uvx mcp-server-git

    opendot mcp add tracker --url https://example.com/mcp --oauth
    """
    from opendot.connectors import OAuth, Server

    program, *args = command or [""]
    if program.startswith(("http://", "https://")):
        raise UsageError("A URL is not a command.", "Give it with --url.")
    if url and env:
        raise UsageError("--env is for a command.", "Give a URL its keys with --header.")
    server = Server(
        name=name,
        command=program or None,
        args=tuple(args),
        env=_pairs("--env", env, "="),
        url=url,
        headers=_pairs("--header", header, r"\s*[=:]\s*"),
        oauth=OAuth() if oauth else None,
    )
    with _connectors(place) as connectors:
        terminal.out(f"Added {name}: {connectors.add(server, connect=False).target}")
        if oauth:
            _report([_sign_in(connectors, name)])
        else:
            terminal.err(f"Check it with `opendot mcp test {name}`.", "dim")


@app.command("list")
@with_groups
def list_servers(place: Place, as_json: AsJson = False, trust: Trust = False) -> None:
    """Show the configured servers, without starting them."""
    with _connectors(place, trust) as connectors:
        statuses = connectors.status()
        states = ["configured" if status.state == "starting" else status.state for status in statuses]
        if as_json:
            terminal.out_json(
                [asdict(each) | {"state": state} for each, state in zip(statuses, states, strict=True)]
            )
        else:
            width = max((len(status.name) for status in statuses), default=0)
            for status, state in zip(statuses, states, strict=True):
                note = "" if state == "configured" else f"({state}) {status.problem}"
                terminal.out(f"{status.name:{width}}  {status.origin:7}  {status.target}  {note}".rstrip())
        _check_files(connectors, as_json)


@app.command()
@with_groups
def remove(place: Place, name: Annotated[str, Argument(help="The server's name.")]) -> None:
    """Delete a server from your mcp.json, with its OAuth tokens."""
    with _connectors(place) as connectors:
        connectors.remove(name)
    terminal.out(f"Removed {name}.")


@app.command()
@with_groups
def test(
    place: Place,
    name: Annotated[str | None, Argument(help="The server's name. By default, all of them.")] = None,
    oauth: Annotated[bool, Option("--oauth", help="First sign in through the browser.")] = False,
    as_json: AsJson = False,
    trust: Trust = False,
) -> None:
    """Connect to a server and list its tools. Exits 1 if it is not available."""
    with _connectors(place, trust) as connectors:
        if name is not None:
            _report([_sign_in(connectors, name) if oauth else connectors.test(name)], as_json)
            return
        if oauth:
            raise UsageError("--oauth signs in to one server.", "Give its name.")
        connectors.start(apps=False)
        connectors.wait()
        try:
            _report([status for status in connectors.status() if status.state != "disabled"], as_json)
        finally:
            _check_files(connectors, as_json)


def _connectors(place: Place, trust: bool = False) -> "Connectors":
    from opendot.connectors import Connectors
    from opendot.tools.registry import Registry

    return Connectors(Registry(), place.settings(Rules(trust=trust), lenient=True))


def _pairs(flag: str, given: list[str] | None, separator: str) -> dict[str, str]:
    pairs = [re.split(separator, pair, maxsplit=1) for pair in given or ()]
    if any(len(pair) != 2 or not pair[0].strip() for pair in pairs):
        # What was given is not repeated, since it may be a key.
        raise UsageError(f"{flag} takes NAME=VALUE.")
    return {name.strip(): value for name, value in pairs}


def _sign_in(connectors: "Connectors", name: str) -> "Status":
    from opendot.connectors.browser import open_browser

    def show(url: str) -> None:
        terminal.err(f"Sign in to {name} in your browser. If it does not open, go to {url}")
        open_browser(url)

    return connectors.sign_in(name, show)


def _report(statuses: list["Status"], as_json: bool = False) -> None:
    if as_json:
        terminal.out_json([asdict(status) for status in statuses])
    for status in () if as_json else statuses:
        tools = count(len(status.tools), "tool")
        state = terminal.paint(status.state, _COLOURS.get(status.state, "yellow"))
        detail = terminal.safe(f"{tools}." if status.state == "ready" else status.problem)
        terminal.write(f"{terminal.paint(status.name, 'bold')}: {state}. {detail}".rstrip())
        width = max(map(len, status.tools), default=0)
        room = max(shutil.get_terminal_size().columns - width - 4, 40)
        for tool, description in status.tools.items():
            summary = terminal.one_line(" ".join(description.split()), room)
            terminal.write(f"  {tool:{width}}  {terminal.paint(summary, 'dim')}")
    if any(status.state != "ready" for status in statuses):
        raise Exit(1)


def _check_files(connectors: "Connectors", as_json: bool) -> None:
    if broken := connectors.broken_files():
        raise OpendotError("\n".join(map(str, broken)))
    if not connectors.status() and not as_json:
        terminal.out(_NONE_YET)
