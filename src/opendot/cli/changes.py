"""Showing changes: as a list, a diff or a tally."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from opendot.cli import terminal
from opendot.history.listing import briefly
from opendot.phrases import count

if TYPE_CHECKING:
    from opendot.history.diff import FileDiff
    from opendot.history.states import Change

_SIGNS = {"added": ("+", "green"), "modified": ("~", "yellow"), "deleted": ("-", "red")}
_LINE_STYLES = {"+": "green", "-": "red", "@": "cyan", "#": "yellow", " ": "", "\\": "dim"}


def signed(path: str, change: str) -> str:
    sign, style = _SIGNS[change]
    return terminal.paint(f"{sign} {terminal.one_line(path)}", style)


def list_changes(changes: Sequence["Change"], most: int = 40) -> None:
    found = briefly(changes)
    for path, change in found[:most]:
        terminal.write(f"  {signed(path, change)}")
    if len(found) > most:
        terminal.out(f"  and {len(found) - most:,} more", "dim")


def show_diffs(diffs: Sequence["FileDiff"]) -> None:
    """On a terminal, safe and in colour. Otherwise byte for byte, as `patch` needs it."""
    for diff in diffs:
        if not sys.stdout.isatty():
            sys.stdout.flush()
            sys.stdout.buffer.write(diff.text.encode("utf-8", "surrogateescape"))
            continue
        in_header = diff.text.startswith("diff")
        for line in diff.text.removesuffix("\n").split("\n"):
            in_header &= not line.startswith("@@")
            terminal.out(line.removesuffix("\r"), "bold" if in_header else _LINE_STYLES.get(line[:1], "bold"))


def show_tally(diffs: Sequence["FileDiff"]) -> None:
    for diff in diffs:
        lines = f"  +{diff.added} -{diff.removed}" if diff.added or diff.removed else ""
        terminal.write(f"{signed(diff.path, diff.change)}{lines}")
    added, removed = sum(diff.added for diff in diffs), sum(diff.removed for diff in diffs)
    terminal.out(f"{count(len(diffs), 'path')}, {count(added, 'line')} added, {removed:,} removed")
