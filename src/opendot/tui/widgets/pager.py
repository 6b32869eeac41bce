"""A scrolling column of blocks, drawn line by line."""

import asyncio
import time
from bisect import bisect_right
from collections.abc import Iterable

from rich.segment import Segment
from textual import events
from textual.content import Content, Span
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.selection import Selection
from textual.strip import Strip
from textual.style import Style
from textual.visual import Visual

from opendot.tui.blocks.block import Block
from opendot.tui.text import BLANK

_FRAME = 1 / 20
_WINDOW = 150
_SLACK = 30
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
        self._strips: dict[tuple[str, tuple[Span, ...]], Strip] = {}
        self._moving = False
        self._stale = asyncio.Event()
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
        self._stale.set()

    def on_mount(self) -> None:
        self.run_worker(self._keep_up())

    async def _keep_up(self) -> None:
        while await self._stale.wait():
            self._stale.clear()
            started = time.thread_time()
            self._lay_out()
            await asyncio.sleep(_FRAME)
            # A costly frame earns a longer pause, so that keys always get most of the time.
            await asyncio.sleep(min(2 * (time.thread_time() - started), 0.3) - _FRAME)

    def _lay_out(self) -> None:
        width = self.scrollable_content_region.width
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
        # Assigning it would lay out the whole screen again, though nothing but the scrollbar depends on it.
        self.set_reactive(ScrollView.virtual_size, Size(width, len(self._lines)))
        self.vertical_scrollbar.window_virtual_size = len(self._lines)
        self.set_class(self._following or not self.max_scroll_y, "at-rest")
        kept = self._starts[top - first] + offset if 0 <= top - first < len(self._starts) else 0
        y = self.max_scroll_y if self._following else kept
        self.scroll_to(y=y, animate=False, immediate=True, force=True)
        self._moving = False
        self.refresh()

    def _window(self, top: int, width: int) -> int:
        """The first block to lay out: far enough above what is on the screen."""
        if not self._following and self.scroll_y > self.size.height:
            return self._first
        first, lines = len(self.blocks) if self._following else min(top, len(self.blocks)), 0
        while first and lines < _WINDOW:
            first -= 1
            lines += len(self.blocks[first].lines(width)) + 1
        # Moving the start numbers every line afresh, which ends a selection.
        steady = self._starts and 0 <= first - self._first < _SLACK
        return self._first if steady else first

    def _block_at(self, y: int) -> tuple[int, int]:
        """The block's index, and the line within it."""
        index = bisect_right(self._starts, y) - 1
        return (self._first + index, y - self._starts[index]) if index >= 0 else (self._first, 0)

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        if self._follows and not self._moving:
            self._following = new_value >= self.max_scroll_y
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
        """Textual calls it only to find what is under the mouse."""
        y += self.scroll_offset.y
        return Strip([Segment(self._lines[y].plain if y < len(self._lines) else "")]).apply_offsets(0, y)

    def render_lines(self, crop: Region) -> list[Strip]:
        """Past Textual's border and padding, which it has none of, and which cost more than the lines do."""
        top, width, selection = self.scroll_offset.y, self.region.width, self.text_selection
        filters, ground = self.get_line_filters(), self.background_colors[1]
        strips = []
        for y in range(top + crop.y, top + crop.bottom):
            line = self._lines[y] if y < len(self._lines) else BLANK
            if selection and (span := selection.get_span(y)):
                style = Style.from_styles(self.screen.get_component_styles("screen--selection"))
                line = line.stylize(style, span[0], len(line) if span[1] == -1 else span[1])
            strip = self._strip(line, width)
            for each in filters:
                strip = strip.apply_filter(each, ground)
            strips.append(strip.crop(crop.x, crop.right))
        return strips

    def _strip(self, line: Content, width: int) -> Strip:
        look = line.plain, tuple(line.spans)
        if look not in self._strips:
            if len(self._strips) > _MOST_STRIPS:
                self._strips.clear()
            shown, style = line or Content(" "), self.visual_style
            self._strips[look] = Visual.to_strips(
                self, shown, width, 1, style, apply_selection=False, pad=True
            )[0]
        return self._strips[look]
