"""A file tool's write. It takes the same journalled path as an undo, and is as safe from crashes."""

import time
from collections.abc import Callable

from msgspec.structs import replace

from opendot.errors import OpendotError
from opendot.history import journal
from opendot.history.disk import Disk
from opendot.history.effects import losses
from opendot.history.plan import DEFAULT_MODE
from opendot.history.recorder import Recorder
from opendot.history.records import Entry, Record
from opendot.history.states import Change, Kind, State, Why, ancestors
from opendot.history.steps import arrange


def write(
    recorder: Recorder, entry: Entry, path: str, produce: Callable[[str | None], bytes], *, at_risk: bool
) -> Record:
    """Replaces one file atomically, and makes the folders above it.

    `produce` gets the file's full path if it exists. Only `at_risk` may overwrite what found no room.
    """
    with recorder.storing(verify=True) as capture:
        disk = Disk(recorder.tracker.scope, capture)
        before = disk.state(path)
        if before.kind not in (Kind.FILE, Kind.ABSENT) and not (at_risk and before.why is Why.NO_ROOM):
            what = before.why.words if before.why else "a folder" if before.is_folder else "a symlink"
            raise OpendotError(f"Cannot write {path}: it is {what}. Nothing was changed.")
        data = produce(None if before.kind is Kind.ABSENT else disk.scope.full(path))
        why = None if capture.fits(len(data)) else Why.NO_ROOM
        mode = DEFAULT_MODE if before.kind is Kind.ABSENT else before.mode & 0o7777
        after = State(Kind.FILE, mode, capture.put(data), len(data), 0, before.inode, before.links, why=why)
        targets = {} if after.same(before) else {path: after}
        for folder in ancestors(path):
            if disk.state(folder).is_folder:
                break
            if disk.state(folder).kind is not Kind.ABSENT:
                raise OpendotError(f"Cannot write {path}: {folder} is not a folder. Nothing was changed.")
            targets[folder] = State(Kind.FOLDER, DEFAULT_MODE)
        steps = arrange(targets, disk, recorder.tracker.index)
        entry = replace(entry, time=time.time(), escapes=losses([Change(path, before, after)]))
        return recorder.ledger.at(journal.carry_out(entry, steps, [], disk, recorder.tracker))
