"""Where the user types: several lines, with history, folded pastes and completion."""

import re
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.widgets import TextArea

from opendot.tui.text import has_controls
from opendot.tui.widgets.suggestions import Suggestions

_MOST_ROWS = 8
_FOLDED_LINES, _FOLDED_LENGTH = 20, 4000
_FOLD = re.compile(r"\[pasted \d+ lines? #\d+\]")


class Prompt(TextArea):
    """It keeps the focus on the main screen, so the chat's keys are bound here and no dialog meets them."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "send"),
        Binding("ctrl+j,alt+enter,shift+enter", "new_line"),
        Binding("tab", "complete"),
        Binding("up", "step(-1)"),
        Binding("down", "step(1)"),
        Binding("escape", "escape"),
        Binding("ctrl+underscore", "undo"),
        Binding("ctrl+d", "delete_or_leave"),
        Binding("ctrl+c", "screen.cancel"),
        Binding("ctrl+z", "app.command('/undo')"),
        Binding("ctrl+y", "app.command('/redo')"),
        Binding("ctrl+t", "app.command('/log')"),
        Binding("shift+tab", "app.command('/plan')"),
        Binding("f1", "app.command('/help')"),
        Binding("ctrl+g", "screen.edit"),
        Binding("ctrl+o", "screen.expand"),
        Binding("ctrl+b", "screen.sidebar"),
        Binding("pageup", "screen.page(-1)"),
        Binding("pagedown", "screen.page(1)"),
    ]

    class Sent(Message):
        def __init__(self, text: str) -> None:
            super().__init__()
            self.text = text

    def __init__(self, suggestions: Suggestions) -> None:
        super().__init__(compact=True, highlight_cursor_line=False, placeholder="What should we work on?")
        self.cursor_blink = False  # it would wake an idle chat twice a second
        self.past: list[str] = []
        self._suggestions = suggestions
        self._folds: dict[str, str] = {}
        self._back = 0
        self._draft = self._recalled = ""
        self._rows = 1

    @property
    def message(self) -> str:
        """The text, with its folded pastes in full."""
        return _FOLD.sub(lambda found: self._folds.get(found[0], found[0]), self.text)

    def put(self, text: str) -> None:
        """In place of what is there, which Ctrl+_ brings back."""
        self.history.checkpoint()
        self.replace(self._folded(text, lines=200), (0, 0), self.document.end)
        self.move_cursor(self.document.end)
        self.history.checkpoint()

    def give_back(self, text: str) -> None:
        """Returns a message that could not be sent, before whatever has been typed since."""
        self.put(f"{text}\n{self.message}" if self.text else text)

    def _folded(self, text: str, lines: int) -> str:
        """A long text would slow the editor, and control characters would reach the terminal from it."""
        found = text.rstrip("\n").count("\n") + 1
        if found <= lines and len(text) <= _FOLDED_LENGTH * lines // _FOLDED_LINES and not has_controls(text):
            return text
        name = f"[pasted {found} line{'s' * (found > 1)} #{len(self._folds) + 1}]"
        self._folds[name] = text
        return name

    async def on_key(self, event: events.Key) -> None:
        # Left to Textual, a bound key acts only after it has bubbled up, and so after letters typed later.
        if not event.is_printable and (bound := self.screen.active_bindings.get(event.key)):
            event.stop()
            event.prevent_default()
            await self.app.run_action(bound.binding.action, bound.node)

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        event.prevent_default()
        self._type(self._folded(event.text.replace("\r\n", "\n").replace("\r", "\n"), _FOLDED_LINES))

    def _type(self, text: str) -> None:
        self.replace(text, *self.selection, maintain_selection_offset=False)

    def on_text_area_changed(self) -> None:
        self._fit()

    def on_resize(self) -> None:
        self.call_later(self._fit)

    def _fit(self) -> None:
        if (rows := min(self.wrapped_document.height, _MOST_ROWS)) != self._rows:
            self.styles.height = self._rows = rows

    def on_text_area_selection_changed(self) -> None:
        self._suggestions.offer("" if self.text == self._recalled else self._before_cursor)

    @property
    def _before_cursor(self) -> str:
        return self.get_text_range((0, 0), self.cursor_location)

    def action_send(self) -> None:
        self.on_text_area_selection_changed()
        choice = self._suggestions.chosen(self._before_cursor)
        if choice and choice.text.strip() != choice.typed:
            self.action_complete()
            if not choice.sends:
                return
        if text := self.message.strip():
            if self.past[-1:] != [text]:
                self.past.append(text)
            self._back, self._recalled = 0, ""
            self.put("")
            self.post_message(self.Sent(text))

    def action_new_line(self) -> None:
        self._type("\n")

    def action_complete(self) -> None:
        self.on_text_area_selection_changed()
        if choice := self._suggestions.chosen(self._before_cursor):
            row, column = self.cursor_location
            self.replace(
                choice.text, (row, column - len(choice.typed)), (row, column), maintain_selection_offset=False
            )

    def action_step(self, direction: int) -> None:
        at, up = self.cursor_location, direction < 0
        at_edge = self.navigator.is_first_wrapped_line(at) if up else self.navigator.is_last_wrapped_line(at)
        if self._suggestions.display:
            self._suggestions.step(direction)
        elif not at_edge:
            (self.action_cursor_up if up else self.action_cursor_down)()
        elif 0 <= self._back - direction <= len(self.past):
            if not self._back:
                self._draft = self.message
            self._back -= direction
            self.put(self.past[-self._back] if self._back else self._draft)
            self._recalled = self.text

    async def action_escape(self) -> None:
        if self._suggestions.display:
            self._suggestions.close()
        else:
            await self.app.run_action("interrupt")

    async def action_delete_or_leave(self) -> None:
        if self.text:
            self.action_delete_right()
        else:
            await self.app.run_action("quit")
