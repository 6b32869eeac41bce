"""OPENDOT.md: prose for the model, and fenced `opendot` blocks of rules.

Blocks are found more liberally than CommonMark would find them, and a `deny:` line anywhere else is an
error, because a rule that is quietly taken for prose protects nothing.
"""

import re
from typing import NamedTuple

from opendot.errors import OpendotError
from opendot.settings.files import decode
from opendot.settings.options import has_curled_dash
from opendot.settings.problems import Problems, suggest

KINDS = ("skip", "snapshot", "allow", "deny")

# These stay strings so that nothing is compiled in a workspace without the file.
_MARGIN = r"(?:[\s>]|[-*+](?=\s)|\d{1,9}[.)])*+"  # indentation, quotation and list marks
_FENCE = _MARGIN + r"(`{3,}+|~{3,}+)(.*)"
_OURS = r"(?i)[\s{.]*+opendot(?![\w.-])"
_STRAY = rf"(?i){_MARGIN}[\s#*_`~|]*+(?:opendot\s++)?({'|'.join(KINDS)})[*_`]*+\s*+[:=](?!`)"
_QUOTED = r""""[^"]*+"|'[^']*+'|`[^`]*+`|“[^“”]*+”|‘[^‘’]*+’"""
_ITEM = rf"\s*+(?:({_QUOTED})\s*+(?=,|#|$)|((?:[^,\s]|\s++(?!#))*+))\s*+(,|#.*|$)"

# What word processors and input methods put in place of plain characters.
_PLAIN = str.maketrans({"\u00a0": " ", "\u200b": None, "\ufeff": None, "：": ":", "，": ","})


class Rulebook(NamedTuple):
    prose: str
    rules: dict[str, tuple[str, ...]]
    """The patterns of each of `KINDS`."""


def parse(text: str, name: str, problems: Problems) -> Rulebook:
    """Splits the text of the file called `name`. Each line that is not understood goes to `problems`."""
    prose: list[str] = []
    rules: dict[str, list[str]] = {kind: [] for kind in KINDS}
    opener, ours = "", False
    for number, original in enumerate(text.split("\n"), 1):
        line, where = original.translate(_PLAIN), f"{name}, line {number}"
        fence = re.match(_FENCE, line)
        marks, info = fence.groups() if fence else ("", "")
        if opener and marks.startswith(opener) and not info.strip():
            if not ours:
                prose.append(original)
            opener, ours = "", False
        elif ours:
            _read_line(line, where, rules, problems)
        elif not opener and re.match(_OURS, info):
            opener, ours = marks, True
            if re.search(rf"(?i)\b({'|'.join(KINDS)})\s*:", info):
                problems.fail(f"{where}: a rule shares a line with its fence.", "Give it a line of its own.")
        else:
            if not opener and marks and marks[0] not in info:
                opener = marks
            _check_prose(line, where, problems)
            prose.append(original)
    return Rulebook("\n".join(prose).strip(), {kind: tuple(found) for kind, found in rules.items()})


def read(content: bytes) -> dict[str, tuple[str, ...]] | None:
    """The rules in a file's content, or None if it has a mistake."""
    try:
        return parse(decode(content, ""), "", Problems()).rules
    except OpendotError:
        return None


def first_block(text: str) -> int | None:
    """The number of the first line that opens an `opendot` block."""
    for number, line in enumerate(text.split("\n"), 1):
        if (fence := re.match(_FENCE, line)) and re.match(_OURS, fence[2]):
            return number
    return None


def _check_prose(line: str, where: str, problems: Problems) -> None:
    if not (stray := re.match(_STRAY, line)):
        return
    message = f"{where}: `{_brief(line)}` is outside an `opendot` block, so it has no effect."
    hint = "Move it into a block that opens with ```opendot, or reword it if it is not a rule."
    if stray[1].lower() == "deny" or "deny:" in line.lower():
        problems.fail(message, hint)
    elif stray[1].islower():
        problems.notices.append(f"{message} {hint}")


def _read_line(line: str, where: str, rules: dict[str, list[str]], problems: Problems) -> None:
    line = re.sub(f"^{_MARGIN}", "", line).rstrip()
    if not line or line.startswith("#"):
        return
    word, colon, rest = line.partition(":")
    kind = word.strip().lower()
    try:
        if not colon:
            raise ValueError("Write `skip:`, `snapshot:`, `allow:` or `deny:`, then patterns between commas.")
        if kind not in KINDS:
            raise ValueError(suggest(kind[:40], KINDS))
        rules[kind] += _patterns(kind, rest.strip())
    except ValueError as hint:
        problems.fail(f"{where}: `{_brief(line)}` is not understood.", str(hint))


def _patterns(kind: str, text: str) -> list[str]:
    """Raises ValueError, with a hint, for a spelling that would be split into patterns that match nothing."""
    if kind in ("allow", "deny") and text.startswith("[") and re.search(r"\]\s*+(#|$)", text):
        raise ValueError("Leave out the brackets: patterns are separated by commas alone.")
    patterns = []
    for item in re.finditer(_ITEM, text):
        quoted, bare, end = item.groups()
        if quoted:
            patterns.append(quoted[1:-1].strip())
        elif bare.startswith("#"):
            break
        else:
            _check_bare(bare)
            patterns.append(bare.strip())
        if end != ",":
            break
    if any(map(has_curled_dash, patterns)):
        raise ValueError("An option starts with a long dash. Type - or -- in its place.")
    return [pattern for pattern in patterns if pattern]


def _check_bare(pattern: str) -> None:
    if re.search(rf"(?i)(?:^|\s)({'|'.join(KINDS)})\s*+:(?!\w)|\bdeny:", pattern):
        raise ValueError("Give each rule a line of its own.")
    if ";" in pattern:
        raise ValueError("Separate patterns with commas. Put quotes around one that contains a semicolon.")
    if pattern.count("{") != pattern.count("}"):
        raise ValueError("Braces are not expanded: write each pattern out.")
    if pattern.startswith(tuple("\"'`“‘")) or pattern.count('"') % 2:
        raise ValueError("Put quotes around a whole pattern, and a comma between two.")


def _brief(line: str) -> str:
    line = line.strip()
    return line if len(line) <= 80 else line[:79] + "…"
