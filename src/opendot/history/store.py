"""One workspace's history: its connections, its locks, and the order in which they are taken."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from opendot.errors import OpendotError
from opendot.history.database import FILE_NAME, Database
from opendot.history.lock import Busy, Lock, Waiter
from opendot.history.recorder import Recorder
from opendot.history.records import Entry, Record
from opendot.history.scope import Scope
from opendot.history.tracker import Progress, Tracker, coverage, last_rules


def has_history(folder: Path) -> bool:
    return (folder / FILE_NAME).exists()


class Store:
    """Thread-safe. `too_big` says from the start that the tree is not to be captured whole.

    With `unsure`, the rules and the limit may not be the user's, so the last rules hold and nothing expires.
    """

    def __init__(
        self,
        folder: Path,
        scope: Scope,
        limit: int,
        *,
        watch: bool = True,
        too_big: bool = False,
        unsure: bool = False,
    ) -> None:
        self.folder, self.limit = folder, limit
        self._scope, self._watch, self.too_big, self._unsure = scope, watch, too_big, unsure
        self._action_lock = Lock(folder / "lock")
        self._first_lock = Lock(folder / "first-snapshot.lock")
        self._reading = threading.RLock()
        self._opening = threading.Lock()
        self._recorders: dict[str, Recorder] = {}
        self.on_recovered: Callable[[Recorder, Record], None] = lambda recorder, record: None
        """Told, under the lock, of an action that was cut off and has now been recorded."""

    @cached_property
    def _log_size(self) -> int:
        return min(2**20, self.limit // 32)

    def _recorder(self, use: str) -> Recorder:
        """Readers have a connection of their own, so they neither wait for an action nor see half of one."""
        with self._opening:
            if use not in self._recorders:
                database = Database(self.folder, self._log_size)
                scope = self._scope
                if self._unsure:
                    skip, snapshot = last_rules(database)
                    scope = replace(scope, skip=skip, snapshot=snapshot)
                if database.fact("root", str) is None:
                    with database.transaction():
                        database.set_fact("root", scope.root)
                        database.set_fact("coverage", "too-big" if self.too_big else None)
                tracker = Tracker(scope, database, watch=self._watch and use == "write")
                self._recorders[use] = Recorder(tracker, self.limit, may_expire=not self._unsure)
            return self._recorders[use]

    @contextmanager
    def reading(self) -> Iterator[Recorder]:
        """A consistent view, after finishing whatever a crash cut off. Only its reading methods may be used."""
        with self.explaining(), self._reading:
            recorder = self._recorder("read")
            if recorder.unfinished:
                # A reader can do without: it must work on a full disk too.
                with suppress(Busy, OpendotError), self.writing("recovering", None):
                    pass
            with recorder.database.transaction("DEFERRED"):
                yield recorder

    @contextmanager
    def writing(self, purpose: str, waiter: Waiter | None, *, alone: bool = False) -> Iterator[Recorder]:
        """Holds the action lock. `alone` also keeps a first snapshot from running, as upkeep needs."""
        with ExitStack() as locks:
            with self.explaining():
                recorder = self._recorder("write")
                if alone:
                    locks.enter_context(self._first_lock.held(purpose, waiter))
                locks.enter_context(self._action_lock.held(purpose, waiter))
                if recorder.unfinished and (record := recorder.recover()):
                    self.on_recovered(recorder, record)
            yield recorder

    def note(self, entry: Entry) -> Record:
        """Records an action that did not run, without waiting for one that is running."""
        with self.explaining(), self._reading:
            ledger = self._recorder("read").ledger
            return ledger.at(ledger.append(entry))

    def first_snapshot(self, waiter: Waiter, progress: Progress = lambda done, total: None) -> bool:
        """Returns once there is one, whoever took it; True if there was none when it was called."""
        with self.reading() as reader:
            found = coverage(reader.database)
            rules = reader.tracker.scope.skip, reader.tracker.scope.snapshot
            retry = found == "too-big" and not self.too_big and last_rules(reader.database) != rules
            if found and not retry:
                return False
        with self.explaining():
            tracker = self._recorder("write").tracker
            with (
                self._first_lock.held("the first snapshot", waiter),
                closing(Database(self.folder, self._log_size)) as database,
            ):
                if retry:
                    database.set_fact("coverage", None)
                if not coverage(database):
                    tracker.first(database, self.limit, progress, waiter.check)
        return True

    @contextmanager
    def explaining(self, outcome: str = "Nothing was changed.") -> Iterator[None]:
        """Turns a fault of the store into an error that a user can act on."""
        try:
            yield
        except (OSError, sqlite3.OperationalError) as error:
            raise OpendotError(
                f"History could not be read or saved in {self.folder}: {error}. {outcome}",
                "If the disk is full, free some space, for instance with `opendot gc --older-than 7d`, and try again.",
            ) from error
        except sqlite3.DatabaseError as error:
            raise OpendotError(
                f"The history in {self.folder} is damaged: {error}. {outcome}",
                "Move that folder away to start a new history; your files are not in it.",
            ) from error

    def close(self) -> None:
        with self._reading, self._opening:
            for recorder in self._recorders.values():
                recorder.close()
            self._recorders.clear()
