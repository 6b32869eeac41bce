"""Commands that look at the timeline and move along it."""

from typing import TYPE_CHECKING, cast

from opendot.agent.threads import in_thread
from opendot.errors import Cancelled, OpendotError
from opendot.phrases import count
from opendot.tui import moves, previews
from opendot.tui.dialogs.picker import Item, Picker
from opendot.tui.dialogs.reader import Reader
from opendot.tui.dialogs.timeline import Timeline
from opendot.tui.text import MUTED, one_line, styled, when
from opendot.workspace.moves import meant_session, parse
from opendot.workspace.timeline import Selectors

if TYPE_CHECKING:
    from opendot.tui.app import ChatApp


async def _move(app: "ChatApp", verb: str, line: str) -> moves.Move:
    agent, given = app.agent, parse(verb, line)
    id = given.pop("id", None)
    if given.pop("redo", verb == "redo"):
        return moves.redo(agent, id, force=given.get("force", False))
    given["session"] = await in_thread(lambda: meant_session(agent.workspace, agent.session.id, id))
    return moves.Move(id, cast(Selectors, given))


async def undo(app: "ChatApp", line: str) -> None:
    move, agent = await _move(app, "undo", line), app.agent
    try:
        await moves.make(app, move)
    except OpendotError as error:
        if move.id is None and not error.hint and not isinstance(error, Cancelled):
            records = await in_thread(lambda: agent.workspace.log(last=50, most_changes=0))
            if any(record.session != agent.session.id for record in records):
                error.hint = "That covers only this session. The timeline (ctrl+t) has the other actions."
        raise


async def redo(app: "ChatApp", line: str) -> None:
    await moves.make(app, await _move(app, "redo", line))


async def diff(app: "ChatApp", line: str) -> None:
    move = await _move(app, "diff", line)
    blocks = await in_thread(previews.of_move(app.agent.workspace, move))
    await app.ask(Reader(f"What that {'redo' if move.redo else 'undo'} would do", blocks))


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
