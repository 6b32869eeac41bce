"""Recording what happens to the workspace. Everything here runs under the action lock."""

import time
from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from opendot.errors import OpendotError
from opendot.history import journal
from opendot.history.capture import Capture, Storing
from opendot.history.disk import Disk
from opendot.history.effects import classify, follow_moved_folders, losses
from opendot.history.ledger import Ledger
from opendot.history.plan import DEFAULT_MODE
from opendot.history.records import Entry, Record, count, some
from opendot.history.restore import Journal
from opendot.history.snapshot import Snapshot
from opendot.history.states import Change, Kind, State, Why, ancestors, uncaptured
from opendot.history.steps import arrange
from opendot.history.tracker import Tracker


class Intent(msgspec.Struct, frozen=True):
    """An action that has started. One found by the next holder of the lock was cut off."""

    entry: Entry
    targets: tuple[str, ...]
    files: dict[str, State] | None
    """The only paths that are watched, as they were before; None means the whole tree."""


@dataclass
class Recording:
    entry: Entry
    """The action may replace this, to add what it learns."""
    scan: bool = False
    """The action left a process running, which may write through a mapping and so raise no event."""


def _never() -> None:
    pass


class Recorder:
    def __init__(self, tracker: Tracker, limit: int, *, may_expire: bool) -> None:
        self.tracker = tracker
        self.database = tracker.index.database
        self.ledger = Ledger(self.database)
        self.limit = limit
        self._may_expire = may_expire

    def storing(self, *, verify: bool = False, unlimited: bool = False) -> closing[Storing]:
        return closing(Storing(self.database, None if unlimited else self.limit, self._expire, verify=verify))

    def _expire(self, size: int, keep: Collection[bytes]) -> bool:
        from opendot.history.retention import make_room

        # A first snapshot that is still running has content in flight which no row refers to yet.
        return (
            self._may_expire
            and self.database.fact("coverage", str) is not None
            and make_room(self.database, size, keep, self.limit)
        )

    def recover(self) -> None:
        if unfinished := self.database.fact("journal", Journal):
            journal.resume(unfinished, self.tracker)
        if intent := self.database.fact("intent", Intent):
            self.end(intent, Recording(replace(intent.entry, interrupted=True), scan=True))
        if self.database.fact("purge", bool):
            from opendot.history.forgetting import purge

            purge(self.database)

    def catch_up(
        self, targets: Collection[str] = (), author: Entry | None = None, check: Callable[[], None] = _never
    ) -> Record | None:
        """Records whatever differs from the last known state: as an outside edit, or as `author`'s."""
        if not self.tracker.whole:
            return None
        with self.storing() as capture:
            capture.packer.check = check
            with self.tracker.everything(capture, check, targets, scan=author is not None) as snapshot:
                return self._claim(snapshot, author)

    def catch_up_on(self, paths: Collection[str], folders: Collection[str] = ()) -> None:
        if self.tracker.whole:
            with self.storing() as capture:
                self._claim(self.look_at(capture, paths, folders), None)

    def look_at(self, capture: Capture, paths: Collection[str], folders: Collection[str] = ()) -> Snapshot:
        snapshot = Snapshot(self.tracker.scope, self.tracker.index, capture)
        snapshot.visit(paths, folders)
        if snapshot.new_link:
            snapshot.restart()
            snapshot.visit(paths, ["."])
        snapshot.read()
        return snapshot

    def _claim(self, snapshot: Snapshot, author: Entry | None) -> Record | None:
        changes = classify(snapshot.changes.values(), ())
        if all(change.incidental for change in changes):
            snapshot.save()
            return None
        if author is None:
            changes = [change for change in changes if not change.incidental]
            entry = Entry(kind="outside", summary=f"outside edit of {count(len(changes), 'path')}")
        else:
            entry = replace(author, escapes=author.escapes + losses(changes))
        with self.database.transaction():
            snapshot.save()
            position = self.ledger.append(entry, changes)
        return self.ledger.at(position)

    def newly_left_out(self) -> str | None:
        """A notice that names, just once, what could not be captured."""
        left_out = self.tracker.index.uncaptured(Why.NO_ROOM, Why.UNREADABLE)
        if not left_out:
            return None
        new = left_out.keys() - set(self.database.fact("named", list[str]) or ())
        if not new:
            return None
        self.database.set_fact("named", list(left_out))
        names = some([f"{path} ({why.words})" for path in sorted(new) if (why := left_out[path].why)])
        return f"Not captured, so undo cannot restore: {names}. `opendot status` lists what is left out."

    def observe(self, paths: Collection[str]) -> dict[str, State]:
        """Stores these paths as they are, wherever they lie, unless a rule skips them."""
        scope = self.tracker.scope
        with self.storing() as capture:
            disk = Disk(scope, capture)
            states = {
                path: uncaptured(Why.SKIPPED, info)
                if scope.skips(path) and (info := disk.info(path))
                else disk.state(path)
                for path in paths
            }
            capture.flush()
        return states

    def begin(
        self, entry: Entry, targets: Collection[str], files: dict[str, State] | None
    ) -> tuple[Intent, Recording]:
        """Catch up first. Whatever changes from here to `end` is this action's."""
        intent = Intent(replace(entry, time=time.time()), tuple(targets), files)
        self.database.set_fact("intent", intent)
        return intent, Recording(intent.entry)

    def end(self, intent: Intent, recording: Recording) -> Record:
        entry = replace(recording.entry, seconds=round(time.time() - intent.entry.time, 3))
        if intent.files is None:
            with (
                self.storing() as capture,
                self.tracker.everything(capture, _never, intent.targets, scan=recording.scan) as snapshot,
            ):
                follow_moved_folders(snapshot)
                position = self._append(intent, entry, snapshot, list(snapshot.changes.values()))
        else:
            now = self.observe(intent.files)
            changes = [
                Change(path, old, now[path]) for path, old in intent.files.items() if not old.same(now[path])
            ]
            with self.storing() as capture:
                snapshot = self.look_at(capture, intent.files if self.tracker.whole else ())
                if snapshot.changes.keys() - intent.files.keys():
                    snapshot.restart()  # those are outside edits, for the next snapshot to record
                position = self._append(intent, entry, snapshot, changes)
        if entry.forgets:
            self.recover()
        return self.ledger.at(position)

    def _append(self, intent: Intent, entry: Entry, snapshot: Snapshot, changes: list[Change]) -> int:
        changes = classify(changes, intent.targets)
        with self.database.transaction():
            snapshot.save()
            position = self.ledger.append(replace(entry, escapes=entry.escapes + losses(changes)), changes)
            self.database.set_fact("intent", None)
            if entry.forgets:
                from opendot.history.forgetting import forget_destroyed

                forget_destroyed(self.database, changes)
        return position

    def write(
        self, entry: Entry, path: str, produce: Callable[[str | None], bytes], *, at_risk: bool
    ) -> Record:
        """Replaces one file atomically, and makes the folders above it.

        `produce` gets the file's full path if it exists. Only `at_risk` may overwrite what found no room.
        """
        with self.storing(verify=True) as capture:
            disk = Disk(self.tracker.scope, capture)
            before = disk.state(path)
            if before.kind not in (Kind.FILE, Kind.ABSENT) and not (at_risk and before.why is Why.NO_ROOM):
                what = before.why.words if before.why else "a folder" if before.is_folder else "a symlink"
                raise OpendotError(f"Cannot write {path}: it is {what}. Nothing was changed.")
            data = produce(None if before.kind is Kind.ABSENT else disk.scope.full(path))
            why = None if capture.fits(len(data)) else Why.NO_ROOM
            mode = DEFAULT_MODE if before.kind is Kind.ABSENT else before.mode & 0o7777
            after = State(
                Kind.FILE, mode, capture.put(data), len(data), 0, before.inode, before.links, why=why
            )
            targets = {} if after.same(before) else {path: after}
            for folder in ancestors(path):
                if disk.state(folder).is_folder:
                    break
                if disk.state(folder).kind is not Kind.ABSENT:
                    raise OpendotError(f"Cannot write {path}: {folder} is not a folder. Nothing was changed.")
                targets[folder] = State(Kind.FOLDER, DEFAULT_MODE)
            steps = arrange(targets, disk, self.tracker.index)
            entry = replace(entry, time=time.time(), escapes=losses([Change(path, before, after)]))
            return self.ledger.at(journal.carry_out(entry, steps, [], disk, self.tracker))
