"""How paths and long lines appear in the tools' results."""

import json


def shown_path(path: str) -> str:
    """The path on one line. One with control characters or invalid bytes is quoted as JSON."""
    return path if path.isprintable() else json.dumps(path)


def clipped(line: str, width: int, around: int = 0) -> str:
    """`width` characters near the position `around`. Mask first: half a key is no longer recognised."""
    start = max(min(around - width // 3, len(line) - width), 0)
    end = start + width
    return ("…" if start else "") + line[start:end] + ("…" if end < len(line) else "")
