"""A list to search and pick from."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Input, OptionList, Static
from textual.widgets.option_list import Option

from opendot.tui.dialogs.dialog import Dialog
from opendot.tui.text import BLANK, FAINT, spread, styled, wrapped

T = TypeVar("T")

_MOST_LISTED, _MOST_ROWS = 150, 22


@dataclass(frozen=True)
class Item(Generic[T]):
    """`aside` is at the row's end, and `detail` under the list while the row is highlighted."""

    value: T
    label: Content
    aside: Content = BLANK
    detail: Content = BLANK


class Picker(Dialog[T]):
    """`typed` makes a last item of the search text. `on_highlight` can preview an item."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(key, f"move('{action}')")
        for key, action in {
            "up": "cursor_up",
            "down": "cursor_down",
            "pageup": "page_up",
            "pagedown": "page_down",
        }.items()
    ]

    def __init__(
        self,
        heading: str,
        items: Sequence[Item[T]],
        *,
        verb: str = "choose",
        intro: Content = BLANK,
        current: T | None = None,
        typed: Callable[[str], Item[T]] | None = None,
        on_highlight: Callable[[T], object] | None = None,
    ) -> None:
        super().__init__(heading, ("↑↓", "move"), ("enter", verb), ("esc", "back"))
        self.items, self.shown = items, list[Item[T]]()
        self._intro, self._current, self._typed, self._on_highlight = intro, current, typed, on_highlight
        self._search = Input(placeholder="Type to search", compact=True)
        self._search.cursor_blink = False
        self._list, self._detail = OptionList(), Static(id="detail")
        self._list.can_focus = False
        self._query = ""

    def parts(self) -> Iterable[Widget]:
        self._detail.display = any(item.detail for item in self.items)
        intro = [Static(self._intro, id="intro")] if self._intro else []
        return *intro, self._search, self._list, self._detail

    def offer(self, items: Sequence[Item[T]]) -> None:
        """In place of those it has. The highlight stays on its item."""
        self.items = items
        self._fill(self._highlighted.value if self._highlighted else self._current)

    @property
    def _highlighted(self) -> Item[T] | None:
        index = self._list.highlighted
        return self.shown[index] if index is not None and index < len(self.shown) else None

    def on_resize(self) -> None:
        self.offer(self.items)

    def on_input_changed(self) -> None:
        if self._query != self._search.value:
            self._fill(None)

    def _fill(self, keep: T | None) -> None:
        self._query = self._search.value
        words = self._query.casefold().split()

        def matches(*parts: Content) -> bool:
            text = " ".join(part.plain for part in parts).casefold()
            return all(word in text for word in words)

        found = [item for item in self.items if matches(item.label, item.aside, item.detail)]
        found.sort(key=lambda item: (item.label.plain.casefold().split() != words, not matches(item.label)))
        self.shown = found[:_MOST_LISTED]
        if self._typed and words and not any(item.label.plain == self._query.strip() for item in found):
            self.shown.append(self._typed(self._query.strip()))
        width = min(self.app.size.width, 96) - 9
        rows = [Option(Content(" ") + spread(item.label, item.aside, width)) for item in self.shown]
        if len(found) > _MOST_LISTED or not rows:
            rest = (
                f" {len(found) - _MOST_LISTED:,} more: type to narrow them" if rows else " Nothing matches."
            )
            rows.append(Option(styled(rest, FAINT), disabled=True))
        self._list.set_options(rows)
        # It follows the items and not the matches, so that the frame keeps still during a search.
        around = 7 + 4 * self._detail.display + (len(wrapped(self._intro, width + 3)) + 1) * bool(self._intro)
        self._list.styles.height = max(min(len(self.items), self.app.size.height - around, _MOST_ROWS), 1)
        if self.shown:
            self._list.highlighted = next((i for i, item in enumerate(self.shown) if item.value == keep), 0)
        self.on_option_list_option_highlighted()

    async def action_move(self, action: str) -> None:
        await self._list.run_action(action)

    def on_option_list_option_highlighted(self) -> None:
        item = self._highlighted
        self._detail.update(item.detail if item else BLANK)
        if item and self._on_highlight and not self.answer.done():
            self._on_highlight(item.value)

    def on_input_submitted(self) -> None:
        self.on_input_changed()
        self.on_option_list_option_selected()

    def on_option_list_option_selected(self) -> None:
        if item := self._highlighted:
            self.close(item.value)
