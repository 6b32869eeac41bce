"""A list to tick any of."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widget import Widget
from textual.widgets import OptionList, Static
from textual.widgets.option_list import Option

from opendot.tui.dialogs.dialog import Dialog
from opendot.tui.text import box, one_line, styled


class Checklist(Dialog[list[str]]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "done", priority=True),
        Binding("space", "tick", priority=True),
    ]

    def __init__(self, heading: str, intro: Content, names: Sequence[str], *, ticks: str, verb: str) -> None:
        super().__init__(heading, ("space", ticks), ("enter", verb), ("esc", "stop"))
        self._intro, self._names = intro, names
        self._ticked: set[int] = set()
        self._list = OptionList(*(Option(self._row(index)) for index in range(len(names))))

    def parts(self) -> Iterable[Widget]:
        return Static(self._intro), self._list

    def _row(self, index: int) -> Content:
        return box(index in self._ticked) + styled(one_line(self._names[index]))

    def action_tick(self) -> None:
        if (index := self._list.highlighted) is not None:
            self._ticked ^= {index}
            self._list.replace_option_prompt_at_index(index, self._row(index))

    def on_option_list_option_selected(self) -> None:
        self.action_tick()

    def action_done(self) -> None:
        self.close([self._names[index] for index in sorted(self._ticked)])
