"""Recording what happens to the workspace. Everything here runs under the action lock."""

import time
from collections.abc import Callable, Collection
from contextlib import closing

import msgspec
from msgspec.structs import replace

from opendot.history import git, journal
from opendot.history.authorship import Blind, outside_edits, split_at
from opendot.history.capture import Capture, Storing
from opendot.history.disk import Disk
from opendot.history.effects import classify, follow_moves, losses
from opendot.history.ledger import Ledger
from opendot.history.pulse import Pulse
from opendot.history.records import Entry, Record, Stopped
from opendot.history.restore import Journal
from opendot.history.snapshot import Snapshot
from opendot.history.states import ROOT, Change, State, Why, uncaptured
from opendot.history.tracker import Tracker, coverage
from opendot.phrases import some

Sieve = Callable[[Collection[str]], Collection[str]]


class Intent(msgspec.Struct, frozen=True):
    """Work that has started: an action, or the processes that one left running."""

    entry: Entry
    targets: tuple[str, ...] = ()
    files: dict[str, State] | None = None
    """The only paths that are watched, as they were before; None means the whole tree."""


def _never() -> None:
    pass


class Recorder:
    def __init__(self, tracker: Tracker, limit: int, *, may_expire: bool) -> None:
        self.tracker = tracker
        self.database = tracker.index.database
        self.ledger = Ledger(self.database)
        self.limit = limit
        self._may_expire = may_expire
        self._action_pulse = Pulse(self.database.folder / "action.pulse")
        self.jobs_pulse = Pulse(self.database.folder / "jobs.pulse")
        self.resumed: int | None = None
        """The position of a cut-off undo or redo that was finished here, and that nobody has been told of."""

    def close(self) -> None:
        self._action_pulse.close()
        self.tracker.close()
        self.database.close()

    def storing(self, *, verify: bool = False) -> closing[Storing]:
        return closing(Storing(self.database, self.limit, self._expire, verify=verify))

    def _expire(self, size: int, keep: Collection[bytes]) -> bool:
        from opendot.history.retention import make_room

        # A first snapshot that is still running has content in flight which no row refers to yet.
        allowed = self._may_expire and coverage(self.database) is not None
        return allowed and make_room(self.database, size, keep, self.limit)

    @property
    def unfinished(self) -> bool:
        """Whether something is under way or, if nobody holds the lock, was cut off."""
        return bool(self.database.value("SELECT 1 FROM facts WHERE name IN ('journal', 'intent', 'purge')"))

    def recover(self) -> Record | None:
        """Finishes whatever was cut off. Returns the action, if it was one."""
        record = None
        if cut := self.database.fact("journal", Journal):
            self.resumed = journal.resume(cut, self.tracker)
        if intent := self.database.fact("intent", Intent):
            until = self._action_pulse.until(intent.entry.time)
            entry = replace(
                intent.entry, interrupted=True, seconds=min(until, time.time()) - intent.entry.time
            )
            record = self._conclude(intent, entry, scan=True, until=until)
        if self.database.fact("purge", bool):
            from opendot.history.forgetting import purge

            purge(self.database)
        return record

    @property
    def background(self) -> Intent | None:
        """The processes that an action, in any opendot, has left running. Changes between actions are theirs."""
        return self.database.fact("background", Intent)

    def set_background(self, intent: Intent | None) -> None:
        if intent:
            self.jobs_pulse.beat()
        self.database.set_fact("background", intent)

    def catch_up(
        self,
        targets: Collection[str] = (),
        check: Callable[[], None] = _never,
        not_theirs: Sieve = lambda _: (),
        *,
        interim: bool = False,
    ) -> Record | None:
        """Records whatever differs from the last known state. Returns the background's share, if it had one.

        `not_theirs` picks the changed paths that were out of the background's reach. An `interim` look does not
        end the stretch that its records span, by whose length an undo tells if the user had time to work.
        """
        if not self.tracker.whole:
            return None
        background, now, position = self.background, time.time(), None
        targets = (*targets, *background.targets) if background else targets
        with self.storing() as capture:
            capture.packer.check = check
            # A running process may write through a mapping, which raises no event.
            with self.tracker.everything(capture, check, targets, scan=bool(background)) as snapshot:
                blind = self._blind
                if not (background or blind or snapshot.changes):
                    snapshot.save()
                    return None
                with self.database.transaction():
                    changes = classify(snapshot.changes.values(), ())
                    if background:
                        position, changes = self._credit(background, snapshot, now, not_theirs, interim)
                    snapshot.save()
                    self._append_outside(changes, blind)
                    self.database.set_fact("blind", None)
        return None if position is None else self.ledger.at(position)

    def _credit(
        self, background: Intent, snapshot: Snapshot, now: float, not_theirs: Sieve, interim: bool
    ) -> tuple[int | None, list[Change]]:
        """Records the background's changes. Returns that position, and the changes that are not its own."""
        entry, scope = background.entry, self.tracker.scope
        until = self.jobs_pulse.until(entry.time)
        going_on = background if interim else replace(background, entry=replace(entry, time=now))
        self.database.set_fact("background", None if until < now else going_on)
        follow_moves(snapshot)
        changes, later = classify(snapshot.changes.values(), (), logs_in=scope), list[Change]()
        if until < now:
            changes, later = split_at(until, changes, scope)
        users = not_theirs([change.path for change in changes])
        later += [change for change in changes if change.path in users]
        changes = [change for change in changes if change.path not in users]
        if all(change.incidental for change in changes):
            return None, classify(snapshot.changes.values(), ())  # a log's growth is kept, but is no action
        entry = replace(
            entry, time=now, seconds=min(until, now) - entry.time, escapes=entry.escapes + losses(changes)
        )
        return self.ledger.append(entry, changes), later

    @property
    def _blind(self) -> Blind:
        return self.database.fact("blind", Blind) or []

    def _append_outside(self, changes: list[Change], blind: Blind) -> None:
        for entry, group in outside_edits(changes, blind, self.tracker.scope):
            self.ledger.append(entry, group)

    def catch_up_on(self, paths: Collection[str], folders: Collection[str] = ()) -> None:
        if self.tracker.whole and (paths or folders):
            with self.storing() as capture:
                snapshot = self.look_at(capture, paths, folders)
                with self.database.transaction():
                    snapshot.save()
                    self._append_outside(classify(snapshot.changes.values(), ()), self._blind)

    def note_blind_action(self) -> None:
        """The next action runs with no look at the whole tree, so older outside edits will be found after it."""
        if self.tracker.whole:
            self.database.set_fact(
                "blind", [*self._blind[-1000:], (time.time(), self.ledger.last_action + 1)]
            )

    def unrecorded(
        self, capture: Capture, paths: Collection[str], folders: Collection[str]
    ) -> list[tuple[Entry, list[Change]]]:
        """The outside edits that a snapshot of these would record. It needs no lock, and saves nothing."""
        changes = self.look_at(capture, paths, folders).changes.values() if self.tracker.whole else ()
        return outside_edits(classify(changes, ()), self._blind, self.tracker.scope)

    def look_at(self, capture: Capture, paths: Collection[str], folders: Collection[str] = ()) -> Snapshot:
        snapshot = Snapshot(self.tracker.scope, self.tracker.index, capture)
        snapshot.visit(paths, folders)
        if snapshot.new_link:
            snapshot.restart()
            snapshot.visit(paths, [ROOT])
        snapshot.read()
        return snapshot

    def newly_left_out(self) -> str | None:
        """A notice that names, just once, what could not be captured."""
        left_out = self.tracker.index.uncaptured(Why.NO_ROOM, Why.UNREADABLE)
        if not left_out:
            return None
        # A bounded sample, since this must not fill a store that is already short of room.
        named, sample = self.database.fact("named", list[str]) or (), sorted(left_out)[:200]
        if not (new := set(sample).difference(named)):
            return None
        self.database.set_fact("named", sample)
        names = [f"{path} ({why.words})" for path, state in left_out.items() if (why := state.why)]
        names.sort(key=lambda name: name.rpartition(" (")[0] not in new)
        return (
            f"Not captured, so undo cannot restore: {some(names)}. `opendot status` lists what is left out."
        )

    def observe(self, paths: Collection[str]) -> dict[str, State]:
        """Stores these paths as they are, wherever they lie, unless a rule skips them."""
        scope, states = self.tracker.scope, {}
        with self.storing() as capture:
            disk = Disk(scope, capture)
            for path in paths:
                skipped = disk.info(path) if scope.skips(path) else None
                states[path] = uncaptured(Why.SKIPPED, skipped) if skipped else disk.state(path)
            capture.flush()
        return states

    def begin(self, entry: Entry, targets: Collection[str], files: dict[str, State] | None) -> Intent:
        """Catch up first. Whatever changes from here to `end` is this action's."""
        intent = Intent(replace(entry, time=time.time()), tuple(targets), files)
        self.database.set_fact("intent", intent)
        self._action_pulse.start()
        return intent

    def end(self, intent: Intent, status: int | None, stopped: Stopped | None, *, scan: bool) -> Record:
        self._action_pulse.stop()
        seconds = round(time.time() - intent.entry.time, 3)
        entry = replace(intent.entry, status=status, stopped=stopped, seconds=seconds)
        record = self._conclude(intent, entry, scan=scan)
        if record.forgets:
            self.recover()
        return record

    def _conclude(self, intent: Intent, entry: Entry, *, scan: bool, until: float | None = None) -> Record:
        if intent.files is None:
            with (
                self.storing() as capture,
                self.tracker.everything(capture, _never, intent.targets, scan=scan) as snapshot,
            ):
                follow_moves(snapshot)
                position = self._append(intent, entry, snapshot, list(snapshot.changes.values()), until)
        else:
            now = self.observe(intent.files)
            changes = [
                Change(path, old, now[path]) for path, old in intent.files.items() if not old.same(now[path])
            ]
            with self.storing() as capture:
                snapshot = self.look_at(capture, intent.files if self.tracker.whole else ())
                if snapshot.changes.keys() - intent.files.keys():
                    snapshot.restart()  # those are outside edits, for the next snapshot to record
                position = self._append(intent, entry, snapshot, changes, until)
        return self.ledger.at(position)

    def _append(
        self, intent: Intent, entry: Entry, snapshot: Snapshot, changes: list[Change], until: float | None
    ) -> int:
        changes, later = classify(changes, intent.targets, self.tracker.scope), list[Change]()
        if until is not None:
            changes, later = split_at(until, changes, self.tracker.scope)
            if unsure := [c.path for c in later if c.change == "modified" and not git.part_of(c.path)]:
                doubt = f"it may have changed {some(unsure)} too, since edited again; only --exact rolls that back"
                entry = replace(entry, escapes=(*entry.escapes, doubt))
        with self.database.transaction():
            snapshot.save()
            position = self.ledger.append(replace(entry, escapes=entry.escapes + losses(changes)), changes)
            self.database.set_fact("intent", None)
            if entry.forgets:
                from opendot.history.forgetting import forget_destroyed

                forget_destroyed(self.database, position, changes)
            self._append_outside(later, [])
        return position
