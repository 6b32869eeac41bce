"""The screen under all dialogs: its layout, and the keys that act on it."""

import time
from typing import TYPE_CHECKING

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.screen import Screen
from textual.widgets import Static

from opendot.errors import OpendotError

if TYPE_CHECKING:
    from opendot.tui.app import ChatApp

WIDE = 110
"""The columns from which two things stand side by side."""
_TWICE_SECONDS = 2


class MainScreen(Screen[None]):
    def __init__(self, chat: "ChatApp") -> None:
        super().__init__()
        self._chat = chat
        self._sidebar_wanted: bool | None = None
        self._cancelled_at = -float("inf")

    def parts(self) -> ComposeResult:
        chat = self._chat
        entry = Horizontal(Static("❯", id="caret"), chat.prompt, id="entry")
        yield Vertical(chat.transcript, chat.activity, chat.suggestions, entry, chat.status, id="main")
        yield chat.sidebar

    def fit(self, width: int) -> None:
        sidebar = self._chat.sidebar
        sidebar.display = width >= WIDE if self._sidebar_wanted is None else self._sidebar_wanted
        self._chat.status.figures = not sidebar.display

    def action_sidebar(self) -> None:
        self._sidebar_wanted = not self._chat.sidebar.display
        self.fit(self.size.width)

    def action_expand(self) -> None:
        self._chat.transcript.toggle()

    def action_page(self, direction: int) -> None:
        self._chat.transcript.page(direction)

    def action_edit(self) -> None:
        from opendot.tui.editor import edited

        chat = self._chat
        text = chat.prompt.message
        # Textual takes the terminal back only if the block ends without an exception.
        with chat.suspend():
            try:
                text = edited(text)
            except (OpendotError, OSError) as error:
                chat.note(str(error), "error")
        chat.prompt.put(text)

    def action_cancel(self) -> None:
        """Ctrl+C copies a selection, else interrupts, else clears the prompt, else leaves if pressed twice."""
        chat, prompt = self._chat, self._chat.prompt
        if selected := prompt.selected_text or self.get_selected_text():
            chat.copy_to_clipboard(selected)
            self.clear_selection()
            prompt.move_cursor(prompt.cursor_location)
            chat.activity.flash("Copied")
        elif chat.busy:
            chat.action_interrupt()
        elif prompt.text:
            prompt.put("")
        elif time.monotonic() - self._cancelled_at < _TWICE_SECONDS:
            chat.call_later(chat.action_quit)
        else:
            self._cancelled_at = time.monotonic()
            chat.activity.flash("Press ctrl+c again to leave")
