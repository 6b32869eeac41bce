"""The slash commands, and what any line from the prompt means."""

import re
from difflib import get_close_matches
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from opendot.errors import UsageError
from opendot.tui import preferences

if TYPE_CHECKING:
    from opendot.tui.app import ChatApp


class Command(NamedTuple):
    """It is the coroutine of its name in `module`, which is given the app and, if it has a `usage`, the rest
    of the line. One that is `idle` cannot be used during a turn."""

    module: str
    about: str
    usage: str = ""
    idle: bool = False


COMMANDS = {
    "help": Command("about", "Commands and keys"),
    "model": Command("models", "Choose the model", "[name]"),
    "provider": Command("models", "Connect a provider with its key"),
    "persona": Command("models", "Work as a persona", "[name]"),
    "plan": Command("about", "Turn plan mode, which changes nothing, on or off"),
    "log": Command("history", "Open the timeline"),
    "undo": Command("history", "Take back the last action, or ID and all after it", "[ID]", idle=True),
    "redo": Command("history", "Take back the last undo", "[ID]", idle=True),
    "diff": Command("history", "Show what that undo would do", "[ID]"),
    "history": Command("history", "Go back to an earlier turn", idle=True),
    "trace": Command("about", "Cost and time of each model call"),
    "compact": Command("sessions", "Summarise the older part of the context", "[focus]", idle=True),
    "clear": Command("sessions", "Empty this session's context", idle=True),
    "new": Command("sessions", "Start another session", "[name]", idle=True),
    "sessions": Command("sessions", "List the saved sessions", idle=True),
    "resume": Command("sessions", "Continue a saved session", "[name]", idle=True),
    "fork": Command("sessions", "Continue in a copy of this session", "[name]", idle=True),
    "rename": Command("sessions", "Name this session", "[name]"),
    "export": Command("sessions", "Save the conversation as Markdown", "[path]", idle=True),
    "copy": Command("sessions", "Copy the last reply"),
    "tools": Command("about", "List what the model can call"),
    "mcp": Command("connectors", "MCP servers: status, tools, add, remove"),
    "composio": Command("connectors", "Connect apps through Composio"),
    "memory": Command("knowledge", "List and remove saved facts, or save one", "[fact]"),
    "index": Command("knowledge", "Build the index for codebase search", idle=True),
    "theme": Command("about", "Choose the colours", "[name]"),
    "version": Command("about", "Show the version"),
    "exit": Command("about", "Leave"),
}
ALIASES = {"models": "model", "quit": "exit", "timeline": "log", "rewind": "history"}

# A path such as /etc/hosts has a second slash, and starts a message.
_CALL = re.compile(r"/([^\s/]+)(?:\s+(.*))?", re.DOTALL)


def descriptions(app: "ChatApp") -> dict[str, str]:
    """By name: the commands, then the skills."""
    found = {name: command.about for name, command in COMMANDS.items()}
    skills = app.agent.skills.values() if app.opened.is_set() else ()
    return found | {skill.name: skill.description for skill in skills if skill.name not in (*found, *ALIASES)}


async def obey(app: "ChatApp", line: str, *, typed: bool) -> None:
    """A `typed` line joins the prompt's history, and returns to the prompt if it cannot be used as it is."""
    await app.opened.wait()
    from opendot.agent.conversation import Busy

    if typed:
        preferences.keep_prompt(app.settings.data, app.agent.workspace.mask(line))
    try:
        await _obey(app, line)
    except (UsageError, Busy):
        if typed:
            app.prompt.give_back(line)
        raise


async def _obey(app: "ChatApp", line: str) -> None:
    from opendot.tui import work

    call = _CALL.fullmatch(line)
    name, rest = (call[1].lower(), call[2] or "") if call else ("", "")
    name = ALIASES.get(name, name)
    if command := COMMANDS.get(name):
        if rest and not command.usage:
            raise UsageError(f"/{name} takes nothing after it.")
        if command.idle:
            work.need_idle(app)
        run = getattr(import_module(f"{__name__}.{command.module}"), name)
        await (run(app, rest) if command.usage else run(app))
    elif name and name not in app.agent.skills:
        near = get_close_matches(name, descriptions(app), n=1)
        raise UsageError(
            f"There is no command /{name}.", f"Did you mean /{near[0]}?" if near else "/help lists them."
        )
    elif line.startswith("!"):
        work.need_idle(app)
        await work.run_command(app, line)
    else:
        await work.send(app, line)
