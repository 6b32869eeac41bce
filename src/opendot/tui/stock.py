"""Keeping the sidebar, the status line and the rows' marks up to date, without waking an idle chat."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from opendot.agent.threads import in_thread
from opendot.errors import OpendotError
from opendot.tui import facts

if TYPE_CHECKING:
    from opendot.tui.app import ChatApp

_PAUSE, _POLL_SECONDS = 0.1, 3


async def keep(app: "ChatApp") -> None:
    """Takes stock whenever the app asks, and whenever any process has acted on the workspace."""
    with ExitStack() as watches:
        wanted, watching = app.stock_wanted, False
        while True:
            watching = watching or _watch(app.agent.workspace.store.folder, wanted.set, watches)
            asked = wanted.is_set()
            wanted.clear()
            await _take(app)
            await asyncio.sleep(_PAUSE)
            # Nothing announces a job's end, nor a notice that comes a little after its cause.
            again = asked or not watching or (app.sidebar.facts and app.sidebar.facts.jobs)
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS if again else None):
                    await wanted.wait()


async def _take(app: "ChatApp") -> None:
    agent, before = app.agent, app.sidebar.facts
    for text in () if agent.running else agent.take_notices():
        app.note(text, "warning")
    try:
        found = await in_thread(lambda: facts.gather(agent, before))
    except OpendotError as error:
        agent.registry.notice(str(error), topic=error.message)
    except RuntimeError:
        app.take_stock()  # a turn added to the session while it was being read
    else:
        app.sidebar.facts = app.status.facts = found
        if not before or found.restored != before.restored:
            app.narrator.doubt_marks()


def _watch(folder: Path, tell: Callable[[], object], watches: ExitStack) -> bool:
    """Whoever changes the ledger then closes the store's lock file. False if that cannot be seen, or not yet."""
    loop = asyncio.get_running_loop()
    with suppress(ImportError, OSError), ExitStack() as attempt:
        from inotify_simple import INotify, flags

        inotify = attempt.enter_context(INotify(nonblocking=True))
        inotify.add_watch(folder, flags.CLOSE_WRITE)
        loop.add_reader(inotify, lambda: inotify.read(timeout=0) and tell())
        attempt.callback(loop.remove_reader, inotify)
        watches.push(attempt.pop_all())
        return True
    return False
