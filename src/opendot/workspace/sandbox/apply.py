"""Brings a sandbox's changes into the real workspace, in which the user may have gone on working."""

import errno
import itertools
import os
import shutil
import stat
from collections.abc import Callable, Collection, Sequence
from contextlib import closing, suppress
from functools import partial
from io import BytesIO
from pathlib import Path

from opendot.history.lines import LARGEST_TEXT
from opendot.history.merge import merge
from opendot.history.scope import Scope, in_cache
from opendot.history.states import ABSENT, ROOT, Change, Kind, State, parent, within
from opendot.history.units import databases
from opendot.history.writers import writer_of
from opendot.workspace.sandbox.copy import Copy, state_of
from opendot.workspace.sandbox.removal import Freeing
from opendot.workspace.sandbox.repositories import spare_repositories

_CHANGED = "was changed here during the run"
_SKIPPED = "is left out of history, so that no change to it could be undone"
_OPEN = "is open for writing in a running program"
_Stamp = tuple[int, ...] | None


class Application:
    """Each path is looked at just before it is changed, and no symlink is ever followed.

    The user's version of a path is replaced only if it is the one that was copied, or merges cleanly.
    Otherwise it stays, and the sandbox's is put beside it. `uncaptured` is what history could not save.
    """

    def __init__(
        self, copy: Copy, scope: Scope, notice: Callable[[str], None], uncaptured: Collection[str] = ()
    ) -> None:
        self._copy = copy
        self._root = copy.original
        self._scope = scope
        self._notice = notice
        self._uncaptured = uncaptured
        self._folders = {ROOT: self._root}
        self._modes: dict[Path, int] = {}
        self._freeing = Freeing()

    def run(self, changes: Sequence[Change]) -> None:
        changes = spare_repositories(self._copy, changes, self._notice)
        try:
            with closing(self._freeing):
                changes = self._spare_databases(changes)
                for change in reversed(changes):
                    if change.before.kind not in (Kind.ABSENT, change.after.kind):
                        self._remove(change)
                for change in changes:
                    if change.after.kind is Kind.FOLDER:
                        self._make_folder(change)
                    elif change.after.kind is not Kind.ABSENT:
                        self._put(change)
        finally:
            for folder in sorted(self._modes, reverse=True):
                folder.chmod(self._modes[folder])

    def _spare_databases(self, changes: list[Change]) -> list[Change]:
        """The other changes, after putting the sandbox's version of each database that is in use beside it.

        A SQLite file is one unit with its log, which may hold the user's latest rows. A mix is corrupt.
        """
        spared: set[str] = set()
        for base, members in databases((change.path for change in changes), self._scope).items():
            states = {path: state_of(self._root / path) for path in members if not path.endswith("-shm")}
            # Merely opening a database leaves an empty log.
            reasons = (self._protected(path, now) for path, now in states.items() if path == base or now.size)
            if (why := next(filter(None, reasons), None)) is None:
                continue
            spared.update(members)
            theirs = {
                path: state
                for path in states
                if (state := state_of(self._copy.root / path)).kind is Kind.FILE
            }
            if not theirs:
                self._notice(f"{base} {why}. The sandbox deleted it; it was kept.")
                continue
            beside = self._beside(self._folder(parent(base)) / os.path.basename(base))
            for path, state in theirs.items():
                place = Path(f"{beside}{path.removeprefix(base)}")
                self._write(place, self._copy.root / path, state, state.mode)
            self._tell(base, why, beside)
        return [change for change in changes if change.path not in spared]

    def _remove(self, change: Change) -> None:
        place = self._root / change.path
        if os.path.realpath(place.parent) != str(place.parent):
            return
        seen = _stamp(place)
        if (now := state_of(place)) is ABSENT:
            return
        if now.kind is Kind.FOLDER and change.before.kind is Kind.FOLDER:
            self._unlock(place.parent)
            if not self._remove_folder(place):
                self._freeing.settle()  # On NFS a removed file has a name for as long as it is held.
                self._remove_folder(place)
            return
        if (why := self._protected(change.path, now)) is None:
            self._unlock(place.parent)
            with self._freeing.later(place):
                if _stamp(place) == seen:
                    place.unlink()
                    return
        if change.after is ABSENT and not in_cache(change.path):
            self._notice(f"{change.path} {why or _CHANGED}. The sandbox deleted it; it was kept.")

    def _remove_folder(self, place: Path) -> bool:
        """False if it is not empty."""
        try:
            with self._freeing.later(place):
                place.rmdir()
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
            return False
        self._modes.pop(place, None)
        return True

    def _make_folder(self, change: Change) -> None:
        now = state_of(self._root / change.path)
        folder = self._folder(change.path)
        if now.kind is not Kind.FOLDER or self._modes.get(folder, now.mode) == change.before.mode:
            self._modes[folder] = change.after.mode

    def _put(self, change: Change) -> None:
        path, before, after = change.path, change.before, change.after
        place = self._folder(parent(path)) / os.path.basename(path)
        seen = _stamp(place)
        now, source = state_of(place), self._copy.root / path
        if now.same(after):
            return
        expected_absent = now is ABSENT and (before.kind is not after.kind or place != self._root / path)
        why = None if expected_absent else self._protected(path, now)
        written = False
        if why is None:
            written = self._write(place, source, after, after.mode, seen)
        elif why is _CHANGED and (merged := self._merged(change, place, now)) is not None:
            mode = after.mode if now.mode == before.mode else now.mode
            written = self._write(place, merged, after, mode, seen)
        while not written:
            if written := self._write(beside := self._beside(place), source, after, after.mode):
                self._tell(path, why or _CHANGED, beside)

    def _protected(self, path: str, now: State) -> str | None:
        """Why what is at `path` may not be replaced."""
        if now.kind in (Kind.FILE, Kind.LINK) and (self._scope.skips(path) or within(path, self._uncaptured)):
            return _SKIPPED
        if now.kind is Kind.FILE and writer_of(str(self._root / path)):
            return _OPEN  # What it writes from now on would go to a file that no longer has a name.
        if now.kind is Kind.FOLDER or not self._copy.unchanged(self._root, path, now):
            return _CHANGED
        return None

    def _merged(self, change: Change, place: Path, now: State) -> bytes | Path | None:
        """The content with both sides' edits, or the file that has it."""
        before, after, source = change.before, change.after, self._copy.root / change.path
        if not (before.kind is after.kind is now.kind is Kind.FILE):
            return None
        if now.data in (before.data, after.data):
            return source
        if after.data == before.data:
            return place
        base = self._copy.content(before)
        if base is None or max(now.size, after.size) > LARGEST_TEXT:
            return None
        return merge(base, place.read_bytes(), source.read_bytes())

    def _write(
        self, place: Path, content: bytes | Path, state: State, mode: int, seen: _Stamp = None
    ) -> bool:
        """False if `place` is no longer as it was `seen`. Writing takes long enough for the user to save."""
        self._unlock(place.parent)
        new = place.with_name(f".opendot-{os.urandom(6).hex()}")
        try:
            if state.kind is Kind.LINK:
                os.symlink(state.data, bytes(new))
            else:
                with open(new, "xb", opener=partial(os.open, mode=0o600)) as file:
                    with BytesIO(content) if isinstance(content, bytes) else content.open("rb") as source:
                        shutil.copyfileobj(source, file)
                    file.flush()
                    if place.is_file() and not place.is_symlink():
                        _inherit(place, new)
                        os.fsync(file.fileno())
                # What the container made must not run with the user's identity for whoever starts it.
                new.chmod(mode & ~(stat.S_ISUID | stat.S_ISGID))
            with self._freeing.later(place):
                if _stamp(place) == seen:
                    new.replace(place)
                    return True
        except BaseException:
            new.unlink(missing_ok=True)
            raise
        new.unlink()
        return False

    def _folder(self, path: str) -> Path:
        """The real folder for this path's entries: made if missing, and beside whatever took its name."""
        if path not in self._folders:
            place = self._folder(parent(path)) / os.path.basename(path)
            if place.is_symlink() or (place.exists() and not place.is_dir()):
                place = self._beside(place)
                self._tell(path, _CHANGED, place)
            if not place.exists():
                self._unlock(place.parent)
                place.mkdir()
            self._folders[path] = place
        return self._folders[path]

    def _unlock(self, folder: Path) -> None:
        if not os.access(folder, os.W_OK):
            self._modes.setdefault(folder, mode := stat.S_IMODE(folder.stat().st_mode))
            folder.chmod(mode | stat.S_IWUSR)

    def _beside(self, place: Path) -> Path:
        marks = itertools.chain([".sandbox"], (f".sandbox-{n}" for n in itertools.count(2)))
        names = (place.with_name(place.name + mark) for mark in marks)
        copied = self._copy.root / place.parent.relative_to(self._root)
        return next(
            name for name in names if not (os.path.lexists(name) or os.path.lexists(copied / name.name))
        )

    def _tell(self, path: str, why: str, beside: Path) -> None:
        self._notice(f"{path} {why}. It was kept; the sandbox's is in {beside.relative_to(self._root)}.")


def _stamp(place: Path) -> _Stamp:
    """What any save changes. None if nothing can be seen there."""
    try:
        info = place.lstat()
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None
    return info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns


def _inherit(old: Path, new: Path) -> None:
    """Gives `new` the owner and extended attributes of the file that it replaces."""
    info = old.stat()
    with suppress(PermissionError):
        os.chown(new, info.st_uid, info.st_gid)
    shutil.copystat(old, new)
    os.utime(new)
