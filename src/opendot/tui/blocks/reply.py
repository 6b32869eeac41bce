"""What the model writes, laid out as it arrives."""

from textual.content import Content

from opendot.tui.blocks import markdown
from opendot.tui.blocks.block import Block
from opendot.tui.text import BLANK, FAINT, MUTED, cut, led, one_line, plain, styled

_LIVE_THOUGHT = 4


class Reply(Block):
    """Only the last two Markdown blocks can still change, so a new chunk costs the same however long it is."""

    def __init__(self) -> None:
        super().__init__()
        self.text = ""
        self._settled: list[Content] = []
        self._settled_lines = 0
        self._width = 0

    def append(self, text: str) -> None:
        self.text += text
        self.changed()

    def draw(self, width: int) -> list[Content]:
        if width != self._width:
            self._settled, self._settled_lines, self._width = [], 0, width
        rest = self.text.split("\n", self._settled_lines)[-1]
        parts = markdown.parts(plain(rest), width - 2)
        lines = list(self._settled)
        for index, part in enumerate(parts):
            if index == len(parts) - 2 and index:
                self._settled = list(lines)
                self._settled_lines += part.line
            lines += [BLANK, *led(part.lines, Content("  "))] if lines else led(part.lines, Content("● "))
        return lines


class Thought(Block):
    """Reasoning: its last lines while it arrives, and one line afterwards unless it is expanded."""

    compact = True

    def __init__(self) -> None:
        super().__init__()
        self.text = ""
        self._finished = False

    def append(self, text: str) -> None:
        self.text += text
        self.changed()

    def finish(self) -> None:
        self._finished = True
        self.changed()

    def draw(self, width: int) -> list[Content]:
        text, lead, style = self.text.strip(), styled("∴ ", FAINT), f"italic {MUTED}"
        if not text:
            return []
        if self._finished and not self.expanded:
            return [cut(lead + styled(one_line(text.partition("\n")[0].strip("*# ")), style), width)]
        shown = text.split("\n") if self.expanded else text.rsplit("\n", _LIVE_THOUGHT)[-_LIVE_THOUGHT:]
        if not self.expanded:
            # Cut in whole steps, or the words would move with every chunk.
            shown = [line[max(len(line) // 1000 - 1, 0) * 1000 :] for line in shown]
        lines = [row for line in shown for row in markdown.wrapped_plain(line, style, width - 2)]
        return led(lines if self.expanded else lines[-_LIVE_THOUGHT:], lead)
