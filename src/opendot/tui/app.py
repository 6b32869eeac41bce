"""The app: the main screen's layout and keys, and what the commands share."""

import asyncio
import logging
import signal
import threading
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

from textual import events
from textual.app import App, ComposeResult
from textual.containers import Horizontal, Vertical
from textual.widgets import Static

import opendot
from opendot.errors import Cancelled, OpendotError
from opendot.settings import Settings
from opendot.tui import commands, facts, opening, preferences, themes
from opendot.tui.blocks.block import Note, Tone, Welcome
from opendot.tui.paths import Paths
from opendot.tui.text import for_chat, from_home
from opendot.tui.widgets.activity import Activity
from opendot.tui.widgets.pager import Pager
from opendot.tui.widgets.prompt import Prompt
from opendot.tui.widgets.sidebar import Sidebar, StatusLine
from opendot.tui.widgets.suggestions import Suggestions

if TYPE_CHECKING:
    from opendot.agent import Agent
    from opendot.agent.events import Action
    from opendot.tui.blocks.call import Call
    from opendot.tui.dialogs.dialog import Dialog
    from opendot.tui.narration import Narrator

T = TypeVar("T")

_WIDE = 110
_STOCK_SECONDS = 3
_TWICE_SECONDS = 2


class ChatApp(App[None]):
    """It takes typing from its first frame. `agent` and `narrator` exist once `opened` is set.

    `failure` is why the agent could not be opened. `on_loaded` is called once all heavy imports are done.
    """

    CSS_PATH = "chat.tcss"
    ENABLE_COMMAND_PALETTE = False
    agent: "Agent"
    narrator: "Narrator"

    def __init__(
        self,
        settings: Settings,
        open_agent: Callable[[], "Agent"],
        *,
        own: bool = True,
        on_loaded: Callable[[], object] = lambda: None,
    ) -> None:
        super().__init__()
        self.settings = settings
        self.opened = asyncio.Event()
        self.failure: OpendotError | None = None
        self.unconnected = False
        self.changed: dict[int, set[str]] = {}
        """The paths that each action of this run changed."""
        self._open_agent, self._own, self._on_loaded = open_agent, own, on_loaded
        self._one_at_a_time = asyncio.Lock()
        self._stop: Callable[[], object] | None = None
        self._stock_wanted = asyncio.Event()
        self._sidebar_wanted: bool | None = None
        self._cancelled_at = -float("inf")
        self._leaving = False
        self.animation_level = "none"
        themes.install(self)
        theme = preferences.recall(settings.home, "theme")
        self.theme = theme if theme in self.available_themes else themes.DARK.name
        self.transcript = Pager([self._welcome()], follow=True, id="transcript")
        self.activity, self.sidebar, self.status = Activity(), Sidebar(), StatusLine()
        self.suggestions = Suggestions(lambda: commands.descriptions(self), Paths(settings.root))
        self.prompt = Prompt(self.suggestions)
        self._entry = Horizontal(Static("❯", id="caret"), self.prompt, id="entry")

    def compose(self) -> ComposeResult:
        yield Vertical(self.transcript, self.activity, self.suggestions, self._entry, self.status, id="main")
        yield self.sidebar

    def on_mount(self) -> None:
        self._events = asyncio.get_running_loop()
        self.prompt.focus()
        self._arrange()
        if not self.is_headless and threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGHUP):
                self._events.add_signal_handler(number, self.call_later, self.action_quit)

    def on_ready(self) -> None:
        self.spawn(self._open())

    async def _open(self) -> None:
        try:
            if self._own:
                await opening.ask_trust(self)
            await opening.open_agent(self, self._open_agent, own=self._own)
        except OpendotError as error:
            self.failure = error
            self.exit()
            return
        from opendot.tui.commands.models import check_model

        self.run_worker(self._keep_stock())
        self.set_interval(_STOCK_SECONDS, self.take_stock)  # other processes act on the workspace too
        await check_model(self, offer=None)
        await asyncio.to_thread(opening.warm_up)
        self._on_loaded()

    def _welcome(self) -> Welcome:
        return Welcome(opendot.__version__, from_home(self.settings.root))

    def _fatal_error(self) -> None:
        """Textual's own report prints every local variable, and one may be a key."""
        from rich.traceback import Traceback

        self.panic(Traceback(width=None))

    def note(self, text: str, tone: Tone = "info", hint: str = "") -> None:
        self.transcript.add(Note(for_chat(text), tone, for_chat(hint)))

    def retell(self) -> None:
        """Shows the session afresh, after it was opened, switched or rewound."""
        self.narrator.retell(self._welcome(), self.agent.replay())
        self.take_stock()

    def show_plan(self) -> None:
        self.status.plan = self.agent.plan
        self._entry.set_class(self.agent.plan, "plan")

    def call_back(self) -> None:
        """Rings the terminal's bell if the user is in another window."""
        if not self.app_focus:
            self.bell()

    def count(self, action: "Action") -> None:
        if action.changes:
            self.changed[action.id] = {change.path for change in action.changes}

    def fetch_diffs(self, call: "Call") -> None:
        from opendot.tui.work import fetch_diffs

        self.spawn(fetch_diffs(self, call))

    def soon(self, function: Callable[..., object], *arguments: object) -> None:
        """Calls it on the app's thread, from any other, unless the app has ended."""
        with suppress(RuntimeError):
            self._events.call_soon_threadsafe(self.call_later, function, *arguments)

    def progress(self, name: str) -> Callable[[int, int], None]:
        """A callback for any thread that moves a bar. It may be called for every file."""
        shown = -1

        def report(done: int, total: int) -> None:
            nonlocal shown
            if (percent := 100 * done // total if total else 100) != shown:
                shown = percent
                self.soon(self.activity.progress, name, done, total)

        return report

    def spawn(self, work: Coroutine[Any, Any, object]) -> None:
        """Runs it beside the screen, until it or the app ends."""
        self.run_worker(self.reported(work))

    async def reported(self, work: Coroutine[Any, Any, object]) -> None:
        """Whatever goes wrong is told in the transcript, and the chat goes on."""
        try:
            await work
        except Cancelled as error:
            self.note(error.message)
        except OpendotError as error:
            self.note(error.message, "error", error.hint)
        except Exception as error:
            logging.getLogger("opendot").exception("The chat met a fault")
            self.note(
                f"Unexpected fault: {error!r}", "error", f"More is in {from_home(self.settings.home)}/logs."
            )

    async def ask(self, dialog: "Dialog[T]") -> T | None:
        """The answer, or None if the user backs out. Cancelling the wait takes the dialog away."""
        if self._leaving or dialog.answer.done():
            return None
        try:
            await self.push_screen(dialog)
            return await dialog.answer
        finally:
            dialog.close(None)

    @asynccontextmanager
    async def working(self, doing: str, stop: Callable[[], object]) -> AsyncIterator[None]:
        """Work that Escape stops and that leaving waits for. It starts when any before it has ended."""
        async with self._one_at_a_time:
            if self._leaving:
                raise Cancelled("The chat is closing.")
            self._stop = stop
            self.activity.show(doing)
            self.prompt.placeholder = "Type to steer, or to queue a message"
            try:
                yield
            finally:
                self._stop = None
                self.activity.show("")
                self.prompt.placeholder = ""
                self.take_stock()

    def take_stock(self) -> None:
        """Has the sidebar, and any notices from the background, brought up to date."""
        self._stock_wanted.set()

    async def _keep_stock(self) -> None:
        from opendot.agent.threads import in_thread

        while await self._stock_wanted.wait():
            self._stock_wanted.clear()
            for text in () if self.agent.running else self.agent.take_notices():
                self.note(text, "warning")
            try:
                found = await in_thread(lambda: facts.gather(self.agent, self.sidebar.facts))
            except OpendotError as error:
                self.agent.registry.notice(str(error), topic=error.message)
            except RuntimeError:
                self.take_stock()  # a turn added to the session while it was being read
            else:
                self.sidebar.facts = self.status.facts = found
                undone = {record.id or 0 for record in found.records if record.state == "undone"}
                self.narrator.mark_undone(undone, {record.id or 0 for record in found.records})
            await asyncio.sleep(0.1)

    def on_prompt_sent(self, message: Prompt.Sent) -> None:
        self.transcript.follow()
        self.spawn(commands.obey(self, message.text, typed=True))

    def on_resize(self, event: events.Resize) -> None:
        self._arrange(event.size.width)

    def _arrange(self, width: int | None = None) -> None:
        wide = (width or self.size.width) >= _WIDE
        self.sidebar.display = wide if self._sidebar_wanted is None else self._sidebar_wanted
        self.status.figures = not self.sidebar.display

    def action_command(self, line: str) -> None:
        self.transcript.follow()
        self.spawn(commands.obey(self, line, typed=False))

    def action_sidebar(self) -> None:
        self._sidebar_wanted = not self.sidebar.display
        self._arrange()

    def action_expand(self) -> None:
        self.transcript.toggle()

    def action_page(self, direction: int) -> None:
        self.transcript.page(direction)

    def action_edit(self) -> None:
        from opendot.tui.editor import edited

        text = self.prompt.message
        # Textual takes the terminal back only if the block ends without an exception.
        with self.suspend():
            try:
                text = edited(text)
            except (OpendotError, OSError) as error:
                self.note(str(error), "error")
        self.prompt.put(text)

    def action_interrupt(self) -> None:
        if self._stop:
            self._stop()
            self.activity.flash("Stopping…")

    def action_cancel(self) -> None:
        """Ctrl+C copies a selection, else interrupts, else clears the prompt, else leaves if pressed twice."""
        if selected := self.prompt.selected_text or self.screen.get_selected_text():
            self.copy_to_clipboard(selected)
            self.screen.clear_selection()
            self.prompt.move_cursor(self.prompt.cursor_location)
            self.activity.flash("Copied")
        elif self._stop:
            self.action_interrupt()
        elif self.prompt.text:
            self.prompt.put("")
        elif time.monotonic() - self._cancelled_at < _TWICE_SECONDS:
            self.call_later(self.action_quit)
        else:
            self._cancelled_at = time.monotonic()
            self.activity.flash("Press ctrl+c again to leave")

    async def action_quit(self) -> None:
        """Waits for a change that is under way, unless it is asked a second time."""
        from opendot.tui.dialogs.dialog import Dialog

        async def leave() -> None:
            async with self._one_at_a_time:
                self.exit()

        if self._leaving:
            self.exit()
            return
        self._leaving = True
        self.action_interrupt()
        for screen in self.screen_stack[::-1]:
            if isinstance(screen, Dialog):
                screen.close(None)
        self.spawn(leave())
