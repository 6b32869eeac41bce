"""Carrying out steps on the workspace, under a journal. Undo, redo and file tools all write this way.

The order is what makes it safe:
1. The journal is committed, with every content that the steps need or replace.
2. Each new file is written, verified and synced under a temporary name. A failure up to here, such as a
   full disk or damaged content, leaves the workspace as it was.
3. Names are switched, each atomically.
4. The record replaces the journal.
"""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain

import msgspec

from opendot.history import durable
from opendot.history.capture import lstat
from opendot.history.contents import Damaged
from opendot.history.disk import Disk
from opendot.history.ledger import Mark
from opendot.history.ownership import copy_attributes, give, may_remove
from opendot.history.plan import DEFAULT_MODE
from opendot.history.records import Entry
from opendot.history.scope import Scope
from opendot.history.states import ROOT, Kind, State, Why, ancestors, parent
from opendot.history.steps import How, Step, moves

_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_BATCH, _THREADS = 200, 8


class Journal(msgspec.Struct, frozen=True):
    entry: Entry
    steps: list[Step]
    marks: list[Mark]
    token: str
    staging: dict[str, str]
    """For each folder that gets new files, the nearest one that exists throughout."""
    closed: dict[str, int]
    """Folders that have to be opened for writing, and the modes to give them back."""


def new_journal(entry: Entry, steps: list[Step], marks: list[Mark], scope: Scope) -> Journal:
    unsteady = {step.path for step in steps if step.how is not How.MODE}
    staging, closed = {}, {}
    for folder in {parent(step.path) for step in steps if step.how in (How.REPLACE, How.LINK, How.IN_PLACE)}:
        steady = (above for above in [folder, *ancestors(folder)] if above not in unsteady)
        staging[folder] = next(steady, os.path.dirname(scope.root))
        for path in (folder, staging[folder]):
            if not os.access(scope.full(path), os.W_OK | os.X_OK):
                with suppress(OSError):
                    if stat.S_ISDIR(mode := os.lstat(scope.full(path)).st_mode):
                        closed[path] = stat.S_IMODE(mode)
    return Journal(entry, steps, marks, os.urandom(6).hex(), staging, closed)


class Torn(OSError):
    """A file was left half rewritten, so the journal has to stay."""


