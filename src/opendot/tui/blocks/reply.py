"""What the model writes, laid out as it arrives."""

from typing import NamedTuple

from textual.content import Content

from opendot.tui.blocks import markdown
from opendot.tui.blocks.block import Block
from opendot.tui.text import BLANK, FAINT, MUTED, cut, led, one_line, styled

_LIVE_THOUGHT = 4
_THINKING, _INDENT = f"italic {MUTED}", Content("  ")


class _Mark(NamedTuple):
    """Nothing before `part` is expected to change. That takes `above` lines on the screen."""

    part: markdown.Part
    above: int


_TOP = _Mark(markdown.Part(0, []), 0)


class Reply(Block):
    """Only its end is laid out again, so a new chunk costs the same however much came before it."""

    def __init__(self) -> None:
        super().__init__()
        self._document = markdown.Document()
        self._lines: list[Content] = []
        self._width = 0
        self._block = self._part = _TOP

    @property
    def text(self) -> str:
        return "\n".join(self._document.source)

    def append(self, text: str) -> None:
        source = self._document.source
        source[-1:] = (source[-1] + text).split("\n")
        self.changed()

    def finish(self) -> None:
        self._document.finished = True
        self.changed()

    def draw(self, width: int) -> list[Content]:
        if width != self._width:
            self._block, self._part, self._width = _TOP, _TOP, width
        parts, known = self._document.parts(width - 2, self._part.part), self._part.part
        if known.inside and [(part.line, part.inside) for part in parts[:1]] != [(known.line, known.inside)]:
            # The whole block has changed, as when a column grows or a paragraph turns out to be a heading.
            self._part = self._block
            parts = self._document.parts(width - 2, self._block.part)
        lines = self._lines
        del lines[self._part.above :]
        for part in parts:
            # What a line is can depend on the next one, and the last is still arriving.
            if part.line < len(self._document.source) - 2:
                self._part = _Mark(part, len(lines))
                self._block = self._block if part.inside else self._part
            if lines and not part.inside:
                lines.append(BLANK)
            lines += led(part.lines, _INDENT if lines else Content("● "))
        return lines


class Thought(Block):
    """Reasoning: its last lines while it arrives, and one line afterwards unless it is expanded."""

    compact = True

    def __init__(self) -> None:
        super().__init__()
        self.text = ""
        self._finished = False
        self._settled: list[Content] = []
        self._settled_length = self._width = 0

    def append(self, text: str) -> None:
        self.text += text
        self.changed()

    def finish(self) -> None:
        self._finished = True
        self.changed()

    def draw(self, width: int) -> list[Content]:
        text, lead = self.text.strip(), styled("∴ ", FAINT)
        if not text:
            return []
        if self._finished and not self.expanded:
            return [cut(lead + styled(one_line(text.partition("\n")[0].strip("*# ")), _THINKING), width)]
        if not self.expanded:
            # Cut in whole steps, or the words would move with every chunk.
            last = text.rsplit("\n", _LIVE_THOUGHT)[-_LIVE_THOUGHT:]
            shown = [line[max(len(line) // 1000 - 1, 0) * 1000 :] for line in last]
            return led(_thought(shown, width)[-_LIVE_THOUGHT:], lead)
        if width != self._width:
            self._settled, self._settled_length, self._width = [], 0, width
        *ended, arriving = text[self._settled_length :].split("\n")
        self._settled += led(_thought(ended, width), _INDENT if self._settled else lead)
        self._settled_length = len(text) - len(arriving)
        return self._settled + led(_thought([arriving], width), _INDENT if self._settled else lead)


def _thought(lines: list[str], width: int) -> list[Content]:
    return [row for line in lines for row in markdown.wrapped_plain(line, _THINKING, width - 2)]
