"""Finding what differs between the disk and the index."""

import os
import stat
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from operator import attrgetter, itemgetter

from blake3 import blake3
from msgspec import msgpack

from opendot.history import git
from opendot.history.capture import Capture, lstat, settled
from opendot.history.index import NO_ROW, Index, Row
from opendot.history.scope import Scope, demand
from opendot.history.states import (
    ABSENT,
    ROOT,
    Change,
    Kind,
    State,
    Why,
    captured,
    child,
    parent,
    top_down,
    uncaptured,
)
from opendot.history.watcher import Watcher

MOST_ENTRIES = 1_000_000
_ROW_SIZE = 300
_REREAD_UP_TO = 32 * 2**20
_OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_stat_data = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino", "st_mode")


class TooBig(Exception):
    """The workspace has more entries than can be captured."""


class Snapshot:
    """First `visit` to find the files in doubt, then `read` them, then `save`.

    `targets` are what the action works on: dependency folders there are captured. A `first` snapshot only
    adds the rows that are missing, and so can run beside a file tool.
    """

    def __init__(
        self,
        scope: Scope,
        index: Index,
        capture: Capture,
        *,
        watcher: Watcher | None = None,
        targets: Collection[str] = (),
        first: bool = False,
        check: Callable[[], None] = lambda: None,
    ) -> None:
        self.scope, self.index, self.capture, self.watcher = scope, index, capture, watcher
        self.targets, self.first, self.check = targets, first, check
        self.written: Collection[str] = ()
        """Files to read again whatever stat says."""
        self.restart()

    def restart(self) -> None:
        self._demanded = demand(self.targets)
        self.rows: dict[str, Row] = {}
        self.changes: dict[str, Change] = {}
        self.new_link = False
        """A file gained a name, so its other names may have changed with no event."""
        self.complete = True
        """False when a first snapshot left a difference for the next one to record."""
        self._doubted: set[str] = set()
        self._widened = False
        self._signatures: dict[str, bytes] = {}
        self._files: dict[str, tuple[int, int, Row, bool]] = {}
        self._pending: list[tuple[str, bool]] = []
        self._open: dict[str, bool] = {}
        self._entries = 0

    def visit(self, paths: Iterable[str], folders: Collection[str] = ()) -> None:
        """Compares these paths, and everything under `folders`."""
        paths = {*paths, *folders}
        self._doubted = {parent(path) for path in paths if path != ROOT}
        for path in sorted(paths, key=top_down):
            if path[0] != "/":
                self._reach(path, folders)

    def _reach(self, path: str, folders: Collection[str]) -> bool:
        """Compares a path and the folders above it. Returns whether what it holds is still to be compared."""
        if path not in self._open:
            self._open[path] = False
            if path == ROOT or self._reach(parent(path), folders):
                row = self.index.get(path)
                try:
                    info = lstat(self.scope.full(path))
                except OSError:  # such as a name too long to exist, or to be reached
                    return False
                if self._compare(path, info, row, self.first):
                    if row[0].kind is Kind.FOLDER and path not in folders:
                        self._pending.clear()
                        self._open[path] = True
                    else:
                        self._walk(path)
        return self._open[path]

    def _walk(self, top: str) -> None:
        signatures = self.index.signatures(top)
        subfolders = defaultdict(list)
        for folder in signatures:
            if folder != top:
                subfolders[parent(folder)].append((folder, self.first))
        while self._pending:
            self.check()
            folder, quiet = self._pending.pop()
            if self.watcher:
                self.watcher.watch(folder)
            now = time.time_ns()
            try:
                own, names, infos = _list(self.scope.full(folder))
            except (FileNotFoundError, NotADirectoryError, PermissionError):
                self._compare_again(folder, quiet)
                continue
            self._entries += len(names)
            if self._entries > MOST_ENTRIES and self.first:
                raise TooBig
            data = list(map(_stat_data, infos))
            data.append(_stat_data(own))
            signature = blake3(
                msgpack.encode(data) + "/".join(names).encode("utf-8", "surrogateescape")
            ).digest(16)
            if signatures.get(folder) == signature and folder not in self._doubted:
                self._pending += subfolders[folder]
                continue
            if settled(max(map(itemgetter(0), data)), now):
                self._signatures[folder] = signature
            rows = self.index.children(folder) if folder in signatures or not self.first else {}
            prefix = child(folder, "")
            for name, info in zip(names, infos, strict=True):
                self._compare(prefix + name, info, rows.pop(name, NO_ROW), quiet)
            for name, row in rows.items():
                self._compare(prefix + name, None, row, quiet)

    def _compare_again(self, folder: str, quiet: bool) -> None:
        """For a folder that could not be listed after all."""
        info, row = lstat(self.scope.full(folder)), self.index.get(folder)
        self.rows.pop(folder, None)
        self.changes.pop(folder, None)
        self._signatures.pop(parent(folder), None)
        if info is not None and stat.S_ISDIR(info.st_mode):
            self._note(folder, row, (uncaptured(Why.UNREADABLE, info), 0), quiet)
        else:
            self._compare(folder, info, row, quiet)

    def _compare(self, path: str, info: os.stat_result | None, row: Row, quiet: bool) -> bool:
        """Queues a captured folder for the walk, and returns True for it. With `quiet`, a path that has no
        row was not absent but unknown, so finding it is no change."""
        old = row[0]
        if info is not None and stat.S_ISDIR(info.st_mode):
            return self._compare_folder(path, info, row, quiet)
        if row is not NO_ROW and old.is_folder:
            for inner, state in self.index.under(path):
                self._note(inner, (state, 0), NO_ROW, quiet)
        if info is not None and self.scope.skip and self.scope.skips(path):
            self._note(path, row, (uncaptured(Why.SKIPPED, info), 0), quiet)
        elif info is None or not stat.S_ISREG(info.st_mode):
            self._note(path, row, self.capture.path(self.scope.full(path), info), quiet)
        elif (
            row[1] != info.st_ctime_ns
            or (old.mtime, old.size, old.inode) != (info.st_mtime_ns, info.st_size, info.st_ino)
            or old.mode != info.st_mode & 0o7777
            or (path in self.written and old.size <= _REREAD_UP_TO)
        ):
            self.new_link |= info.st_nlink > 1 and (old.inode != info.st_ino or old.links == 1)
            self._files[path] = info.st_size, info.st_ctime_ns, row, quiet
        return False

    def _compare_folder(self, path: str, info: os.stat_result, row: Row, quiet: bool) -> bool:
        old = row[0]
        wanted = old.kind is Kind.FOLDER or old.why is Why.UNREADABLE or self._demanded(path)
        why = self.scope.leaves_out(path, wanted=wanted)
        if why is None and not os.access(self.scope.full(path), os.R_OK | os.X_OK):
            why = Why.UNREADABLE  # its rows stay, to be compared once it can be read again
        if why is None:
            unknown = old.kind is Kind.UNCAPTURED and old.is_folder
            self._widened |= unknown
            self._note(path, row, (captured(Kind.FOLDER, info), 0), quiet)
            self._pending.append((path, quiet or unknown))
            return True
        if why in (Why.SKIPPED, Why.OWN) and old.kind is Kind.FOLDER:
            self.rows.update((inner, NO_ROW) for inner, _ in self.index.under(path))
        self._note(path, row, (uncaptured(why, info), 0), quiet)
        return False

    def _note(self, path: str, row: Row, found: Row, quiet: bool) -> None:
        old, new = row[0], found[0]
        if row is NO_ROW and quiet:
            if new is not ABSENT:
                self.rows[path] = found
        elif row == found or (old.kind is Kind.FOLDER and old.same(new) and old.inode == new.inode):
            pass
        elif self.first:
            self.complete = False
            self._signatures.pop(parent(path), None)
        else:
            self.rows[path] = found
            if not old.same(new) and not _only_coverage_changed(old, new):
                self.changes[path] = Change(path, old, new)

    def read(self, progress: Callable[[int, int], None] = lambda done, total: None) -> None:
        """`progress` gets the bytes read and the bytes to read, every so often."""
        files, self._files = self._files, {}
        total, done, reported = sum(file[0] for file in files.values()), 0, 0
        self.capture.reserve(_ROW_SIZE * (len(self.rows) + sum(file[2] is NO_ROW for file in files.values())))
        fits = not files or self.capture.expect(total)
        read, root = self.capture.file, self.scope.root
        for path in list(files) if fits else sorted(files, key=lambda path: files[path][0]):
            size, ctime, row, quiet = files.pop(path)
            found = read(f"{root}/{path}", size, ctime, row[0])
            if found[0].kind is Kind.FOLDER:  # it became one just now; the next snapshot will walk it
                continue
            self._note(path, row, found, quiet)
            done += size
            if done - reported > 2**22:
                reported = done
                self.check()
                progress(done, total)
        for path in [path for path in self.changes if path.endswith("/index")]:
            if git.same_index(path, self.changes[path].before, self.changes[path].after, self.capture.read):
                del self.changes[path]

    def save_rows(self) -> None:
        with self.index.database.transaction():
            self.capture.flush()
            self.index.save(self.rows, "INSERT OR IGNORE" if self.first else "REPLACE")
        self.rows = {}

    def save(self) -> None:
        """Joins the caller's transaction, so that the index and the record of its changes move together."""
        if self.rows or self._signatures:
            with self.index.database.transaction():
                self.save_rows()
                self.index.sign(self._signatures)
                if self._widened:
                    self.index.new_epoch()


def _only_coverage_changed(old: State, new: State) -> bool:
    """The path is as it was, and has just come into history or left it."""
    if (old.kind is Kind.UNCAPTURED) == (new.kind is Kind.UNCAPTURED) or old.inode != new.inode:
        return False
    if Why.UNREADABLE in (old.why, new.why):
        return False
    return (old.is_folder and new.is_folder) or old.looks_like(new)


def _list(folder: str) -> tuple[os.stat_result, list[str], list[os.stat_result]]:
    handle = os.open(folder, _OPEN_FOLDER)
    try:
        own, names, status = os.fstat(handle), os.listdir(handle), os.lstat
        try:
            return own, names, [status(name, dir_fd=handle) for name in names]
        except FileNotFoundError:
            found = {name: info for name in names if (info := lstat(f"{folder}/{name}"))}
            return own, list(found), list(found.values())
    finally:
        os.close(handle)
