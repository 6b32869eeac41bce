"""Finding the path that the user has begun to type after `@`."""

import os
import threading
import time
from bisect import bisect_left
from contextlib import suppress
from functools import lru_cache
from itertools import islice, takewhile
from pathlib import Path

_MOST_KNOWN = 200_000
_MOST_FOUND = 50
_FRESH_SECONDS = 10
_PATIENCE = 0.15


@lru_cache(4)
def _names(folder: Path, modified: int) -> list[str]:
    """Kept for as long as the folder is unchanged, since every key asks again."""
    return sorted(os.listdir(folder), key=str.lower)


class Paths:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._known: list[tuple[str, str, str]] = []
        """Each file's name and path in lower case, and its path. The shortest paths come first."""
        self._listed = -float("inf")
        self._listing: threading.Thread | None = None

    def matching(self, typed: str) -> tuple[list[str], bool]:
        """What the typed folder holds, then files anywhere whose path has the text. Folders end in `/`.

        It blocks only briefly, and also says whether the tree had been listed by then.
        """
        found, complete = self._in_folder(typed), True
        if typed and len(found) < _MOST_FOUND and not typed.startswith(("/", "~", "../")):
            word, complete = typed.lower(), self._list_if_stale()
            in_name = (path for name, _, path in self._known if word in name)
            in_path = (path for _, lower, path in self._known if word in lower)
            found += [*islice(in_name, _MOST_FOUND), *islice(in_path, _MOST_FOUND)]
        return sorted(dict.fromkeys(found), key=lambda path: path != typed)[:_MOST_FOUND], complete

    def _in_folder(self, typed: str) -> list[str]:
        folder, slash, start = typed.rpartition("/")
        with suppress(OSError, ValueError):
            path = self._root / os.path.expanduser(folder + slash)
            names, start = _names(path, path.stat().st_mtime_ns), start.lower()
            following = (names[at] for at in range(bisect_left(names, start, key=str.lower), len(names)))
            begun = takewhile(lambda name: name.lower().startswith(start), following)
            shown = islice((name for name in begun if start or name[0] != "."), _MOST_FOUND)
            return [folder + slash + name + "/" * os.path.isdir(path / name) for name in shown]
        return []

    def _list_if_stale(self) -> bool:
        if time.monotonic() - self._listed > _FRESH_SECONDS:
            self._listed = float("inf")
            self._listing = threading.Thread(target=self._list, daemon=True)
            self._listing.start()
        if self._listing:
            self._listing.join(_PATIENCE)
        return not (self._listing and self._listing.is_alive())

    def _list(self) -> None:
        from opendot.tools.search.tree import Tree

        tree = Tree(self._root, self._root, threading.Event())
        found: list[tuple[str, str, str]] = []
        self._known = self._known or found  # the first listing is searched while it grows
        try:
            for path in islice(tree.files(["--files"]), _MOST_KNOWN):
                path = path.removeprefix(tree.prefix)
                found.append((path.rpartition("/")[2].lower(), path.lower(), path))
            self._known = sorted(found, key=lambda known: len(known[2]))
        finally:
            self._listed = time.monotonic()
