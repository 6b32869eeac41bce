"""Commands about the chat itself."""

import platform
from collections.abc import Iterable
from typing import TYPE_CHECKING

from textual.content import Content

import opendot
from opendot.errors import UsageError
from opendot.settings.problems import suggest
from opendot.tui import preferences
from opendot.tui.blocks.block import Block, Drawn
from opendot.tui.commands import COMMANDS, descriptions
from opendot.tui.dialogs.picker import Item, Picker
from opendot.tui.dialogs.reader import Reader
from opendot.tui.text import (
    ACCENT,
    GOOD,
    MUTED,
    WARN,
    cost,
    cut,
    duration,
    one_line,
    short,
    spread,
    styled,
    wrapped,
)

if TYPE_CHECKING:
    from opendot.agent.events import ModelCall
    from opendot.tui.app import ChatApp

KEYS = {
    "enter": "Send. During a turn, steer it",
    "alt+enter, ctrl+j": "Add a line",
    "esc": "Interrupt, and stop the running command",
    "ctrl+z, ctrl+y": "Undo and redo an action",
    "ctrl+t": "Open the timeline",
    "shift+tab": "Turn plan mode on or off",
    "@path": "Attach a file, an image or a folder's listing",
    "!command": "Run an undoable command; !! leaves the fence",
    "tab": "Complete a /command or an @path",
    "up, down": "Earlier messages",
    "ctrl+g": "Write the message in $EDITOR",
    "ctrl+_": "Undo typing",
    "ctrl+o": "Expand or fold all rows; a click does one",
    "ctrl+b": "Show or hide the sidebar",
    "pgup, pgdn": "Scroll",
    "ctrl+c": "Copy, interrupt or clear; twice to leave",
    "ctrl+d": "Leave, when the prompt is empty",
}
_EFFECTS = {"read": ("reads", MUTED), "change": ("undoable", GOOD), "external": ("asks", WARN)}


def _section(heading: str, rows: Iterable[tuple[str, str]]) -> Block:
    listed = list(rows)

    def draw(width: int) -> list[Content]:
        lines = (
            wrapped(styled(one_line(text)), width, styled(f"  {name:<18} ", ACCENT)) for name, text in listed
        )
        return [styled(heading, "bold"), *(line for row in lines for line in row)]

    return Drawn(draw)


async def help(app: "ChatApp") -> None:
    commands = [(f"/{name} {command.usage}", command.about) for name, command in COMMANDS.items()]
    skills = [(f"/{name}", about) for name, about in descriptions(app).items() if name not in COMMANDS]
    sections = _section("Keys", KEYS.items()), _section("Commands", commands), _section("Skills", skills)
    await app.ask(Reader("Help", sections))


async def version(app: "ChatApp") -> None:
    app.note(f"opendot {opendot.__version__}, Python {platform.python_version()}, {platform.system()}")


async def exit(app: "ChatApp") -> None:
    await app.action_quit()


async def plan(app: "ChatApp") -> None:
    app.agent.plan = not app.agent.plan
    app.show_plan()


async def theme(app: "ChatApp", name: str) -> None:
    known, before = app.available_themes, app.theme
    if name and name not in known:
        raise UsageError(f"There is no theme named {name}.", suggest(name, known))

    def wear(name: str) -> None:
        app.theme = name

    names = sorted(known, key=lambda name: (not name.startswith("opendot"), name))
    items = [
        Item(each, styled(each), styled("dark" if known[each].dark else "light", MUTED)) for each in names
    ]
    chosen = name or await app.ask(Picker("Theme", items, current=before, on_highlight=wear))
    wear(chosen or before)
    if chosen:
        preferences.remember(app.settings.home, "theme", chosen)


async def tools(app: "ChatApp") -> None:
    items = [
        Item(
            tool.name,
            styled(one_line(tool.name)),
            styled(*_EFFECTS[tool.effect]),
            styled(one_line(tool.description), MUTED),
        )
        for tool in app.agent.tools
    ]
    if name := await app.ask(Picker(f"{len(items)} tools", items, verb="name it in the message")):
        app.prompt.insert(f"{name} ")


async def trace(app: "ChatApp") -> None:
    calls = app.agent.trace
    if not calls:
        app.note("No model call has been made in this session.")
        return

    def figures(calls: "tuple[ModelCall, ...]") -> list[str]:
        tokens = zip(
            *((c.usage.input_tokens, c.usage.cached_tokens, c.usage.output_tokens) for c in calls),
            strict=True,
        )
        return [
            *(short(sum(each)) for each in tokens),
            duration(sum(call.seconds for call in calls)),
            cost(calls) or "?",
        ]

    def draw(width: int) -> list[Content]:
        def row(left: str, cells: Iterable[str], style: str) -> Content:
            right = styled("".join(f"{cell:>8}" for cell in cells))
            return cut(spread(styled(left), right, width), width).stylize(style)

        return [
            row("turn  model", ("in", "cached", "out", "time", "cost"), MUTED),
            row(f"      all {len(calls)} calls, latest first", figures(calls), "bold"),
            *(
                row(
                    f"{c.turn:>4}  {one_line(c.model)}" + f" ({c.purpose})" * (c.purpose != "step"),
                    figures((c,)),
                    "",
                )
                for c in reversed(calls)
            ),
        ]

    await app.ask(Reader("Model calls", [Drawn(draw)]))
