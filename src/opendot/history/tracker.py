"""Choosing how each snapshot finds its changes: the first walk, the watcher, or a scan."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager

from opendot.history.capture import Capture, Storing
from opendot.history.database import Database
from opendot.history.index import Index
from opendot.history.scope import Scope, demand
from opendot.history.snapshot import Snapshot, TooBig
from opendot.history.states import ROOT, Kind, Why, ancestors
from opendot.history.watcher import Watcher, open_watcher

Progress = Callable[[int, int], None]

_SMALL_TREE = 2_000
_ROWS_A_COMMIT = 20_000


def coverage(database: Database) -> str | None:
    """`whole`, `too-big`, or None until the first snapshot has finished."""
    return database.fact("coverage", str)


class Tracker:
    def __init__(self, scope: Scope, database: Database, *, watch: bool) -> None:
        self.scope = scope
        self.index = Index(database)
        self._watch = watch
        self._watcher: Watcher | None = None
        self._epoch: int | None = None
        """The index's epoch while the watcher has seen everything since the last snapshot, else None."""
        self._scanned = False

    @property
    def whole(self) -> bool:
        return coverage(self.index.database) == "whole"

    @property
    def cheap(self) -> bool:
        """Whether a snapshot of everything is quick enough to take when only a few paths matter."""
        return self.whole and (self._epoch is not None or not self.index.holds_more_than(_SMALL_TREE))

    def tracks(self, path: str) -> bool:
        """Whether the index should have a row for this path: it is inside, and in no left-out folder."""
        if path[0] == "/":
            return False
        for folder in ancestors(path):
            kind = self.index.get(folder)[0].kind
            if kind is Kind.FOLDER:
                break
            if kind is Kind.UNCAPTURED or self.scope.leaves_out(folder, wanted=False):
                return False
        return True

    def first(self, database: Database, limit: int, progress: Progress, check: Callable[[], None]) -> None:
        """Captures the tree as it is. It saves as it goes, so one that is cut off goes on from there.

        It has a connection of its own and needs no action lock: it adds only the rows that are missing.
        """
        database.execute("PRAGMA cache_size = -16000")  # KiB; digests land all over their table
        index = Index(database)
        self._note_scope(index)
        self._new_watcher()
        with closing(Storing(database, limit)) as capture:
            capture.packer.check = check
            snapshot = Snapshot(self.scope, index, capture, watcher=self._watcher, first=True, check=check)

            def step(done: int, total: int) -> None:
                if len(snapshot.rows) >= _ROWS_A_COMMIT:
                    snapshot.save_rows()
                progress(done, total)

            try:
                snapshot.visit((), [ROOT])
            except TooBig:
                self.close()
                database.set_fact("coverage", "too-big")
                return
            snapshot.read(step)
            with database.transaction():
                snapshot.save()
                database.set_fact("coverage", "whole")
                self._scanned = True
                self._epoch = index.epoch if self._watcher and snapshot.complete else None

    @contextmanager
    def everything(
        self,
        capture: Capture,
        check: Callable[[], None],
        targets: Collection[str] = (),
        *,
        scan: bool = False,
    ) -> Iterator[Snapshot]:
        """A snapshot of the whole tree, which the block must save. If it fails, the next one is a scan."""
        epoch, self._epoch = self._epoch, None
        self._note_scope(self.index)
        doubted = self._doubted(targets)
        touched = self._watcher.drain() if self._watcher and epoch == self.index.epoch else None
        if touched is None:
            self._new_watcher()
        snapshot = Snapshot(
            self.scope, self.index, capture, watcher=self._watcher, targets=targets, check=check
        )
        if touched is not None:
            snapshot.written = touched.written
            doubted |= touched.paths
            if not scan:
                # No event tells of a write through another name, or of work inside a folder that is left out.
                unwatched = *self._touched_links(), *self.index.uncaptured(Why.DEPENDENCY, Why.SKIPPED)
                snapshot.visit({ROOT, *doubted, *unwatched}, touched.folders)
        if touched is None or scan or snapshot.new_link:
            snapshot.restart()
            snapshot.visit(doubted, [ROOT])
            self._scanned = True
        snapshot.read()
        yield snapshot
        self._epoch = self.index.epoch if self._watcher else None

    def _touched_links(self) -> Iterator[str]:
        """uv and pnpm link whole dependency folders from their caches, so there can be very many."""
        root = self.scope.root
        for path, ctime in self.index.linked_ctimes():
            try:
                if os.lstat(f"{root}/{path}").st_ctime_ns != ctime:
                    yield path
            except OSError:
                yield path

    def _doubted(self, targets: Collection[str]) -> set[str]:
        """Paths to look at even if nothing touched them."""
        doubted = set(targets)
        if targets:
            left_out = self.index.uncaptured(Why.DEPENDENCY, Why.CACHE, Why.NO_ROOM)
            doubted.update(filter(demand(targets), left_out))
        if not self._scanned:
            doubted.update(self.index.uncaptured(Why.NO_ROOM))
            self._drop_lost_packs()
        return doubted

    def _drop_lost_packs(self) -> None:
        """Files whose stored copy has vanished must be read again before an action relies on it."""
        database = self.index.database
        for name, size in database.execute("SELECT name, size FROM packs").fetchall():
            pack = database.packs / name
            if not pack.exists() or os.path.getsize(pack) < size:
                from opendot.history.checking import discard_damaged

                discard_damaged(database)
                return

    def _note_scope(self, index: Index) -> None:
        rules = self.scope.skip, self.scope.snapshot
        if last_rules(index.database) != rules:
            with index.database.transaction():
                index.database.set_fact("rules", rules)
                index.unsign_all()

    def _new_watcher(self) -> None:
        self._watch &= not (self._watcher and self._watcher.exhausted)
        self.close()
        self._watcher = open_watcher(self.scope.root) if self._watch else None

    def close(self) -> None:
        if self._watcher:
            self._watcher.close()
        self._watcher = self._epoch = None


def last_rules(database: Database) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The `skip` and `snapshot` patterns that the index was made under."""
    skip, snapshot = database.fact("rules", list[tuple[str, ...]]) or ((), ())
    return skip, snapshot
