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

        _keep_alt_enter()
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
    5 ms for each while LiteLLM loads or streams on another thread, and far longer for a full collection."""
    interval, thresholds = sys.getswitchinterval(), gc.get_threshold()
    sys.setswitchinterval(0.0003)
    gc.set_threshold(20_000, 2, 1000)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        gc.set_threshold(*thresholds)


def _loaded() -> None:
    """With the libraries out of the collector's sight, full collections are short enough to come back."""
    gc.freeze()
    gc.set_threshold(20_000, 2, 10)


def _keep_alt_enter() -> None:
    """Most terminals send it as Escape and Return, which Textual reads as a plain Enter."""
    from textual._ansi_sequences import ANSI_SEQUENCES_KEYS
    from textual.keys import Keys

    assert isinstance(ANSI_SEQUENCES_KEYS, dict)
    ANSI_SEQUENCES_KEYS["\x1b\r"] = (Keys.ControlJ,)


def _summary(agent: "Agent", changed: dict[int, set[str]], *, resumable: bool) -> str:
    from opendot.history.records import count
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
