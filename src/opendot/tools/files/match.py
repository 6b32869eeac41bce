"""Finds an edit's old text in a file, and fits the new text to the file's line endings and tabs."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher, get_close_matches
from functools import cache, partial

from opendot.errors import OpendotError
from opendot.tools.files.text import NEWLINE, newline_near
from opendot.tools.wording import clipped

_ANY_NEWLINE = r"(?:\r\n|(?<!\r)\n|\r(?!\n))"
_GAP = re.compile(r"([ \t]+)")
_TAB_WIDTHS = (4, 2, 8, 3)
_SHOWN_MATCHES = 5
_SHOWN_LINES = 30
_SHOWN_WIDTH = 300
_FUZZY_LINES = 20_000


@dataclass(frozen=True)
class Splice:
    """`text` takes the place of the characters from `start` to `end`."""

    start: int
    end: int
    text: str


@dataclass(frozen=True)
class _Indents:
    """How the indentation that the model sent is spelled in the file."""

    real: dict[str, str]
    tab_width: int

    @classmethod
    def between(cls, sent: list[str], real: list[str]) -> "_Indents | None":
        """None if the depth differs, since in many languages that is the meaning."""
        pairs = [(_indent(a), _indent(b)) for a, b in zip(sent, real, strict=True) if a.strip()]
        for width in _TAB_WIDTHS:
            if all(a.expandtabs(width) == b.expandtabs(width) for a, b in pairs):
                return cls(dict(pairs), width)
        return None

    def apply(self, line: str) -> str:
        sent = _indent(line)
        example = next((real for each, real in self.real.items() if each != real), None)
        if example is None:
            return line
        indent = sent.expandtabs(self.tab_width)
        if "\t" in example:
            indent = indent.replace(" " * self.tab_width, "\t")
        return self.real.get(sent, indent) + line[len(sent) :]


def plan(text: str, old: str, new: str, every: bool, mask: Callable[[str], str] = str) -> list[Splice]:
    """The splices, in order, that turn `old` into `new`. Raises unless it is clear what is meant.

    Line endings never matter. Differences in spaces and tabs are forgiven only if nothing matches exactly.
    An error quotes the file through `mask`.
    """
    old, new = NEWLINE.sub("\n", old), NEWLINE.sub("\n", new)
    if old == new:
        raise OpendotError("old and new are the same, line endings aside. Nothing was changed.")
    if not old:
        if text:
            raise OpendotError("old is empty. Nothing was changed.", "To add to the end, write with append.")
        return [Splice(0, 0, new)]

    attempts = [(old, new, "")]
    if old.endswith("\n") and old.strip():  # the file may lack its final newline
        attempts.append((old[:-1], new.removesuffix("\n"), r"\Z"))
    for line_pattern in (re.escape, _loose_line) if old.strip() else (re.escape,):
        for before, after, anchor in attempts:
            pattern = re.compile(_ANY_NEWLINE.join(map(line_pattern, before.split("\n"))) + anchor)
            matches = list(pattern.finditer(text)) if every else _first_matches(pattern, text)
            if len(matches) > 1 and not every:
                raise _ambiguous(text, matches, mask)
            splices = list(_splices(text, matches, before, after))
            if splices and len(splices) == len(matches):
                return splices
    raise OpendotError(f"old was not found. Nothing was changed.{_nearest(mask(text), old)}")


def applied(text: str, splices: list[Splice]) -> str:
    pieces: list[str] = []
    done = 0
    for splice in splices:
        pieces += (text[done : splice.start], splice.text)
        done = splice.end
    return "".join(pieces) + text[done:]


def _loose_line(line: str) -> str:
    """Any run of spaces and tabs stands for any other, and trailing ones are optional."""
    words = r"[ \t]++".join(map(re.escape, _GAP.split(line.strip(" \t"))[::2]))
    if not words:
        return r"(?<![ \t])[ \t]*+" if line else r"(?<![ \t])(?:[ \t]++(?=[\r\n]))?"
    indent = r"(?<![^\r\n])[ \t]++" if _indent(line) else ""
    trailing = r"(?:[ \t]++|(?![^\r\n]))" if line[-1] in " \t" else r"(?:[ \t]++(?![^\r\n]))?"
    return f"{indent}{words}{trailing}"


def _first_matches(pattern: re.Pattern[str], text: str) -> list[re.Match[str]]:
    """Overlapping ones too: two equal lines are found twice in three."""
    matches: list[re.Match[str]] = []
    position = 0
    while len(matches) <= _SHOWN_MATCHES and (match := pattern.search(text, position)):
        matches.append(match)
        position = match.start() + 1
    return matches


def _splices(text: str, matches: list[re.Match[str]], old: str, new: str) -> Iterator[Splice]:
    """For the matches that fit. Most are alike, and in a minified file all of them share one line."""
    fit = cache(partial(_fit, old, new))
    line_end, ending = -1, ""
    for match in matches:
        if (end := match.end()) > line_end:
            ending, line_end = newline_near(text, end), text.find("\n", end)
            line_end = len(text) if line_end < 0 else line_end
        if (fitted := fit(match[0], ending)) is not None:
            yield Splice(match.start(), end, fitted)


def _fit(old: str, new: str, found: str, ending: str) -> str | None:
    """Unchanged lines keep their own bytes, and the others follow the nearest line that was there."""
    olds, news, reals = old.split("\n"), new.split("\n"), NEWLINE.split(found)
    indents = _Indents.between(olds, reals)
    if indents is None:
        return None

    endings = NEWLINE.findall(found)
    endings.append(endings[-1] if endings and not reals[-1] else ending)
    pieces: list[str] = []
    for kind, old_start, old_end, new_start, new_end in SequenceMatcher(None, olds, news).get_opcodes():
        for step, line in enumerate(news[new_start:new_end]):
            twin = max(min(old_start + step, old_end - 1), 0)
            sent, real = olds[twin], reals[twin]
            pieces += (
                real if kind == "equal" else indents.apply(_with_gaps(line, sent, real)),
                endings[twin],
            )
    return "".join(pieces[:-1])


def _with_gaps(line: str, sent: str, real: str) -> str:
    """Give `line` the file's spacing between words, wherever it repeats the spacing of the old text."""
    parts, sents, reals = (_GAP.split(each.strip(" \t")) for each in (line, sent, real))
    for index in range(1, min(len(parts), len(sents)), 2):
        same_place = len(parts) == len(sents) or parts[:index] == sents[:index]
        if same_place and parts[index] == sents[index]:
            parts[index] = reals[index]
    return line.replace(line.strip(" \t"), "".join(parts), 1)


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def line_number(text: str, position: int) -> int:
    return 1 + (text.count("\n", 0, position) if "\n" in text else text.count("\r", 0, position))


