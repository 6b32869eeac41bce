"""Printing. Text from files, commands and models stays text: it never reaches the terminal as an escape."""

import os
import re
import sys
from typing import TextIO

_STYLES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34, "magenta": 35, "cyan": 36}
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    code -= 0xDC00 if 0xDC80 <= code <= 0xDCFF else 0  # a byte that was not UTF-8
    return f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}"


def safe(text: str) -> str:
    """Control characters spelled out, but for tabs and newlines."""
    return _UNSAFE.sub(_escape, text)


def one_line(text: str, width: int | None = None) -> str:
    line = safe(text).replace("\n", "\\n").replace("\t", "\\t")
    return line if width is None or len(line) <= width else f"{line[: max(width, 2) - 1]}…"


def coloured(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def paint(text: str, style: str, stream: TextIO | None = None) -> str:
    """Made safe, and styled where `stream` (stdout by default) takes colour. `style` is like "bold red"."""
    if not (style and text and coloured(stream or sys.stdout)):
        return safe(text)
    return f"\x1b[{';'.join(str(_STYLES[name]) for name in style.split())}m{safe(text)}\x1b[0m"


def write(line: str = "") -> None:
    """A line that is already safe or painted, on stdout."""
    sys.stdout.write(f"{line}\n")


def out(text: str = "", style: str = "") -> None:
    """A result, on stdout."""
    write(paint(text, style))


def err(text: str = "", style: str = "") -> None:
    """Progress, a notice or an error, on stderr."""
    sys.stdout.flush()
    sys.stderr.write(f"{paint(text, style, sys.stderr)}\n")
    sys.stderr.flush()


def notice(text: str) -> None:
    err(text, "yellow")


def out_json(value: object) -> None:
    import json

    write(json.dumps(value))


def ask(question: str) -> str | None:
    """A line from the person at the terminal, even when stdin is a pipe. None if there is nobody."""
    if not sys.stderr.isatty():
        return None
    try:
        with open("/dev/tty", errors="replace") as terminal:
            import termios

            termios.tcflush(terminal, termios.TCIFLUSH)  # what was typed ahead is no answer
            sys.stdout.flush()
            sys.stderr.write(paint(f"{question} ", "bold", sys.stderr))
            sys.stderr.flush()
            return terminal.readline().strip()
    except OSError:
        return None


def size(number: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if number < 1024:
            return f"{number:.0f} {unit}" if unit == "B" else f"{number:.1f} {unit}"
        number /= 1024
    return f"{number:.1f} TiB"
