"""Whose work a change is, when nobody watched it happen. Its ctime is the only witness."""

import os
from bisect import bisect
from collections.abc import Iterable
from contextlib import suppress

from opendot.history import git
from opendot.history.capture import lstat
from opendot.history.records import Entry
from opendot.history.scope import Scope
from opendot.history.states import Change, Kind, ancestors
from opendot.phrases import count

Blind = list[tuple[float, int]]
"""The time and id of each action that ran since the last snapshot of the whole tree."""

_TICK = 0.01  # file times come from a clock that lags by up to this


def happened(path: str, scope: Scope) -> float:
    """No later than this. A deletion has only the time of the folder above it."""
    for candidate in (path, *ancestors(path)):
        with suppress(OSError):
            if info := lstat(scope.full(candidate)):
                return info.st_ctime
    return float("inf")


def split_at(moment: float, changes: list[Change], scope: Scope) -> tuple[list[Change], list[Change]]:
    """The changes up to a moment, and those after. A deletion in doubt counts as earlier, so it can be undone."""
    earlier: list[Change] = []
    later: list[Change] = []
    for change in changes:
        part = git.part_of(change.path)
        datable = change.after.kind is not Kind.ABSENT or (
            part and os.path.isdir(scope.full(part.repository))
        )
        (later if datable and happened(change.path, scope) > moment else earlier).append(change)
    made = {change.path for change in later if change.before.kind is Kind.ABSENT}
    # A folder's ctime moves with each file put in it, so it is as old as the oldest thing it holds.
    older = {folder for change in earlier for folder in ancestors(change.path) if folder in made}
    return earlier + [c for c in later if c.path in older], [c for c in later if c.path not in older]


def outside_edits(changes: Iterable[Change], blind: Blind, scope: Scope) -> list[tuple[Entry, list[Change]]]:
    """Records for these changes. Each says which action it came before, if one is already in the ledger."""
    times, groups = [time for time, _ in blind], dict[int, list[Change]]()
    for change in changes:
        if not change.incidental:
            place = bisect(times, happened(change.path, scope) + _TICK) if blind else 0
            groups.setdefault(place, []).append(change)
    return [
        (
            Entry(
                kind="outside",
                summary=f"outside edit of {count(len(group), 'path')}",
                precedes=blind[place][1] if place < len(blind) else None,
            ),
            group,
        )
        for place, group in sorted(groups.items())
    ]
