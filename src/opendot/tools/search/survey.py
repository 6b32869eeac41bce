"""A stamp for every file that a search covers, so that the index can tell which of them changed."""

import os
import threading
import time
import zlib
from dataclasses import dataclass
from pathlib import Path

from opendot.history.states import ROOT, parent
from opendot.history.watcher import Watcher, open_watcher
from opendot.tools.search.tree import Tree

_TIMESTAMP_GRAIN_NS = 20_000_000
_WORTH_WATCHING = 2_000
"""Files."""


@dataclass(frozen=True, slots=True)
class Folder:
    files: list[tuple[bytes, int, int]]
    """The name, stamp and size of each."""
    total: int
    """Of the stamps, which are short enough for SQLite to sum them too."""
    settled: bool
    linked: set[int]
    """The files with other names. A write through one of those raises no event here."""


class Survey:
    """It looks at every file, except where a watcher says that nothing has happened since it last did."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._lock = threading.Lock()
        self._watcher: Watcher | None = None
        self._may_watch = True
        self._folders: dict[str, Folder] = {}
        self._inherited: object = None

    def folders(self, cancel: threading.Event) -> dict[str, Folder]:
        """By relative path."""
        with self._lock:
            tree = Tree(self._root, self._root, cancel)
            try:
                if not self._follow(tree):
                    self._scan(tree)
            except BaseException:
                self.close()  # its events are spent
                raise
            return dict(self._folders)

    def close(self) -> None:
        if self._watcher:
            self._watcher.close()
        self._watcher = None

    def _follow(self, tree: Tree) -> bool:
        """Looks again at the folders in doubt. False if that is not enough."""
        touched = self._watcher.drain() if self._watcher else None
        if touched is None or touched.folders or tree.inherited != self._inherited:
            return False
        if any(path in self._folders or path.endswith(".gitignore") for path in touched.paths):
            return False
        changed = set(map(parent, touched.paths))
        for path, before in self._folders.items():
            if path in changed or before.linked or not before.settled:
                self._folders[path] = now = _look(tree, path)[0]
                if now.linked - before.linked:  # its other name could be anywhere
                    return False
        return True

    def _scan(self, tree: Tree) -> None:
        self.close()
        self._watcher = watcher = open_watcher(str(self._root)) if self._may_watch else None
        self._folders, self._inherited, pending = {}, tree.inherited, [ROOT]
        while pending:
            path = pending.pop()
            if watcher:
                watcher.watch(path)
            self._folders[path], inside = _look(tree, path)
            pending += inside
        # History needs the watches more.
        self._may_watch &= not (watcher and watcher.exhausted)
        if not self._may_watch or sum(len(each.files) for each in self._folders.values()) < _WORTH_WATCHING:
            self.close()


def _look(tree: Tree, path: str) -> tuple[Folder, list[str]]:
    """A folder, and the paths of those in it."""
    now, start = time.time_ns(), "" if path == ROOT else f"{path}/"
    names = tree.names_in(tree.prefix + start)
    prefix, files, settled, linked = os.fsencode(tree.prefix + start), [], True, set()
    for name in [os.fsencode(name) for name in names if name[-1] != "/"]:
        try:
            status = os.lstat(prefix + name)
        except OSError:
            continue
        if (changed := status.st_ctime_ns) >= now - _TIMESTAMP_GRAIN_NS:
            # It could change again within the same tick, so it gets a stamp that it will never have again.
            changed, settled = -now, False
        if status.st_nlink > 1:
            linked.add(status.st_ino)
        stamp = hash((zlib.crc32(name), status.st_size, status.st_mtime_ns, changed)) % 2**40
        files.append((name, stamp, status.st_size))
    folder = Folder(files, sum(stamp for _, stamp, _ in files), settled, linked)
    return folder, [start + name[:-1] for name in names if name[-1] == "/"]
