"""The app: what the commands share, from the first frame until the user leaves."""

import asyncio
import logging
import signal
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from textual import events
from textual.app import App, ComposeResult

import opendot
from opendot.errors import Cancelled, OpendotError
from opendot.settings import Settings
from opendot.tui import commands, opening, preferences, themes
from opendot.tui.blocks.block import Block, Note, Tone, Welcome
from opendot.tui.main_screen import MainScreen
from opendot.tui.paths import Paths
from opendot.tui.terminal import Driver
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
        super().__init__(Driver)
        self.settings = settings
        self.opened = asyncio.Event()
        self.failure: OpendotError | None = None
        self.unconnected = False
        self.changed: dict[int, set[str]] = {}
        """The paths that each action of this run changed."""
        self.stock_wanted = asyncio.Event()
        self.looking_up = asyncio.Lock()
        """Held while a row reads history, so that answers come in the order of the questions."""
        self._opening = partial(opening.begin, self, open_agent, on_loaded, own=own)
        self._one_at_a_time = asyncio.Lock()
        self._stop: Callable[[], object] | None = None
        self._leaving = False
        self.animation_level = "none"
        themes.install(self)
        theme = preferences.recall(settings.home, "theme")
        self.theme = theme if theme in self.available_themes else themes.DARK.name
        self.transcript = Pager([self._welcome()], follow=True, id="transcript")
        self.activity, self.sidebar, self.status = Activity(), Sidebar(), StatusLine()
        self.suggestions = Suggestions(lambda: commands.descriptions(self), Paths(settings.root))
        self.prompt = Prompt(self.suggestions)

    def get_default_screen(self) -> MainScreen:
        self._main = MainScreen(self)
        return self._main

    def compose(self) -> ComposeResult:
        # Were the screen to compose itself, keys typed before the first frame would find no prompt.
        return self._main.parts()

    def on_mount(self) -> None:
        self._events = asyncio.get_running_loop()
        self.prompt.focus()
        self._main.fit(self.size.width)
        self.app_resume_signal.subscribe(self, lambda _: self.refresh(layout=True))
        if not self.is_headless and threading.current_thread() is threading.main_thread():
            self._events.add_signal_handler(signal.SIGTERM, self.call_later, self.action_quit)
            self._events.add_signal_handler(signal.SIGHUP, self.call_later, self.on_hung_up)

    def on_ready(self) -> None:
        self.spawn(self._opening())

    def _welcome(self) -> Welcome:
        return Welcome(opendot.__version__, from_home(self.settings.root))

    def _fatal_error(self) -> None:
        """Textual's own report prints every local variable, and one may be a key."""
        from rich.traceback import Traceback

        self.panic(Traceback(width=None))

    def note(self, text: str, tone: Tone = "info", hint: str = "") -> None:
        self.transcript.add(Note(for_chat(text), tone, for_chat(hint)))

    def retell(self, keep: Sequence[Block] = ()) -> None:
        """Shows the session afresh, after it was opened, switched or rewound, and then `keep`."""
        self.narrator.retell(self._welcome(), self.agent.replay())
        for block in keep:
            self.transcript.add(block)
        self.take_stock()

    def show_plan(self) -> None:
        self.status.plan = self.agent.plan
        self._main.set_class(self.agent.plan, "plan")

    def call_back(self) -> None:
        """Rings the terminal's bell if the user is in another window."""
        if not self.app_focus:
            self.bell()

    def count(self, action: "Action") -> None:
        if action.changes:
            self.changed[action.id] = {change.path for change in action.changes}

    def look_up(self, call: "Call") -> None:
        from opendot.tui.work import look_up

        self.spawn(look_up(self, call))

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

    @property
    def busy(self) -> bool:
        return self._stop is not None

    @asynccontextmanager
    async def working(self, doing: str, stop: Callable[[], object]) -> AsyncIterator[None]:
        """Work that Escape stops and that leaving waits for. It starts when any before it has ended."""
        if self.busy:
            self.activity.flash("That is next, once this has ended")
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
        self.stock_wanted.set()

    def on_app_focus(self) -> None:
        self.take_stock()

    async def on_hung_up(self) -> None:
        """It comes both as a signal and as the end of input, and only one may count."""
        if not self._leaving:
            await self.action_quit()

    def on_prompt_sent(self, message: Prompt.Sent) -> None:
        self.transcript.follow()
        self.spawn(commands.obey(self, message.text, typed=True))

    def on_resize(self, event: events.Resize) -> None:
        self._main.fit(event.size.width)

    def action_command(self, line: str) -> None:
        self.transcript.follow()
        self.spawn(commands.obey(self, line, typed=False))

    def action_interrupt(self) -> None:
        if self._stop:
            self._stop()
            self.activity.flash("Stopping…")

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
