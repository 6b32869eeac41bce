"""Changes as coloured, numbered lines."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from textual.content import Content

from opendot.tui.blocks.block import more
from opendot.tui.text import BAD, BLANK, FAINT, GOOD, MUTED, WARN, cut, led, one_line, plain, styled

if TYPE_CHECKING:
    from opendot.history.diff import FileDiff

_SIGNS = {"added": ("+", GOOD), "modified": ("~", WARN), "deleted": ("-", BAD)}
_LINES = {"+": (GOOD, "on $success 14%"), "-": (BAD, "on $error 14%"), " ": (MUTED, "")}
_HUNK = re.compile(r"@@ -(\d+),\d+ \+(\d+),")
_MOST_LINES = 1500
_FEW_FILES, MOST_FILES = 3, 300
_LONGEST_LINE = 600


def signed(path: str, change: str) -> Content:
    sign, style = _SIGNS[change]
    return Content.assemble((f"{sign} ", f"bold {style}"), one_line(path))


def full(diffs: Sequence["FileDiff"], width: int) -> list[Content]:
    """Every file with its lines. They share a limit, so that one large file neither hides the rest nor is slow."""
    lines: list[Content] = []
    shown = diffs[:MOST_FILES]
    if len(shown) > _FEW_FILES:
        lines += [_heading(diff, width) for diff in shown]
        lines += [styled(f"… and {len(diffs) - len(shown):,} more paths", FAINT)] * (len(diffs) > len(shown))
    share = max(_MOST_LINES // max(len(shown), 1), 8)
    for diff in shown:
        body = list(islice(_body(diff, width), share + 1))
        if len(body) > share:
            body[-1] = cut(styled("     … `opendot show` and `opendot diff` print it all", FAINT), width)
        if body or len(shown) <= _FEW_FILES:
            lines += [*[BLANK] * bool(lines), _heading(diff, width), *body]
    return lines


def brief(diffs: Sequence["FileDiff"], width: int, files: int = 4, room: int = 12) -> list[Content]:
    """The first few files, sharing `room` for their lines. A deleted file is only named."""
    shown, lines = diffs[:files], []
    share = room // max(len(shown), 1)
    for diff in shown:
        lines.append(_heading(diff, width))
        body = (
            []
            if diff.change == "deleted"
            else list(islice(_body(diff, width, context=len(shown) == 1), share + 1))
        )
        lines += body if len(body) <= share else [*body[:share], styled("     … (ctrl+o)", FAINT)]
    return [*lines, more(len(diffs) - files, "path")] if len(diffs) > files else lines


def _heading(diff: "FileDiff", width: int) -> Content:
    line = signed(diff.path, diff.change).stylize("bold")
    line += styled(f"  +{diff.added:,}", GOOD) if diff.added else BLANK
    line += styled(f"  -{diff.removed:,}", BAD) if diff.removed else BLANK
    if diff.text.startswith("#"):
        about = one_line(diff.text.rpartition(": ")[2])
        line += styled(f"  {about.removeprefix('absent -> ').removesuffix(' -> absent')}", MUTED)
    elif modes := re.search(r"\nold mode 10(\d+)\nnew mode 10(\d+)", diff.text[:10_000]):
        line += styled(f"  mode {modes[1]} → {modes[2]}", MUTED)
    return cut(line, width)


def _body(diff: "FileDiff", width: int, context: bool = True) -> Iterator[Content]:
    old = new = 0
    in_hunk = started = False
    for found in re.finditer(r"[^\n]+", diff.text):
        line = found[0]
        if hunk := _HUNK.match(line):
            if started and context:
                yield styled("   ⋮", FAINT)
            old, new, in_hunk, started = int(hunk[1]), int(hunk[2]), True, True
        elif line.startswith("diff "):
            in_hunk = False
        elif in_hunk and (sign := line[0]) in _LINES:
            if context or sign != " ":
                yield from _line(old if sign == "-" else new, sign, line[1:].removesuffix("\r"), width)
            old, new = old + (sign != "+"), new + (sign != "-")


def _line(number: int, sign: str, text: str, width: int) -> Iterator[Content]:
    colour, ground = _LINES[sign]
    lead = Content.assemble((f"{number:>4} ", colour if ground else FAINT), (f"{sign} ", colour))
    text = text if len(text) <= _LONGEST_LINE else text[:_LONGEST_LINE] + "…"
    rows = Content.styled(plain(text), "" if ground else colour).fold(max(width - len(lead), 4))
    for row in led(rows or [BLANK], lead):
        yield cut(row, width, pad=True).stylize_before(ground) if ground else row
