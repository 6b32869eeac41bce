"""Moving along the timeline: undo, redo and going back to a turn, with the questions that they can raise."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import TYPE_CHECKING, Unpack

from textual.content import Content

from opendot.agent.threads import in_thread
from opendot.errors import Cancelled, Conflict
from opendot.history.listing import listed
from opendot.history.records import Record
from opendot.phrases import some
from opendot.tui.blocks.block import Note
from opendot.tui.dialogs.checklist import Checklist
from opendot.tui.dialogs.choice import Choice
from opendot.tui.text import MUTED, WARN, for_chat, one_line, stacked, styled
from opendot.tui.work import need_idle, own_caller
from opendot.workspace.timeline import Selectors

if TYPE_CHECKING:
    from opendot.agent import Agent
    from opendot.agent.session import TurnInfo
    from opendot.history.undoing import Restored
    from opendot.tui.app import ChatApp

_MOST_CONFLICTS = 200


@dataclass(frozen=True)
class Move:
    id: int | None
    selectors: Selectors = field(default_factory=Selectors)
    redo: bool = False


def undo_from(agent: "Agent", record: Record, **selectors: Unpack[Selectors]) -> Move:
    """From one of this session's actions, other sessions' are left alone. From any other, none are."""
    mine = record.session == agent.session.id
    return Move(record.id, {**selectors, "session": record.session if mine else None})


def redo(agent: "Agent", id: int | None = None, *, force: bool = False) -> Move:
    return Move(id, {"session": agent.session.id, "force": force}, redo=True)


def undo_turns(agent: "Agent", first: "TurnInfo") -> Move | None:
    """All that this session changed from that turn on, or None if none of it stands. It blocks."""
    # A fork's early turns were done under the id of the session that it was copied from.
    ids = {id for turn in agent.turns() if turn.turn >= first.turn for id in turn.actions}
    last = 50
    while (
        len(records := agent.workspace.log(last=last, most_changes=1)) == last
        and records[0].time >= first.time
    ):
        last *= 4
    for record in records:
        since = record.id in ids or (record.session == agent.session.id and record.time >= first.time)
        if since and record.changes and record.state == "applied":
            return undo_from(agent, record)
    return None


def conflict_lines(paths: Mapping[str, str]) -> Content:
    lines = [
        styled(f"  {one_line(path)}", f"bold {WARN}") + styled(f"  {reason}", MUTED)
        for path, reason in islice(sorted(paths.items()), _MOST_CONFLICTS)
    ]
    return stacked(
        lines + [styled(f"  and {len(paths) - len(lines):,} more", MUTED)] * (len(paths) > len(lines))
    )


async def make(app: "ChatApp", move: Move) -> None:
    """Raises `Cancelled`, having changed nothing, if the user backs out of a question."""
    need_idle(app)
    workspace, cancel = app.agent.workspace, threading.Event()
    caller = own_caller(app, cancel)
    kept: dict[tuple[str, ...], list[str]] = {}

    def review(paths: list[str]) -> Sequence[str]:
        if tuple(paths) not in kept:  # a forced second try need not ask again
            kept[tuple(paths)] = app.call_from_thread(_ask_to_keep, app, paths)
        return kept[tuple(paths)]

    def attempt(move: Move) -> "Restored":
        if move.redo:
            force, session = move.selectors.get("force", False), move.selectors.get("session")
            return workspace.redo(move.id, force=force, session=session, caller=caller)
        return workspace.undo(move.id, review=review, caller=caller, **move.selectors)

    async with app.working("Redoing" if move.redo else "Undoing", cancel.set):
        try:
            restored = await in_thread(lambda: attempt(move))
        except Conflict as conflict:
            await _ask_to_force(app, move, conflict)
            restored = await in_thread(
                lambda: attempt(replace(move, selectors={**move.selectors, "force": True}))
            )
    _report(app, move, restored)


async def _ask_to_keep(app: "ChatApp", paths: list[str]) -> list[str]:
    intro = styled("These files changed while a long command ran. If you saved one yourself then, keep it.")
    kept = await app.ask(
        Checklist("Were any of these your own edits?", intro, paths, ticks="keep", verb="undo the rest")
    )
    if kept is None:
        raise Cancelled("Nothing was changed.")
    return kept


async def _ask_to_force(app: "ChatApp", move: Move, conflict: Conflict) -> None:
    verb, back = ("Redo", "undo") if move.redo else ("Undo", "redo")
    body = styled(f"This {verb.lower()} would overwrite later work:\n") + conflict_lines(conflict.paths)
    options = {
        "stop": styled("Leave everything as it is"),
        "force": styled(f"{verb} anyway")
        + styled(f"  the later versions are saved, and {back} brings them back", MUTED),
    }
    if await app.ask(Choice("Later work is in the way", body, options, default="stop")) != "force":
        raise Cancelled("Nothing was changed.")


def _report(app: "ChatApp", move: Move, restored: "Restored") -> None:
    paths = [one_line(path) for path in listed(change.path for change in restored.changes)]
    # The command line adds this one when it has not looked for outside edits. With one key, it is only noise.
    notes = [note for note in restored.notes if not note.startswith("Any outside edits")]
    back = "ctrl+z undoes it again" if move.redo else "ctrl+y redoes it"
    text = restored.headline + (f": {some(paths)}." if paths else ".")
    app.narrator.offer(Note(text, "good", for_chat("\n".join(notes))), back)


async def go_back(app: "ChatApp", turn: "TurnInfo") -> bool:
    """Offers files, conversation or both. Files go first: if they cannot, the conversation stays too."""
    need_idle(app)
    agent = app.agent
    move = await in_thread(lambda: undo_turns(agent, turn)) if turn.current else None
    if not turn.current:
        options = {
            "conversation": styled("Continue the conversation from its end")
            + styled("  no file changes", MUTED)
        }
    elif move:
        options = {
            "both": styled("Files and conversation"),
            "files": styled("Files only") + styled("  the model is told what was undone", MUTED),
            "conversation": styled("Conversation only") + styled("  the files stay as they are", MUTED),
        }
    else:
        options = {"conversation": styled("Conversation") + styled("  no file has to change", MUTED)}
    heading = "Go back to before this turn" if turn.current else "Return to this branch"
    body = styled(f"❯ {one_line(turn.text)}", "bold")
    choice = await app.ask(Choice(heading, body, options, default=next(iter(options))))
    if choice is None:
        return False
    told = len(app.transcript.blocks)
    if move and choice != "conversation":
        await make(app, move)
    if choice != "files":
        agent.rewind(turn.turn, after=not turn.current)
        app.retell(keep=app.transcript.blocks[told:])
        app.note("The conversation is back here.", "good", "The turns left behind are in the timeline.")
        if turn.current:
            app.prompt.give_back(turn.text)
    return True
