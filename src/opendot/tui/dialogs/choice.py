"""A question with a few numbered answers."""

import time
from collections.abc import Iterable, Mapping

from textual import events
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widget import Widget
from textual.widgets import OptionList, Static
from textual.widgets.option_list import Option

from opendot.tui.dialogs.dialog import Dialog
from opendot.tui.text import ACCENT, WARN, keys, styled
from opendot.tui.widgets.prompt import Prompt

QUIET_SECONDS = 0.6


class Choice(Dialog[str]):
    """Answers with a key of `options`.

    One that opens unasked is `guarded`: it takes no answer until the keyboard has been quiet for a moment,
    and until then what is typed goes on into the prompt. Answers are digits, which prose seldom starts with.
    """

    def __init__(
        self,
        heading: str,
        body: Content,
        options: Mapping[str, Content],
        *,
        default: str,
        guarded: bool = False,
    ) -> None:
        self._keys = (
            (f"1-{len(options)}".removesuffix("-1"), "answer"),
            ("↑↓ enter", "choose"),
            ("esc", "no" if guarded else "back"),
        )
        super().__init__(heading, *self._keys)
        self._text = Static(body)
        self._body = VerticalScroll(self._text, id="body", can_focus=False)
        self._options, self._default, self._guarded = options, default, guarded
        self._list = OptionList(
            *(
                Option(styled(f" {n}  ", f"bold {ACCENT}") + text)
                for n, text in enumerate(options.values(), 1)
            )
        )
        self._list.can_focus = False  # every key comes here, past the guard
        self._quiet_from = float("inf")

    @property
    def listening(self) -> bool:
        return not self._guarded or time.monotonic() - self._quiet_from >= QUIET_SECONDS

    def parts(self) -> Iterable[Widget]:
        return self._body, self._list

    def say(self, body: Content) -> None:
        self._text.update(body)

    def on_screen_resume(self) -> None:
        self._list.highlighted = list(self._options).index(self._default)
        self._quiet_from = float("inf")
        self.call_after_refresh(self._shown)

    def _shown(self) -> None:
        self._quiet_from = time.monotonic()
        if self._body.max_scroll_y:
            self.hints.update(
                styled("There is more to read: pgdn  ", f"bold {WARN}") + keys(*self._keys[::2])
            )

    def on_key(self, event: events.Key) -> None:
        event.stop()
        event.prevent_default()
        moves = {
            "up": self._list.action_cursor_up,
            "down": self._list.action_cursor_down,
            "pageup": self._body.scroll_page_up,
            "pagedown": self._body.scroll_page_down,
        }
        numbers = {str(number): key for number, key in enumerate(self._options, 1)}
        if self._guarded and (event.time - self._quiet_from < QUIET_SECONDS):
            self._type_on(event)
        elif event.key in moves:
            moves[event.key]()
        elif event.key in numbers:
            self.close(numbers[event.key])
        elif event.key == "enter":
            self._list.action_select()
        elif self._guarded:
            self._type_on(event)

    def _type_on(self, event: events.Key) -> None:
        prompt = self.app.screen_stack[0].query_one(Prompt)
        if event.is_printable and event.character:
            prompt.insert(event.character)
        elif event.key == "backspace":
            prompt.action_delete_left()
        elif event.key != "enter":
            return
        self._quiet_from = max(self._quiet_from, event.time)

    def on_paste(self, event: events.Paste) -> None:
        self.app.screen_stack[0].query_one(Prompt).on_paste(event)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if self.listening:
            self.close(list(self._options)[event.option_index])
