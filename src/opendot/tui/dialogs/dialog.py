"""What all dialogs share: a frame, a line of hints, and one answer."""

import asyncio
from collections.abc import Iterable
from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Static

from opendot.tui.text import keys, one_line

T = TypeVar("T")


class Dialog(ModalScreen[T]):
    """Open one with `ChatApp.ask`. Escape answers None."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,ctrl+c", "back", priority=True)]

    def __init__(self, heading: str, *hints: tuple[str, str]) -> None:
        super().__init__()
        self.heading = heading
        self.hints = Static(keys(*hints), id="hints")
        self.answer: asyncio.Future[T | None] = asyncio.get_running_loop().create_future()
        self._gone = False

    def parts(self) -> Iterable[Widget]:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        frame = Vertical(*self.parts(), self.hints, id="frame")
        frame.border_title = Content(one_line(self.heading))
        yield frame

    def close(self, answer: T | None) -> None:
        """Only the first answer counts. Under another dialog, it goes once that one has."""
        if not self._gone and self.app.screen_stack[-1:] == [self]:
            self._gone = True
            self.app.pop_screen()
        if not self.answer.done():
            self.answer.set_result(answer)

    def on_screen_resume(self) -> None:
        if self.answer.done():
            self.close(None)

    def action_back(self) -> None:
        self.close(None)