def _lines(text: str) -> list[str]:
    """As `read` and `line_number` count them."""
    return text.replace("\r\n", "\n").split("\n" if "\n" in text else "\r")


def _ambiguous(text: str, matches: list[re.Match[str]], mask: Callable[[str], str]) -> OpendotError:
    lines = _lines(mask(text))
    places = sorted({line_number(text, match.start()) - 1 for match in matches[:_SHOWN_MATCHES]})
    shown = "\n--\n".join(_excerpt(lines, place - 1, 3) for place in places)
    times = f"more than {_SHOWN_MATCHES}" if len(matches) > _SHOWN_MATCHES else len(matches)
    return OpendotError(
        f"old matches {times} times. Nothing was changed. Add neighbouring lines to it, or set all.\n{shown}"
    )


def _nearest(text: str, old: str) -> str:
    """The file's lines that are most like `old`."""
    lines = _lines(text)
    wanted = {line.strip(): index for index, line in enumerate(old.split("\n")) if line.strip()}
    stripped = [line.strip()[:_SHOWN_WIDTH] for line in lines]
    starts: Counter[int] = Counter()
    for index, line in enumerate(stripped):
        if line in wanted:
            starts[index - wanted[line]] += len(line)
    if wanted and not starts:
        longest = max(wanted, key=len)
        for line in get_close_matches(longest[:_SHOWN_WIDTH], stripped[:_FUZZY_LINES], 1, 0.5):
            starts[stripped.index(line) - wanted[longest]] = 1
    if not starts:
        return " Read the file to see what it holds now."
    start = starts.most_common(1)[0][0]
    return " The closest lines are:\n" + _excerpt(lines, start - 1, min(old.count("\n") + 3, _SHOWN_LINES))


def _excerpt(lines: list[str], start: int, length: int) -> str:
    indexes = range(max(start, 0), min(start + length, len(lines)))
    return "\n".join(f"{index + 1}\t{clipped(lines[index], _SHOWN_WIDTH)}" for index in indexes)
