"""Around the app: what is tuned for the length of a chat, and the summary when it ends."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from opendot.errors import UsageError

if TYPE_CHECKING:
    from opendot.agent import Agent
    from opendot.settings import Settings


def launch(settings: "Settings", open_agent: Callable[[], "Agent"], *, own: bool) -> int:
    """With `own`, the agent is the chat's: the user is asked about trust first, and it is closed at the end."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError("The chat needs a terminal.", "In a script, use `Agent.send` or `opendot -p`.")
    with _responsive():
        from opendot.tui.app import ChatApp

        _draw_sooner()
        app = ChatApp(settings, open_agent, own=own, on_loaded=_loaded)
        try:
            app.run()
        finally:
            if own and app.opened.is_set():
                app.agent.close()
            if not own:
                gc.unfreeze()
    if app.failure:
        raise app.failure
    if app.opened.is_set() and sys.stdout.isatty():
        sys.stdout.write(_summary(app.agent, app.changed, resumable=own))
    return app.return_code or 0


@contextmanager
def _responsive() -> Iterator[None]:
    """A key takes the interpreter's lock many times on its way to the screen. At the defaults it would wait
    5 ms for each while LiteLLM loads or streams on another thread, and 200 ms for a collection of what it loads."""
    interval, thresholds, collecting = sys.getswitchinterval(), gc.get_threshold(), gc.isenabled()
    sys.setswitchinterval(0.0003)
    gc.set_threshold(20_000, 2, 10)
    gc.disable()
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        gc.set_threshold(*thresholds)
        (gc.enable if collecting else gc.disable)()


def _loaded() -> None:
    """With the libraries out of the collector's sight, collections are short enough to come back."""
    gc.freeze()
    gc.enable()


def _draw_sooner() -> None:
    """Textual leaves up to 16 ms between frames, which a key would wait after each frame of a reply."""
    from textual import screen

    vars(screen)["UPDATE_PERIOD"] = 1 / 250


def _summary(agent: "Agent", changed: dict[int, set[str]], *, resumable: bool) -> str:
    from opendot.phrases import count
    from opendot.tui.text import cost, one_line, short

    lines = []
    if turns := agent.turns():
        facts = [count(len(turns), "turn"), f"{short(agent.usage.tokens)} tokens", cost(agent.trace)]
        lines += [one_line(agent.session.title), "  " + " · ".join(filter(None, facts))]
    if changed:
        paths = count(len(set().union(*changed.values())), "path")
        lines.append(f"  {count(len(changed), 'action')} changed {paths}. To look back: opendot log")
    if turns and resumable:
        lines.append(f"  To continue: opendot resume {agent.session.id}")
    return "".join(f"{line}\n" for line in lines)
