"""Commands on the conversation, and on the saved ones."""

import threading
import time
from typing import TYPE_CHECKING

from opendot.agent.threads import in_thread
from opendot.errors import OpendotError, UsageError
from opendot.phrases import count
from opendot.tui.blocks.reply import Reply
from opendot.tui.dialogs.picker import Item, Picker
from opendot.tui.text import MUTED, one_line, styled, when
from opendot.tui.work import own_caller

if TYPE_CHECKING:
    from collections.abc import Callable

    from opendot.tui.app import ChatApp


async def _switch(app: "ChatApp", change: "Callable[[], object]") -> None:
    """After any command of the user's own has ended, so that its row and its output stay in one session."""
    async with app.working("Opening", lambda: None):
        await in_thread(change)
        app.retell()


async def new(app: "ChatApp", name: str) -> None:
    await _switch(app, lambda: app.agent.new_session(name or None))
    app.note(f"Started the session {name}." if name else "Started a new session.", "good")


async def clear(app: "ChatApp") -> None:
    await _switch(app, app.agent.clear)
    app.note("The context is empty.", "good", "/history still reaches the earlier turns.")


async def fork(app: "ChatApp", name: str) -> None:
    original = app.agent.session.id
    if not app.agent.turns():
        raise OpendotError("There is nothing to fork yet.")
    await _switch(app, lambda: app.agent.fork(name or None))
    app.note(
        "This is now a copy.",
        "good",
        f"/resume {original} returns to the original. Both work on the same files.",
    )


async def rename(app: "ChatApp", name: str) -> None:
    app.agent.rename(name)
    app.note(
        f"This session is now {name}." if name else "This session is titled by its first message.", "good"
    )
    app.take_stock()


async def sessions(app: "ChatApp") -> None:
    items = [
        Item(
            info.id,
            styled(one_line(info.title), "bold" if info.id == app.agent.session.id else ""),
            styled(f"{count(info.turns, 'turn')} · {when(info.updated)} · {info.id}", MUTED),
        )
        for info in await in_thread(app.agent.sessions)
    ]
    if not items:
        app.note("This workspace has no saved sessions yet.")
    elif id := await app.ask(Picker("Sessions", items, verb="continue it")):
        await resume(app, id)


async def resume(app: "ChatApp", name: str) -> None:
    if name:
        await _switch(app, lambda: app.agent.resume(name))
    else:
        await sessions(app)


async def compact(app: "ChatApp", focus: str) -> None:
    async with app.working("Compacting the conversation", app.agent.cancel):
        app.narrator.tell(await app.agent.compact(focus))


async def export(app: "ChatApp", path: str) -> None:
    """As an action, so it is judged and can be undone like any write."""
    agent, cancel = app.agent, threading.Event()
    if not agent.turns():
        raise OpendotError("There is nothing to export yet.")
    path = path.removeprefix("@").strip("'\"") or time.strftime("opendot-%Y-%m-%d-%H%M%S.md")

    def content(existing: bytes | None) -> bytes:
        if existing is not None:
            raise UsageError(f"{path} exists, and was left as it is.", "Give another name.")
        return agent.workspace.mask(agent.export()).encode(errors="replace")

    async with app.working("Exporting", cancel.set):
        caller = own_caller(app, cancel)
        await in_thread(lambda: agent.workspace.write(path, content, f"export {path}", caller=caller))
    app.note(f"Saved the conversation as {path}.", "good")


async def copy(app: "ChatApp") -> None:
    replies = [block for block in app.transcript.blocks if isinstance(block, Reply)]
    if not replies:
        raise OpendotError("There is no reply to copy yet.")
    app.copy_to_clipboard(replies[-1].text.encode(errors="replace").decode())
    app.activity.flash("Copied, if this terminal allows it")
