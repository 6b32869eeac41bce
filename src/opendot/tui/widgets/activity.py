"""The line over the prompt that says what is going on. It runs no timer while nothing is."""

import time

from textual.content import Content
from textual.widget import Widget

from opendot.tui.text import ACCENT, BLANK, FAINT, MUTED, keys, meter, one_line, spread, styled

_FRAMES = "◐◓◑◒"
_SLOW = 0.5


class Activity(Widget):
    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self.doing = ""
        self._since = 0.0
        self._bars: dict[str, tuple[float, float]] = {}
        self._flash = ""

    def on_mount(self) -> None:
        self._ticker = self.set_interval(1 / 6, self.refresh, pause=True)

    def show(self, doing: str) -> None:
        """Empty for nothing. The clock runs on from one doing to the next."""
        if doing != self.doing:
            self._since = self._since if self.doing else time.monotonic()
            self.doing = doing
            self._update()

    def progress(self, name: str, done: int, total: int) -> None:
        """A bar, which appears only if the work is slow. Equal numbers end it."""
        if done >= total:
            self._bars.pop(name, None)
        else:
            self._bars[name] = self._bars.get(name, (time.monotonic(), 0))[0], done / total
        self._update()

    def flash(self, text: str) -> None:
        def clear() -> None:
            self._flash = "" if self._flash == text else self._flash
            self.refresh()

        self._flash = text
        self.set_timer(2, clear)
        self.refresh()

    def _update(self) -> None:
        (self._ticker.resume if self.doing or self._bars else self._ticker.pause)()
        self.refresh()

    def render(self) -> Content:
        now, left, right = time.monotonic(), BLANK, BLANK
        if self.doing:
            frame = _FRAMES[int(now * 6) % len(_FRAMES)]
            left = Content.assemble(
                (f"{frame} {one_line(self.doing)}…", ACCENT), (f" {now - self._since:.0f}s", FAINT)
            )
            right = keys(("esc", "interrupt"))
        for name, (since, fraction) in self._bars.items():
            if now - since > _SLOW:
                right = Content.assemble(
                    (f"{name} ", MUTED), meter(fraction, 16), (f" {fraction:4.0%}", MUTED)
                )
        return spread(left, styled(self._flash, MUTED) if self._flash else right, self.size.width)
