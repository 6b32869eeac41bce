"""What a block is, and the simple ones."""

from collections.abc import Callable
from typing import Literal

from textual.content import Content

from opendot.tui.text import ACCENT, BAD, BLANK, FAINT, GOOD, MUTED, WARN, cut, keys, plain, styled, wrapped

Tone = Literal["info", "good", "warning", "error"]
_TONES = {"info": ("·", MUTED), "good": ("✓", GOOD), "warning": ("!", WARN), "error": ("✗", BAD)}
_SAID_LINES, _MOST_SAID_LINES, _LONGEST_SAID = 12, 1500, 100_000
_LOGO = ("╭─────╮", "│  ●  │", "╰─◂───╯")


class Block:
    """It is laid out only when it comes near the screen, and again only after `changed`."""

    compact = False
    """Neighbours that are both compact get no blank line between them."""

    def __init__(self) -> None:
        self.expanded = False
        self.on_change: Callable[[], object] = lambda: None
        self._drawn: tuple[int, list[Content]] | None = None

    def lines(self, width: int) -> list[Content]:
        if self._drawn is None or self._drawn[0] != width:
            self._drawn = width, self.draw(width)
        return self._drawn[1]

    def draw(self, width: int) -> list[Content]:
        raise NotImplementedError

    def changed(self) -> None:
        self._drawn = None
        self.on_change()

    def expand(self, expanded: bool) -> None:
        self.expanded = expanded
        self.changed()


def more(number: int, noun: str = "line") -> Content:
    return styled(f"… {number:,} more {noun}{'' if number == 1 else 's'} (ctrl+o)", FAINT)


class Drawn(Block):
    """Lines from a function of the width."""

    def __init__(self, draw: Callable[[int], list[Content]]) -> None:
        super().__init__()
        self._draw = draw

    def draw(self, width: int) -> list[Content]:
        return self._draw(width)


def paragraph(content: Content) -> Block:
    return Drawn(lambda width: wrapped(content, width))


class Said(Block):
    """A message from the user. A `waiting` one was typed during a turn, and the model has yet to read it."""

    def __init__(self, text: str, *, waiting: bool = False) -> None:
        super().__init__()
        self.text, self.waiting = text, waiting

    def draw(self, width: int) -> list[Content]:
        text = self.text.strip()
        most, longest = (_MOST_SAID_LINES, _LONGEST_SAID) if self.expanded else (_SAID_LINES, 2000)
        shown = "\n".join(line[:longest] for line in text[:_LONGEST_SAID].split("\n", most)[:most])
        body = styled(shown, MUTED if self.waiting else "bold")
        if len(shown) < len(text):
            left = text.count("\n") - shown.count("\n")
            rest = more(left) if left else styled("… (ctrl+o)", FAINT)
            body += Content("\n") + (styled("… /export has it all", FAINT) if self.expanded else rest)
        if self.waiting:
            body += styled("  (queued)", FAINT)
        drawn = wrapped(body, width, styled("❯ ", f"bold {ACCENT}"))
        return [cut(line, width, pad=True).stylize_before("on $panel 70%") for line in drawn]


class Note(Block):
    """Something that opendot itself has to say. `detail` shows only when it is expanded."""

    compact = True

    def __init__(self, text: str, tone: Tone = "info", hint: str = "", detail: str = "") -> None:
        super().__init__()
        self.text, self.tone, self.hint, self.detail = text.strip(), tone, hint, detail
        self.aside = ""

    def draw(self, width: int) -> list[Content]:
        mark, style = _TONES[self.tone]
        text = styled(self.text, "" if self.tone == "good" else style) + styled(
            f"  {self.aside}".rstrip(), FAINT
        )
        lines = wrapped(text, width, styled(f"{mark} ", style))
        for extra in filter(None, (self.hint, self.detail if self.expanded else "")):
            lines += wrapped(styled(extra, MUTED), width, Content("  "))
        return lines


class Welcome(Block):
    def __init__(self, version: str, folder: str) -> None:
        super().__init__()
        self._version, self._folder = version, folder

    def draw(self, width: int) -> list[Content]:
        beside = (
            Content.assemble(("opendot", "bold"), (f" {self._version}", FAINT)),
            styled("An agent whose work you can take back.", MUTED),
            styled(plain(self._folder), MUTED),
        )
        logo = [
            cut(styled(f"{row}  ", ACCENT) + text, width) for row, text in zip(_LOGO, beside, strict=True)
        ]
        tips = (
            keys(("/", "commands"), ("@", "attach a file"), ("!", "run a command"), ("shift+tab", "plan")),
            keys(("ctrl+z", "undo"), ("ctrl+y", "redo"), ("ctrl+t", "timeline"), ("esc", "interrupt")),
        )
        return [BLANK, *logo, BLANK, *(line for tip in tips for line in wrapped(tip, width))]
