"""What happens after the first frame, while the user can already type: trust, the agent, the model."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

from opendot.errors import OpendotError
from opendot.settings import trust
from opendot.tui import preferences
from opendot.tui.text import MUTED, WARN, from_home, one_line, stacked, styled

if TYPE_CHECKING:
    from opendot.agent import Agent
    from opendot.tui.app import ChatApp

# Loaded on a thread, since a first import on the app's own would hold up the keys.
_SOON_NEEDED = ("work", "narration", "stock", "commands.models")


async def begin(
    app: "ChatApp", make: Callable[[], "Agent"], on_loaded: Callable[[], object], *, own: bool
) -> None:
    try:
        if own:
            await _ask_trust(app)
        await _open_agent(app, make, own=own)
    except OpendotError as error:
        app.failure = error
        app.exit()
        return
    from opendot.tui import stock
    from opendot.tui.commands.models import check_model

    app.spawn(stock.keep(app))
    app.spawn(check_model(app, offer=None))
    with suppress(OpendotError):  # that check tells the user
        await app.agent.connect()
    await asyncio.to_thread(_warm_up)
    on_loaded()


async def _ask_trust(app: "ChatApp") -> None:
    """Asks once for any one content. Escape leaves it for the next start."""
    settings = app.settings
    waiting = " ".join(sorted(claim.digest for claim in settings.claims if not claim.trusted))
    if not waiting or preferences.recall(settings.data, "not trusted") == waiting:
        return
    from opendot.tui.dialogs.choice import Choice

    body = [
        styled(f"{from_home(settings.root)} asks for:\n"),
        *(styled(f"  • {one_line(label)}", WARN) for label in trust.pending(settings)),
        styled("\nPlugins and servers run with all your rights, outside the fence.", MUTED),
    ]
    options = {"yes": styled("Trust it, until any of that changes"), "no": styled("Go on without them")}
    answer = await app.ask(Choice("Trust this project?", stacked(body), options, default="no", guarded=True))
    if answer == "yes":
        trust.grant(settings)
    elif answer == "no":
        preferences.remember(settings.data, "not trusted", waiting)


def _load(app: "ChatApp", open_agent: Callable[[], "Agent"], own: bool) -> "Agent":
    agent = open_agent()
    settings = agent.settings
    named = settings.model or settings.api_base or (agent.persona and agent.persona.model)
    if own and not named and (model := preferences.recall(settings.home, "model")):
        agent.set_model(model)
    app.prompt.past[:0] = preferences.past_prompts(settings.data)
    for module in _SOON_NEEDED:
        import_module(f"opendot.tui.{module}")
    return agent


async def _open_agent(app: "ChatApp", make: Callable[[], "Agent"], *, own: bool) -> None:
    agent = await asyncio.to_thread(_load, app, make, own)
    from opendot.tui.narration import Narrator
    from opendot.tui.work import approver

    app.agent, app.narrator = agent, Narrator(app.transcript, app.look_up)
    agent.approve = agent.approve or approver(app)
    agent.connectors.on_change = lambda: app.soon(app.take_stock)
    agent.workspace.prepare(app.progress("Saving a snapshot"))
    agent.prepare()
    app.opened.set()
    app.retell(keep=app.transcript.blocks[1:])
    app.show_plan()


def _warm_up() -> None:
    """Loads what the first reply and the first dialog would otherwise wait for. It blocks."""
    from opendot.tui.blocks.reply import Reply

    reply = Reply()
    reply.append("*a*\n\n```python\nb\n```\n\n```bash\nc\n```")
    reply.lines(80)
    import_module("opendot.tui.commands.history")
