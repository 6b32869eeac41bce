"""Commands on tools that live elsewhere: MCP servers and Composio apps."""

import asyncio
import re
import shlex
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from textual.content import Content

from opendot.agent.threads import in_thread
from opendot.connectors import OAuth, Server, Status, browser
from opendot.errors import OpendotError, UsageError
from opendot.phrases import count
from opendot.tui.dialogs.choice import Choice
from opendot.tui.dialogs.form import Field, Form, Values
from opendot.tui.dialogs.picker import Item, Picker
from opendot.tui.marks import connection
from opendot.tui.text import ACCENT, GOOD, MUTED, WARN, link, one_line, stacked, styled

if TYPE_CHECKING:
    from opendot.tui.app import ChatApp

Connect = Callable[[Callable[[str], object], threading.Event], Status]

_SERVER_FIELDS = (
    Field("name", "Name", example="git"),
    Field("target", "Command or URL", example="uvx mcp-server-git   or   https://example.com/mcp"),
    Field(
        "pairs",
        "Variables for a command, or headers for a URL",
        example='TOKEN=abc  Authorization="Bearer abc"',
    ),
    Field("oauth", "Sign in through the browser", "switch"),
)


async def _connect(app: "ChatApp", name: str, connect: Connect) -> None:
    """Waits in a dialog, which shows the sign-in page's address if there is one. Backing out cancels."""
    cancel = threading.Event()
    waiting = Choice(
        f"Connecting {name}", styled("Waiting for it…", MUTED), {"stop": styled("Stop")}, default="stop"
    )

    def open_url(url: str) -> None:
        app.soon(
            waiting.say,
            Content.assemble("Sign in through your browser. If it has not opened, go to\n", link(url)),
        )
        browser.open_browser(url)

    asking = asyncio.ensure_future(app.ask(waiting))
    asking.add_done_callback(lambda _: cancel.set())
    try:
        status = await in_thread(lambda: connect(open_url, cancel))
    finally:
        waiting.close(None)
        await asking
    if status.state == "ready":
        app.note(f"{name} is connected, with {count(len(status.tools), 'tool')}.", "good")
    else:
        app.note(f"{name}: {status.state}.", "error", status.problem)


def _about(status: Status) -> Content:
    lines = [styled(status.target, MUTED), *([styled(status.problem, WARN)] if status.problem else [])]
    lines += [
        styled(f"  {one_line(name).split('__', 2)[-1]}") + styled(f"  {one_line(about)[:200]}", MUTED)
        for name, about in status.tools.items()
    ]
    return stacked(lines)


async def mcp(app: "ChatApp") -> None:
    connectors = app.agent.connectors

    def items() -> list[Item[str]]:
        servers = [
            Item(status.name, *connection(status), styled(one_line(status.problem or status.target), MUTED))
            for status in connectors.status()
        ]
        return [*servers, Item("", styled("+ Add a server", ACCENT))]

    broken = styled("\n".join(map(str, connectors.broken_files())), WARN)
    picker = Picker("MCP servers", items(), intro=broken)

    def follow() -> None:
        if picker.items != items():
            picker.offer(items())

    picker.watch(app.sidebar, "facts", follow, init=False)
    name = await app.ask(picker)
    if name == "":
        await _add_server(app)
    elif name:
        await _tend_server(app, next(status for status in connectors.status() if status.name == name))


async def _tend_server(app: "ChatApp", status: Status) -> None:
    connectors, name = app.agent.connectors, status.name
    options = {"test": styled("Connect again")}
    if status.target.startswith(("http://", "https://")):
        options["sign in"] = styled("Sign in through the browser")
    options["remove"] = styled("Remove it") + styled("  with its keys and sign-in", MUTED)
    match await app.ask(Choice(f"{name}: {status.state}", _about(status), options, default="test")):
        case "test":
            await _connect(app, name, lambda _, cancel: connectors.test(name, cancel=cancel))
        case "sign in":
            await _connect(
                app, name, lambda open_url, cancel: connectors.sign_in(name, open_url, cancel=cancel)
            )
        case "remove":
            await in_thread(lambda: connectors.remove(name))
            app.note(f"Removed {name}.", "good")


def _server(values: Values) -> Server:
    if not (values["name"] and values["target"]):
        raise UsageError("Give it a name, and a command or a URL.")
    remote = re.match("https?://", values["target"])
    try:
        words, given = [] if remote else shlex.split(values["target"]), shlex.split(values["pairs"])
    except ValueError as error:
        raise UsageError(f"{error}.") from None
    if not all(re.match("[^=]+=", pair) for pair in given):
        raise UsageError(
            "Write each variable or header as NAME=VALUE.", "Put quotes around a value with spaces."
        )
    pairs = dict(pair.split("=", 1) for pair in given)
    oauth = OAuth() if values["oauth"] else None
    if remote:
        return Server(name=values["name"], url=values["target"], headers=pairs, oauth=oauth)
    return Server(name=values["name"], command=words[0], args=tuple(words[1:]), env=pairs, oauth=oauth)


async def _add_server(app: "ChatApp") -> None:
    connectors = app.agent.connectors

    async def accept(values: Values) -> None:
        connectors.add(_server(values), connect=not values["oauth"])

    if values := await app.ask(Form("Add an MCP server", _SERVER_FIELDS, accept=accept)):
        name = values["name"]
        if values["oauth"]:
            await _connect(
                app, name, lambda open_url, cancel: connectors.sign_in(name, open_url, cancel=cancel)
            )
        else:
            await _connect(app, name, lambda _, cancel: connectors.test(name, cancel=cancel))


async def _ask_composio_key(app: "ChatApp", intro: Content) -> bool:
    apps = app.agent.connectors.apps
    form = Form(
        "Connect Composio",
        [Field("key", "API key", "secret", example="Paste it here")],
        intro=intro + styled("\nThe key is checked, then kept in a file that only you can read.", MUTED),
        accept=lambda values: in_thread(lambda: apps.set_key(values["key"])),
    )
    return bool(await app.ask(form))


async def composio(app: "ChatApp") -> None:
    apps = app.agent.connectors.apps
    intro = styled("Composio connects apps such as Gmail and GitHub. Its dashboard gives you a key.")
    if not (apps.has_key() or await _ask_composio_key(app, intro)):
        return
    app.activity.flash("Fetching the apps…")
    try:
        found = await in_thread(apps.search)
    except OpendotError as error:  # a key that has been revoked could otherwise never be replaced
        if not await _ask_composio_key(app, styled(str(error), WARN)):
            raise
        found = await in_thread(apps.search)
    items = [
        Item(
            each,
            styled(one_line(each.name)),
            styled("✓ connected" * each.connected, GOOD),
            styled(each.description, MUTED),
        )
        for each in found
    ]
    if not (chosen := await app.ask(Picker("Composio apps", items, verb="connect or disconnect"))):
        return
    choice: str | None = "connect"
    if status := next((status for status in apps.status() if status.name == chosen.slug), None):
        options = {"connect": styled("Connect again"), "disconnect": styled("Disconnect it")}
        choice = await app.ask(
            Choice(f"{chosen.name}: {status.state}", _about(status), options, default="connect")
        )
    if choice == "connect":
        await _connect(
            app, chosen.name, lambda open_url, cancel: apps.connect(chosen.slug, open_url, cancel=cancel)
        )
    elif choice == "disconnect":
        await in_thread(lambda: apps.disconnect(chosen.slug))
        app.note(f"Disconnected {chosen.name}.", "good")
