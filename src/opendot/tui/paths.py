"""Finding the path that the user has begun to type after `@`."""

import heapq
import os
import threading
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path

_MOST_KNOWN = 200_000
_MOST_FOUND = 50
_FRESH_SECONDS = 10
_PATIENCE = 0.15


class Paths:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._known: list[str] = []
        self._listed = -float("inf")
        self._listing: threading.Thread | None = None

    def matching(self, typed: str) -> tuple[list[str], bool]:
        """What the typed folder holds, then files anywhere whose path has the text. Folders end in `/`.

        It blocks only briefly, and also says whether the tree had been listed by then.
        """
        found, complete = self._in_folder(typed), True
        if typed and not typed.startswith(("/", "~", "../")):
            word, complete = typed.lower(), self._list_if_stale()
            anywhere = (path for path in self._known if word in path.lower())
            found += heapq.nsmallest(
                _MOST_FOUND, anywhere, lambda path: (word not in os.path.basename(path).lower(), len(path))
            )
        return sorted(dict.fromkeys(found), key=lambda path: path != typed)[:_MOST_FOUND], complete

    def _in_folder(self, typed: str) -> list[str]:
        folder, slash, start = typed.rpartition("/")
        with (
            suppress(OSError, ValueError),
            os.scandir(self._root / os.path.expanduser(folder + slash)) as entries,
        ):
            return sorted(
                folder + slash + entry.name + "/" * entry.is_dir()
                for entry in entries
                if entry.name.lower().startswith(start.lower()) and (start or entry.name[0] != ".")
            )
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
        found: list[str] = []
        self._known = self._known or found  # the first listing is searched while it grows
        try:
            for path in islice(tree.files(["--files"]), _MOST_KNOWN):
                found.append(path.removeprefix(tree.prefix))
            self._known = found
        finally:
            self._listed = time.monotonic()
