"""The workspace as it is right now, read directly: a restore never trusts the index about what it overwrites."""

import os
from functools import cache

from opendot.history.capture import Capture, lstat
from opendot.history.scope import Scope
from opendot.history.states import ABSENT, ROOT, Kind, State, Why, child, parent


class Disk:
    """Each file that it reports on has gone through `capture`, and is reported the same from then on."""

    def __init__(self, scope: Scope, capture: Capture) -> None:
        self.scope, self.capture = scope, capture
        self.ctimes: dict[str, int] = {}
        self._states: dict[str, State] = {}

    def state(self, path: str, earlier: State = ABSENT) -> State:
        if path not in self._states:
            try:
                info = self.info(path)
            except OSError:
                self._states[path] = State(Kind.UNCAPTURED, why=Why.UNREADABLE)
            else:
                self.ctimes[path] = info.st_ctime_ns if info else 0
                self._states[path] = self.capture.path(self.scope.full(path), info, earlier)[0]
        return self._states[path]

    def store_anyway(self, path: str) -> State:
        """For a file that found no room, at the user's word."""
        del self._states[path]
        with self.capture.unlimited():
            return self.state(path)

    def info(self, path: str) -> os.stat_result | None:
        """Never looks through a symlink: what lies behind one is some other path."""
        if path not in (ROOT, "/") and self.state(parent(path)).kind not in (Kind.FOLDER, Kind.UNCAPTURED):
            return None
        return lstat(self.scope.full(path))

    def children(self, folder: str) -> list[str] | None:
        """None if it cannot be listed."""
        try:
            return [child(folder, name) for name in os.listdir(self.scope.full(folder))]
        except OSError:
            return None

    def mind_letter_case(self, paths: list[str]) -> None:
        """Where a file system ignores case, `a` answers to `A` too. Only the listed spelling exists."""
        spellings: dict[str, list[str]] = {}
        for path in paths:
            spellings.setdefault(path.casefold(), []).append(path)
        listed = cache(lambda folder: set(self.children(folder) or ()))
        for group in spellings.values():
            for path in group if len(group) > 1 else ():
                if (names := listed(parent(path))) and path not in names:
                    self._states[path] = ABSENT
