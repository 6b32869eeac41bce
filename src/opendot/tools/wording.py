"""How numbers and paths appear in the tools' results."""

import json
import string

_KEY_CHARACTERS = string.ascii_letters + string.digits + "_-+/"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shown_path(path: str) -> str:
    """The path on one line. One with control characters or invalid bytes is quoted as JSON."""
    return path if path.isprintable() else json.dumps(path)


def clipped(line: str, width: int, around: int = 0) -> str:
    """At most `width` characters of the line, near the position `around`.

    A cut never falls inside a word that could be a key, since half a key would escape masking.
    """
    if len(line) <= width:
        return line
    start = max(min(around - width // 3, len(line) - width), 0)
    end = start + width
    part = line[start:end]
    if start:
        part = "…" + part.lstrip(_KEY_CHARACTERS)
    if end < len(line):
        part = part.rstrip(_KEY_CHARACTERS) + "…"
    return part