class Restore:
    def __init__(self, journal: Journal, disk: Disk) -> None:
        scope, self._journal, self._contents = disk.scope, journal, disk.capture.contents
        self._full = scope.full
        self._temporary = {
            step.path: f"{scope.full(journal.staging[parent(step.path)])}/.opendot-{journal.token}-{number}"
            for number, step in enumerate(journal.steps)
            if step.how in (How.REPLACE, How.LINK, How.IN_PLACE) and step.after.kind in (Kind.FILE, Kind.LINK)
        }
        self._ctimes = disk.ctimes
        """From when each path was stored."""
        self._moved_from: dict[str, Step] = {}
        self.failed: dict[str, str] = {}

    def sweep(self) -> None:
        for path in self._temporary.values():
            with suppress(OSError):
                os.unlink(path)

    @contextmanager
    def folders_open(self) -> Iterator[None]:
        modes = dict(self._journal.closed)
        for folder, mode in modes.items():
            with suppress(OSError):
                os.chmod(self._full(folder), mode | 0o700)
        try:
            yield
        finally:
            for folder, mode in modes.items():
                with suppress(OSError):
                    info = os.lstat(self._full(folder))
                    if stat.S_ISDIR(info.st_mode) and stat.S_IMODE(info.st_mode) == mode | 0o700:
                        os.chmod(self._full(folder), mode)

    def stage(self, steps: list[Step]) -> None:
        """A file that was only moved is given a second name, which copies nothing and keeps all that it has."""
        self._moved_from = moves(steps)
        linked = {step.path for step in steps if step.how is How.LINK}.union(self._moved_from)
        staged = [step for step in steps if step.path in self._temporary]
        files = [step for step in staged if step.after.kind is Kind.FILE and step.path not in linked]
        rest = [(step, None) for step in staged if step.after.kind is Kind.LINK or step.path in linked]
        streams = self._contents.streams([step.after.data for step in files])
        written: dict[str, str] = {}
        with durable.flushing(self._full(ROOT), len(files)):
            for step, stream in chain(((files[at], stream) for at, stream in streams), rest):
                try:
                    self._stage(step, stream, written)
                except Damaged as error:
                    raise Damaged(f"The stored content of {step.path}") from error
                except OSError as error:
                    raise OSError(error.errno, error.strerror, step.path) from error
        durable.sync(written.values())

    def _stage(self, step: Step, stream: Iterator[memoryview] | None, written: dict[str, str]) -> None:
        temporary = self._temporary[step.path]
        if step.after.kind is Kind.LINK:
            os.symlink(step.after.data, temporary)
            with suppress(OSError):
                os.lchown(temporary, step.after.owner, step.after.group)
            return
        if stream or not self._link(step, temporary, written):
            self._write(step, temporary, stream or self._contents.stream(step.after.data))
        written[step.path] = temporary

    def _link(self, step: Step, temporary: str, written: dict[str, str]) -> bool:
        """False where a link cannot be made, and a copy has to do."""
        try:
            if not may_remove(step.after, os.path.dirname(temporary)):
                return False
            if going := self._moved_from.get(step.path):
                self._confirm(going, going.before)
                os.link(self._full(going.path), temporary)
                self._ctimes[going.path] = os.lstat(temporary).st_ctime_ns
            else:
                os.link(written.get(step.source) or self._full(step.source), temporary)
        except OSError:
            return False
        return True

    def _write(self, step: Step, temporary: str, stream: Iterator[memoryview]) -> None:
        before, after = step.before, step.after
        handle = os.open(temporary, _CREATE, 0o666 if after.mode == DEFAULT_MODE else 0o600)
        try:
            durable.write_stream(handle, stream)
            in_place = before.kind is Kind.FILE or before.why is Why.NO_ROOM
            if in_place:
                copy_attributes(self._full(step.path), handle)
            give(handle, before if in_place else after)
            if after.mode != DEFAULT_MODE:
                os.fchmod(handle, after.mode)  # after chown, which clears setuid and setgid
            if not in_place and after.inode:
                os.utime(handle, ns=(after.mtime, after.mtime))
        finally:
            os.close(handle)

    def switch(self, steps: list[Step]) -> None:
        """Goes on past a path that fails, and notes it in `failed`."""
        going = [
            step
            for step in steps
            if step.before.kind is not Kind.ABSENT and step.how in (How.REPLACE, How.LINK)
            if step.after.kind is Kind.ABSENT
            or (step.before.kind is Kind.FOLDER) != (step.after.kind is Kind.FOLDER)
        ]
        self._at_once(self._remove, [step for step in going if step.before.kind is not Kind.FOLDER])
        self._in_turn(self._remove, [step for step in reversed(going) if step.before.kind is Kind.FOLDER])
        coming = [step for step in steps if step.after.kind is not Kind.ABSENT]
        self._in_turn(self._put, [step for step in coming if not _replaces_a_file(step)])
        self._at_once(self._put, [step for step in coming if _replaces_a_file(step)])
        touched = {parent(step.path) for step in steps if step.path != ROOT}
        durable.sync(list(filter(_is_folder, map(self._full, touched))))

    def set_folder_modes(self, steps: list[Step]) -> None:
        folders = [
            step for step in steps if step.after.kind is Kind.FOLDER and step.after.mode != DEFAULT_MODE
        ]
        self._in_turn(self._finish_folder, folders[::-1])

    def _finish_folder(self, step: Step) -> None:
        if step.how is not How.MODE:
            give(self._full(step.path), step.after)
            os.utime(self._full(step.path), ns=(step.after.mtime, step.after.mtime))
        os.chmod(self._full(step.path), step.after.mode)

    def _in_turn(self, do: Callable[[Step], None], steps: list[Step]) -> None:
        for step in steps:
            if step.path not in self.failed:
                try:
                    do(step)
                except Torn:
                    raise
                except OSError as error:
                    self.failed[step.path] = error.strerror or str(error)

    def _at_once(self, do: Callable[[Step], None], steps: list[Step]) -> None:
        """For steps that do not depend on each other. Freeing a file's blocks mostly waits for the disk."""
        if len(steps) <= _BATCH:
            self._in_turn(do, steps)
            return
        from concurrent.futures import ThreadPoolExecutor

        batches = [steps[start : start + _BATCH] for start in range(0, len(steps), _BATCH)]
        with ThreadPoolExecutor(_THREADS, "opendot-restore") as pool:
            list(pool.map(partial(self._in_turn, do), batches))

    def _confirm(self, step: Step, before: State) -> None:
        """The last look before bytes are destroyed: they must still be the ones that were stored."""
        info = lstat(self._full(step.path))
        if before.kind is Kind.ABSENT or info is None:
            unchanged = info is None
        else:
            unchanged = (info.st_ino, info.st_size, info.st_mtime_ns) == (
                before.inode,
                before.size,
                before.mtime,
            )
            # Our own work on one name of a file moves the ctime of all.
            unchanged &= before.links > 1 or info.st_ctime_ns == self._ctimes.get(step.path)
        if not unchanged:
            raise OSError("it changed at that very moment")

    def _remove(self, step: Step) -> None:
        if step.before.kind is Kind.FOLDER:
            os.rmdir(self._full(step.path))
        else:
            self._confirm(step, step.before)
            os.unlink(self._full(step.path))

    def _put(self, step: Step) -> None:
        path = self._full(step.path)
        if self.failed and any(folder in self.failed for folder in ancestors(step.path)):
            raise OSError("the folder above it could not be restored")
        if (going := self._moved_from.get(step.path)) and going.path in self.failed:
            raise OSError("it could not be moved back")  # or one file would be left with two names
        if step.after.kind is Kind.FOLDER:
            if step.how is not How.MODE:
                os.mkdir(path, 0o777 if step.after.mode == DEFAULT_MODE else 0o700)
        elif step.how is How.MODE:
            os.chmod(path, step.after.mode)
        elif step.how is How.IN_PLACE:
            self._confirm(step, step.before)
            self._rewrite(step)
        elif step.how is not How.FOLLOW:
            self._confirm(step, State(Kind.ABSENT) if step.before.kind is Kind.FOLDER else step.before)
            os.replace(self._temporary[step.path], path)

    def _rewrite(self, step: Step) -> None:
        """Truncates first, so that whatever a crash leaves is a prefix of the target and can be told for one."""
        os.unlink(self._temporary[step.path])  # it proved the content, and held the room for it
        handle = os.open(self._full(step.path), os.O_WRONLY | os.O_NOFOLLOW | os.O_TRUNC)
        try:
            durable.write_stream(handle, self._contents.stream(step.after.data))
            durable.sync_handle(handle)
        except OSError as error:
            raise Torn(error.errno, error.strerror, step.path) from error
        finally:
            os.close(handle)
        if step.after.mode != step.before.mode:
            os.chmod(self._full(step.path), step.after.mode)


def _replaces_a_file(step: Step) -> bool:
    return step.how in (How.REPLACE, How.LINK) and step.before.kind is step.after.kind is Kind.FILE


def _is_folder(path: str) -> bool:
    try:
        return stat.S_ISDIR(os.lstat(path).st_mode)
    except OSError:
        return False
