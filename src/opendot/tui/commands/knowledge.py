"""Commands on what outlasts a session: saved facts and the search index."""

import threading
from typing import TYPE_CHECKING

from opendot.agent.threads import in_thread
from opendot.phrases import count
from opendot.tools import memory as facts
from opendot.tui.dialogs.choice import Choice
from opendot.tui.dialogs.picker import Item, Picker
from opendot.tui.text import MUTED, one_line, styled
from opendot.tui.work import own_caller

if TYPE_CHECKING:
    from opendot.tui.app import ChatApp


async def memory(app: "ChatApp", fact: str) -> None:
    settings = app.agent.settings
    if fact:
        saved = facts.add(settings, fact)
        app.agent.tell(f"The user saved a fact to memory: {saved.text}")
        app.note(f"Saved for this project: {saved.text}", "good")
        return
    if not facts.memories(settings):
        app.note(
            "Nothing is in memory.", hint="Ask the model to remember something, or type /memory and the fact."
        )
    while known := facts.memories(settings):
        items = [
            Item(each, styled(one_line(each.text)), styled(each.scope, MUTED), styled(each.text, MUTED))
            for each in known
        ]
        if not (chosen := await app.ask(Picker("Memory", items, verb="remove"))):
            return
        options = {"remove": styled("Remove it"), "keep": styled("Keep it")}
        if (
            await app.ask(Choice("Remove this fact?", styled(chosen.text), options, default="keep"))
            == "remove"
        ):
            app.note(f"Removed from memory: {facts.remove(settings, chosen.id).text}", "good")


async def index(app: "ChatApp") -> None:
    from opendot.tools.search.index import update_index

    cancel, progress = threading.Event(), app.progress("Files read")
    async with app.working("Indexing", cancel.set):
        caller = own_caller(app, cancel)
        try:
            indexed = await in_thread(lambda: update_index(app.agent.workspace, progress, caller=caller))
        finally:
            progress(1, 1)
    app.note(f"The index covers {count(indexed.files, 'file')}; {indexed.updated:,} had to be read.", "good")
