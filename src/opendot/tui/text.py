"""Text on its way to the screen. Whatever comes from a user, a file or a model passes `plain` first.

Widgets are only ever given `Content`, since Textual would read a string as markup.
"""

import re
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from string import punctuation
from typing import TYPE_CHECKING
from urllib.parse import quote

from textual.content import Content
from textual.style import Style

if TYPE_CHECKING:
    from opendot.agent.events import ModelCall

MUTED, FAINT = "$foreground 65%", "$foreground 45%"
ACCENT, GOOD, WARN, BAD = "$text-primary", "$text-success", "$text-warning", "$text-error"
BLANK = Content("")

_SPELLED = {
    **{code: 0x2400 + code for code in range(0x20) if chr(code) not in "\t\n"},
    0x7F: 0x2421,
    **{
        code: ord("�")
        for codes in (range(0x80, 0xA0), range(0x2028, 0x202F), range(0x2066, 0x206A), range(0xD800, 0xE000))
        for code in codes
    },
}
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-B])")


def plain(text: str) -> str:
    """With control characters shown as signs, so that none acts on the terminal or hides anything."""
    return text.replace("\r\n", "\n").translate(_SPELLED).expandtabs(4)


def has_controls(text: str) -> bool:
    return text.translate(_SPELLED) != text


def one_line(text: str) -> str:
    return re.sub(r"\s*\n\s*", " ↵ ", plain(text[:1000]).strip())


def printed(output: str) -> list[str]:
    """A command's lines as a terminal would leave them: no colour codes, and a progress bar's last state."""
    lines = _ESCAPE.sub("", output).rstrip().split("\n") if output.strip() else []
    return [plain(line.rstrip("\r").rpartition("\r")[2]) for line in lines]


def styled(text: str, style: str = "") -> Content:
    return Content.styled(plain(text), style)


def stacked(lines: Iterable[Content]) -> Content:
    return Content("\n").join(lines)


def wrapped(
    content: Content, width: int, lead: Content = BLANK, rest: Content | None = None
) -> list[Content]:
    """`lead` goes before the first line, and `rest`, or as many spaces, before the others."""
    room = max(width - lead.cell_length, 4)
    lines: list[Content] = []
    for line in content.split(allow_blank=True):
        lines += [line] if line.cell_length <= room else line.wrap(room)
    return led(lines, lead, rest)


def led(lines: Sequence[Content], lead: Content, rest: Content | None = None) -> list[Content]:
    rest = Content(" " * lead.cell_length) if rest is None else rest
    return [(rest if index else lead) + line for index, line in enumerate(lines)]


def cut(content: Content, width: int, *, pad: bool = False) -> Content:
    return content.truncate(max(width, 1), ellipsis=True, pad=pad)


def spread(left: Content, right: Content, width: int) -> Content:
    """One line, with `right` at its end. It is `left` that gives way."""
    return cut(left, width - right.cell_length - 1, pad=True) + " " + right if right else cut(left, width)


def keys(*pairs: tuple[str, str]) -> Content:
    """A line of hints, from keys and what they do."""
    return Content("  ").join(Content.assemble((key, "bold"), (f" {does}", MUTED)) for key, does in pairs)


def box(ticked: bool) -> Content:
    return styled(" [✓] ", GOOD) if ticked else styled(" [ ] ", MUTED)


def meter(fraction: float, width: int, style: str = ACCENT) -> Content:
    full = round(min(max(fraction, 0), 1) * width)
    return Content.assemble(("━" * full, style), ("━" * (width - full), "$foreground 15%"))


def short(number: int) -> str:
    for size, unit in ((10**6, "M"), (10**3, "k")):
        if number >= size:
            return f"{number / size:.{1 if number < 100 * size else 0}f}".removesuffix(".0") + unit
    return str(number)


def cost(calls: Sequence["ModelCall"]) -> str:
    """Empty if no call has a known price, and a lower bound if only some have."""
    if not any(call.priced for call in calls):
        return ""
    total = sum(call.usage.cost_usd for call in calls)
    return f"${total:.{4 if 0 < total < 0.1 else 2}f}" + ("" if all(call.priced for call in calls) else "+")


def duration(seconds: float) -> str:
    return f"{seconds:.1f}s" if seconds < 60 else f"{int(seconds // 60)}m {int(seconds % 60):02d}s"


def when(moment: float) -> str:
    local = time.localtime(moment)
    return time.strftime("%H:%M" if local[:3] == time.localtime()[:3] else "%b %d %H:%M", local)


def from_home(path: Path) -> str:
    return (
        f"~/{path.relative_to(Path.home())}".removesuffix("/.")
        if path.is_relative_to(Path.home())
        else str(path)
    )


def for_chat(message: str) -> str:
    """A message from below, naming the chat's commands in place of the program's."""
    return re.sub(r"`opendot ((?:undo|redo|diff|log|sessions)\b[^`]*)`", r"/\1", message)


def link(url: str) -> Content:
    """An address in full. Terminals that know links can open it even where it is wrapped."""
    return styled(url, f"underline {ACCENT}").stylize(Style(link=quote(url, safe=punctuation)))
