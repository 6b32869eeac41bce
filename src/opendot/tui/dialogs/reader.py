"""Something long to read."""

from collections.abc import Iterable
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widget import Widget

from opendot.tui.blocks.block import Block
from opendot.tui.dialogs.dialog import Dialog
from opendot.tui.widgets.pager import Pager


class Reader(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("q,enter", "back")]

    def __init__(self, heading: str, blocks: Iterable[Block]) -> None:
        super().__init__(heading, ("↑↓ pgup pgdn", "scroll"), ("esc", "back"))
        self.pager = Pager(blocks)
        self.pager.can_focus = True

    def parts(self) -> Iterable[Widget]:
        return (self.pager,)
