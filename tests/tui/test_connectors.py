import json
import shlex

from opendot import settings
from tests.connectors.composio_service import KEY, composio_service
from tests.connectors.servers import Authority, browser, http_server, stdio_server


async def add_server(chat, name, target, pairs=""):
    await chat.enter("/mcp")
    await chat.pick("MCP servers", "add a server")
    await chat.dialog("Add an MCP server")
    for value in (name, target, pairs):
        await chat.paste(value)
        await chat.press("tab")


async def test_a_server_is_added_by_the_form_listed_with_its_tools_and_removed(open_chat):
    server, saved = stdio_server("own"), settings.home() / "mcp.json"
    async with open_chat(size=(160, 50)) as chat:
        await add_server(chat, "own", shlex.join([server.command, *server.args]), "COLOUR='deep red'")
        await chat.press("enter")
        await chat.sees("own is connected", "● own")
        assert json.loads(saved.read_text())["mcpServers"]["own"]["env"] == {"COLOUR": "deep red"}
        tool = next(iter(chat.app.agent.connectors.status()[0].tools))
        await chat.enter("/mcp")
        await chat.pick("MCP servers", "own")
        await chat.dialog("own: ready")
        await chat.sees(tool.removeprefix("mcp__own__"))
        await chat.press("2")
        await chat.sees("Removed own.")
        assert json.loads(saved.read_text())["mcpServers"] == {}


async def test_a_mistake_keeps_the_form_open_and_a_broken_server_says_why(open_chat):
    async with open_chat() as chat:
        await add_server(chat, "gone", "no-such-program-here", "nonsense")
        await chat.press("enter")
        await chat.sees("as NAME=VALUE", "no-such-program-here")
        await chat.press("up", "end", "=", "1", "enter")
        await chat.sees("gone: failed.")


async def test_a_server_signs_in_through_the_browser(open_chat, opened_urls):
    with http_server(gate=Authority()) as url:
        async with open_chat() as chat:
            await add_server(chat, "tracker", url)
            await chat.press("space", "enter")
            await chat.sees("Sign in through your browser", "http://127.0.0.1")
            browser(await chat.until(lambda: opened_urls and opened_urls[0]))
            await chat.sees("tracker is connected")


async def test_composio_asks_for_a_key_then_connects_and_disconnects_apps(
    open_chat, monkeypatch, opened_urls
):
    with composio_service(monkeypatch) as service:
        async with open_chat(size=(160, 50)) as chat:
            await chat.enter("/composio")
            await chat.pick("Connect Composio", "ak_wrong")
            await chat.sees("did not accept")
            await chat.press("ctrl+u")
            await chat.paste(KEY)
            await chat.press("enter")
            await chat.pick("Composio apps", "github")
            await chat.sees("Sign in through your browser")
            await chat.press("escape")
            await chat.sees("Connecting GitHub was cancelled.")
            assert not service.accounts

            await chat.enter("/composio")
            await chat.pick("Composio apps", "github")
            browser(await chat.until(lambda: opened_urls[1:] and opened_urls[1]))
            await chat.sees("GitHub is connected, with 3 tools.", "● GitHub")
            assert "composio__github__create_issue" in [tool.name for tool in chat.app.agent.tools]

            await chat.enter("/composio")
            await chat.pick("Composio apps", "github")
            await chat.answer("GitHub: ready", "2")
            await chat.sees("Disconnected GitHub.")
            assert not service.accounts
