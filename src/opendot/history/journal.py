"""Seeing a journal through to its record, now or after a crash."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from blake3 import blake3
from msgspec.structs import replace

from opendot.errors import OpendotError
from opendot.history.capture import DISTRUSTED, Storing, lstat
from opendot.history.disk import Disk
from opendot.history.ledger import Ledger, Mark
from opendot.history.records import Entry
from opendot.history.restore import Journal, Restore, Torn, new_journal
from opendot.history.states import ABSENT, Change, Kind, State, captured, parent, uncaptured
from opendot.history.steps import How, Step
from opendot.history.tracker import Tracker
from opendot.phrases import some


def carry_out(entry: Entry, steps: list[Step], marks: list[Mark], disk: Disk, tracker: Tracker) -> int:
    """Changes the workspace and records it. Returns the record's position."""
    database = tracker.index.database
    journal = new_journal(entry, steps, marks, disk.scope)
    with database.transaction():
        disk.capture.flush()
        database.set_fact("journal", journal)
    restore = Restore(journal, disk)
    with ExitStack() as until_recorded:
        with restore.folders_open():
            try:
                restore.stage(steps)
            except BaseException as error:
                restore.sweep()
                database.set_fact("journal", None)
                if isinstance(error, OSError):
                    raise OpendotError(
                        f"Could not write {error.filename}: {error.strerror}. Nothing was changed.",
                        "Try again once that is put right.",
                    ) from error
                raise
            until_recorded.enter_context(_deaf_to_ctrl_c())
            _switch(restore, steps)
        restore.set_folder_modes(steps)
        position = _record(journal, restore.failed, tracker)
    if restore.failed:
        reasons = some([f"{path} ({reason})" for path, reason in restore.failed.items()])
        rest = " The rest was done, and is recorded." if len(restore.failed) < len(steps) else ""
        raise OpendotError(f"Could not change {reasons}.{rest}", "Try again once that is put right.")
    return position


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Once names are being switched, finishing is quicker and clearer than stopping half way."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or handler is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _switch(restore: Restore, steps: list[Step]) -> None:
    try:
        restore.switch(steps)
    except Torn as error:
        raise OpendotError(
            f"Could not finish writing {error.filename}: {error.strerror}. Its content is safe in the store.",
            "opendot finishes it the next time it starts.",
        ) from error
    if restore.failed:
        restore.sweep()


def resume(journal: Journal, tracker: Tracker) -> int:
    """Finishes what was cut off. A path that the user has changed since is left as they made it."""
    with closing(Storing(tracker.index.database, None, verify=True)) as capture:
        disk = Disk(tracker.scope, capture)
        restore = Restore(journal, disk)
        with restore.folders_open():
            restore.sweep()
            steps = [rest for step in journal.steps if (rest := _rest_of(step, disk, restore))]
            capture.flush()
            try:
                restore.stage(steps)
            except (OSError, OpendotError) as error:
                restore.sweep()
                if any(step.how is How.IN_PLACE for step in steps):
                    raise
                # Giving up beats blocking every later command; what is left can be undone again.
                restore.failed.update(
                    (step.path, str(error)) for step in steps if not step.before.same(step.after)
                )
                steps = []
            _switch(restore, steps)
        restore.set_folder_modes(steps)
    return _record(replace(journal, entry=replace(journal.entry, interrupted=True)), restore.failed, tracker)


def _rest_of(step: Step, disk: Disk, restore: Restore) -> Step | None:
    now, after = disk.state(step.path), step.after
    if step.how is How.FOLLOW:
        return None
    if now.kind is after.kind is Kind.FOLDER:
        return Step(step.path, now, after, How.MODE)
    if (
        now.kind is after.kind
        and now.data == after.data
        and (step.how is How.REPLACE or now.mode == after.mode)
    ):
        return None
    half_way = now.kind is Kind.ABSENT and (step.before.kind is Kind.FOLDER) != (after.kind is Kind.FOLDER)
    opened = now.kind is step.before.kind is Kind.FOLDER
    if (
        now.same(step.before)
        or half_way
        or opened
        or (step.how is How.IN_PLACE and _is_prefix(now, after, disk))
    ):
        return replace(step, before=now)
    restore.failed[step.path] = "edited since"
    return None


def _is_prefix(now: State, target: State, disk: Disk) -> bool:
    start, missing = blake3(), now.size
    for data in disk.capture.contents.stream(target.data):
        start.update(data[:missing])
        missing -= min(missing, len(data))
    return now.kind is Kind.FILE and start.digest() == now.data


def _record(journal: Journal, failed: dict[str, str], tracker: Tracker) -> int:
    index, scope = tracker.index, tracker.scope
    changes, rows, tracked = [], {}, {}
    for step in journal.steps:
        if step.path in failed:
            continue
        after = step.after
        if after.kind is not Kind.ABSENT and (info := _try_lstat(scope.full(step.path))):
            # Content beyond the store's limit was stored only for the journal's sake.
            stored = replace(captured(after.kind, info, after.data), size=after.size)
            after = uncaptured(after.why, info) if after.why else stored
        changes.append(Change(step.path, step.before, after))
        folder = parent(step.path)
        if folder not in tracked:
            tracked[folder] = tracker.tracks(step.path)
        if tracked[folder] and (after == ABSENT or not scope.skips(step.path, after.is_folder)):
            rows[step.path] = after, DISTRUSTED if after.kind is Kind.FILE else 0
        if after.kind is Kind.FOLDER:
            tracked[step.path] = step.path in rows
    marks = [mark for mark in journal.marks if mark[1] not in failed]
    # A redo that fell short leaves its undo standing, so that it can be tried again.
    entry = replace(journal.entry, takes_back=None) if failed else journal.entry
    with index.database.transaction():
        index.save(rows)
        index.database.set_fact("journal", None)
        return Ledger(index.database).append(entry, changes, marks)


def _try_lstat(path: str) -> os.stat_result | None:
    try:
        return lstat(path)
    except OSError:
        return None
