"""Commands that look at the timeline and move along it."""

import argparse
import shlex
from typing import TYPE_CHECKING, NoReturn

from opendot.agent.threads import in_thread
from opendot.errors import Cancelled, OpendotError, UsageError
from opendot.history.records import count
from opendot.tui import moves, previews
from opendot.tui.dialogs.picker import Item, Picker
from opendot.tui.dialogs.reader import Reader
from opendot.tui.dialogs.timeline import Timeline
from opendot.tui.text import MUTED, one_line, styled, when

if TYPE_CHECKING:
    from opendot.tui.app import ChatApp


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}.", self.format_usage().strip())


def _parse(name: str, line: str) -> argparse.Namespace:
    """The same selectors as the program's commands of these names."""
    parser = _Parser(f"/{name}", add_help=False)
    parser.add_argument("id", nargs="?", type=int, metavar="ID")
    parser.add_argument("--force", action="store_true")
    if name != "redo":
        for flag in ("--only", "--turn", "--exact"):
            parser.add_argument(flag, action="store_true")
        parser.add_argument("--path", action="append", dest="paths", default=[], metavar="PATH")
    try:
        return parser.parse_args(shlex.split(line))
    except ValueError as error:
        parser.error(str(error))


async def _undoing(app: "ChatApp", name: str, line: str) -> moves.Move:
    selectors = vars(_parse(name, line))
    if (id := selectors.pop("id")) is None:
        return moves.undo_last(app.agent, **selectors)
    return moves.undo_from(app.agent, await in_thread(lambda: app.agent.workspace.record(id)), **selectors)


async def undo(app: "ChatApp", line: str) -> None:
    move, agent = await _undoing(app, "undo", line), app.agent
    try:
        await moves.make(app, move)
    except OpendotError as error:
        if move.id is None and not error.hint and not isinstance(error, Cancelled):
            records = await in_thread(lambda: agent.workspace.log(last=50))
            if any(record.session != agent.session.id for record in records):
                error.hint = "That covers only this session. The timeline (ctrl+t) has the other actions."
        raise


async def redo(app: "ChatApp", line: str) -> None:
    given = _parse("redo", line)
    await moves.make(app, moves.redo(app.agent, given.id, force=given.force))


async def diff(app: "ChatApp", line: str) -> None:
    view = previews.of_move(app.agent.workspace, await _undoing(app, "diff", line))
    await app.ask(Reader("What that undo would do", await in_thread(view)))


async def log(app: "ChatApp") -> None:
    timeline = Timeline(app)
    await timeline.load()
    if timeline.rows == [None]:
        app.note("The timeline is empty. Every action will be there, to preview and take back.")
    else:
        await app.ask(timeline)


async def history(app: "ChatApp") -> None:
    items = []
    for turn in reversed(app.agent.turns(all=True)):
        facts = [
            "left behind" * (not turn.current),
            count(len(turn.actions), "action") * bool(turn.actions),
            when(turn.time),
        ]
        aside = styled(" · ".join(filter(None, facts)), MUTED)
        items.append(Item(turn, styled(one_line(turn.text), "" if turn.current else MUTED), aside))
    if not items:
        app.note("This session has no turns yet.")
    elif chosen := await app.ask(Picker("This session's turns", items, verb="go back to it")):
        await moves.go_back(app, chosen)
