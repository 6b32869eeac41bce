"""A scrolling column of blocks, drawn line by line."""

import time
from bisect import bisect_right
from collections.abc import Iterable

from textual import events
from textual.content import Content
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.selection import Selection
from textual.strip import Strip
from textual.style import Style
from textual.visual import Visual

from opendot.tui.blocks.block import Block
from opendot.tui.text import BLANK

_FRAME = 1 / 25
_WINDOW = 150
_MOST_STRIPS = 600


class Pager(ScrollView, can_focus=False):
    """With `follow`, it stays at the end as blocks grow, unless the user has scrolled away.

    It then lays out only the last blocks, and earlier ones as the user scrolls up to them, so that neither a
    frame nor a resize costs more in a long session than in a short one.
    """

    def __init__(self, blocks: Iterable[Block] = (), *, follow: bool = False, id: str | None = None) -> None:
        super().__init__(id=id)
        self.blocks: list[Block] = []
        self.expanded = False
        self._follows = self._following = follow
        self._first = 0
        self._starts: list[int] = []
        self._lines: list[Content] = []
        self._strips: dict[int, tuple[Content, Strip]] = {}
        self._due = self._moving = False
        self._next_frame = 0.0
        for block in blocks:
            self.add(block)

    def add(self, block: Block) -> None:
        block.expanded, block.on_change = self.expanded, self._touch
        self.blocks.append(block)
        self._touch()

    def discard(self, block: Block) -> None:
        if block in self.blocks:
            self.blocks.remove(block)
            self._touch()

    def show(self, blocks: Iterable[Block]) -> None:
        """In place of all that it has."""
        self.blocks, self._starts, self._first, self._following = [], [], 0, self._follows
        for block in blocks:
            self.add(block)
        self._touch()

    def follow(self) -> None:
        self._following = True
        self._touch()

    def toggle(self) -> None:
        self.expanded = not self.expanded
        for block in self.blocks:
            block.expand(self.expanded)

    def page(self, direction: int) -> None:
        self.scroll_relative(y=direction * max(self.size.height - 2, 1), animate=False, immediate=True)

    def _touch(self) -> None:
        if self.is_mounted and not self._due:
            self._due = True
            self.set_timer(max(self._next_frame - time.monotonic(), 0.001), self._lay_out)

    def _lay_out(self) -> None:
        self._due = False
        width, started = self.scrollable_content_region.width - 1, time.monotonic()
        if width <= 0:
            return
        top, offset = self._block_at(round(self.scroll_y))
        first = self._window(top, width) if self._follows else 0
        if first != self._first and self.text_selection:
            self.screen.clear_selection()
        self._first, self._starts, self._lines = first, [], []
        previous: Block | None = None
        for block in self.blocks[first:]:
            if lines := block.lines(width):
                if previous and not (previous.compact and block.compact and len(previous.lines(width)) == 1):
                    self._lines.append(BLANK)
                previous = block
            self._starts.append(len(self._lines))
            self._lines += lines
        self._moving = True
        self.virtual_size = Size(width, len(self._lines))
        kept = self._starts[top - first] + offset if 0 <= top - first < len(self._starts) else 0
        y = self.max_scroll_y if self._following else kept
        self.scroll_to(y=y, animate=False, immediate=True, force=True)
        self._moving = False
        self.refresh()
        # A costly frame earns a longer pause, so that keys always get most of the time.
        self._next_frame = started + max(_FRAME, min(4 * (time.monotonic() - started), 0.3))

    def _window(self, top: int, width: int) -> int:
        """The first block to lay out: far enough above what is on the screen."""
        if not self._following and self.scroll_y > self.size.height:
            return self._first
        first, lines = len(self.blocks) if self._following else min(top, len(self.blocks)), 0
        while first and lines < _WINDOW:
            first -= 1
            lines += len(self.blocks[first].lines(width)) + 1
        return first

    def _block_at(self, y: int) -> tuple[int, int]:
        """The block's index, and the line within it."""
        index = bisect_right(self._starts, y) - 1
        return (self._first + index, y - self._starts[index]) if index >= 0 else (self._first, 0)

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        if self._follows and not self._moving:
            self._following = new_value >= self.max_scroll_y
            if self._first and new_value <= self.size.height:
                self._touch()

    def on_resize(self) -> None:
        self._strips.clear()
        self._lay_out()

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._strips.clear()

    def on_click(self, event: events.Click) -> None:
        at = event.get_content_offset(self)
        if at and not self.text_selection and (y := at.y + round(self.scroll_y)) < len(self._lines):
            for block in self.blocks[self._block_at(y)[0] :][:1]:
                block.expand(not block.expanded)

    def get_selection(self, selection: Selection) -> tuple[str, str]:
        text = selection.extract("\n".join(line.plain for line in self._lines))
        return "\n".join(line.rstrip() for line in text.split("\n")), "\n"

    def render_line(self, y: int) -> Strip:
        y += self.scroll_offset.y
        line = self._lines[y] if y < len(self._lines) else BLANK
        if (selection := self.text_selection) and (span := selection.get_span(y)):
            style = Style.from_styles(self.screen.get_component_styles("screen--selection"))
            line = line.stylize(style, span[0], len(line) if span[1] == -1 else span[1])
        if id(line) not in self._strips:
            if len(self._strips) > _MOST_STRIPS:
                self._strips.clear()
            width = self.scrollable_content_region.width
            strips = Visual.to_strips(
                self, line or Content(" "), width, 1, self.visual_style, apply_selection=False, pad=True
            )
            self._strips[id(line)] = line, strips[0]  # keeping the line keeps its id its own
        return self._strips[id(line)][1].apply_offsets(0, y)
