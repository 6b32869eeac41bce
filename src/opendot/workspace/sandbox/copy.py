"""The copy of a workspace, and what has changed in it since it was made."""

import os
import stat
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import BinaryIO

from blake3 import blake3

from opendot.history import git
from opendot.history.lines import LARGEST_TEXT, is_text
from opendot.history.scope import in_cache
from opendot.history.states import ABSENT, ROOT, Change, Kind, State, Why, captured, child, uncaptured

_PIECE = 1 << 20


def walk(
    root: Path, top: str = ROOT, skip: Callable[[str], bool] = lambda _: False
) -> Iterator[tuple[str, os.stat_result]]:
    """Each path under `top`, a folder before what it holds. It is listed only after it was yielded."""
    pending = [top]
    while pending:
        folder = pending.pop()
        try:
            names = os.listdir(f"{root}/{folder}")
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            continue
        for path in (child(folder, name) for name in names):
            try:
                info = os.lstat(f"{root}/{path}")
            except (FileNotFoundError, PermissionError):
                continue
            if not skip(path):
                yield path, info
                if stat.S_ISDIR(info.st_mode):
                    pending.append(path)


def state_of(path: Path | str, take: Callable[[bytes], object] = len) -> State:
    """Reads a path's state without following a symlink. `take` gets a file's content on the way."""
    try:
        info = os.lstat(path)
        if stat.S_ISDIR(info.st_mode):
            return captured(Kind.FOLDER, info)
        if stat.S_ISLNK(info.st_mode):
            return captured(Kind.LINK, info, os.readlink(os.fsencode(path)))
        if not stat.S_ISREG(info.st_mode):
            return uncaptured(Why.SPECIAL, info)
        fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except (FileNotFoundError, NotADirectoryError):
        return ABSENT
    except PermissionError:
        return State(Kind.UNCAPTURED, why=Why.UNREADABLE)
    with open(fd, "rb", buffering=0) as file:
        digest = blake3()
        while piece := file.read(min(_PIECE, info.st_size + 4096)):
            digest.update(piece)
            take(piece)
    return captured(Kind.FILE, info, digest.digest())


class Copy:
    """Everything but hidden paths, unreadable files, sockets, pipes and devices. It lies in `folder`."""

    def __init__(self, original: Path, folder: Path, hidden: Collection[Path]) -> None:
        self.original = original
        self.root = folder / "copy" / original.name
        self.base: dict[str, State] = {}
        """Each path's state as it was copied."""
        self._hidden = {str(path.relative_to(original)) for path in hidden if original in path.parents}
        self._spool = folder / "base"
        self._kept: dict[bytes, tuple[int, int]] = {}
        self._ctimes: dict[str, int] = {}
        self.root.mkdir(parents=True)
        with self._spool.open("wb") as spool:
            for path, info in walk(original, skip=self._hidden.__contains__):
                self._copy(path, info, spool)
        for path, state in reversed(self.base.items()):
            if state.kind is Kind.FOLDER:
                os.chmod(f"{self.root}/{path}", state.mode)
        # A file that was copied within this tick of the clock could change without its ctime showing it.
        self._spool.touch()
        self._finished = self._spool.stat().st_ctime_ns

    def content(self, state: State) -> bytes | None:
        """What a file held when it was copied, if it is of a kind that a merge can use."""
        if state.data not in self._kept:
            return None
        start, size = self._kept[state.data]
        with self._spool.open("rb") as spool:
            spool.seek(start)
            return spool.read(size)

    def changes(self) -> list[Change]:
        """What differs from `base`, a folder before what it holds. Nothing may be writing to the copy."""
        now: dict[str, State] = {}
        untouched = set()
        self.root.chmod(0o700)
        for path, info in walk(self.root, skip=self._hidden.__contains__):
            if self._ctimes.get(path) == info.st_ctime_ns < self._finished:
                untouched.add(path)
                continue
            place = f"{self.root}/{path}"
            needed = 0o500 if stat.S_ISDIR(info.st_mode) else 0o400
            if info.st_mode & needed != needed:
                os.chmod(place, info.st_mode | needed)
            state = state_of(place)
            if state.why is Why.UNREADABLE:  # Not knowing what it holds must not read as a deletion.
                raise PermissionError(f"{path} cannot be read in the copy")
            if state.kind is not Kind.UNCAPTURED:
                now[path] = captured(state.kind, info, state.data)
        changes = (
            Change(path, self.base.get(path, ABSENT), now.get(path, ABSENT))
            for path in sorted((self.base.keys() - untouched) | now.keys())
        )
        return [
            change
            for change in changes
            if not self.unchanged(self.root, change.path, change.after)
            and (change.after is ABSENT or not in_cache(change.path))
        ]

    def unchanged(self, root: Path, path: str, state: State) -> bool:
        """Whether `state`, which `path` has under `root`, is as copied. `git status` changes nothing."""
        base = self.base.get(path, ABSENT)

        def read(digest: bytes) -> bytes:
            return (self.content(base) or b"") if digest == base.data else (root / path).read_bytes()

        return base.same(state) or git.same_index(path, base, state, read)

    def _copy(self, path: str, info: os.stat_result, spool: BinaryIO) -> None:
        source, target = f"{self.original}/{path}", f"{self.root}/{path}"
        if stat.S_ISREG(info.st_mode):
            self._copy_file(path, source, target, spool)
        elif (state := state_of(source)).kind is Kind.FOLDER:
            os.mkdir(target)
            self.base[path] = state
        elif state.kind is Kind.LINK:
            os.symlink(state.data, os.fsencode(target))
            self.base[path] = state

    def _copy_file(self, path: str, source: str, target: str, spool: BinaryIO) -> None:
        with open(target, "x+b") as file:
            state = state_of(source, file.write)
            if state.kind is not Kind.FILE:
                os.unlink(target)
                return
            part = git.part_of(path)
            is_index = part is not None and part.role is git.Role.INDEX
            if state.data not in self._kept and (is_index or (part is None and state.size <= LARGEST_TEXT)):
                file.seek(0)
                if is_text(data := file.read()) or is_index:
                    self._kept[state.data] = spool.tell(), spool.write(data)
            file.flush()
            os.chmod(file.fileno(), state.mode)
            os.utime(file.fileno(), ns=(state.mtime, state.mtime))  # So that build tools see no change.
            self._ctimes[path] = os.fstat(file.fileno()).st_ctime_ns
        self.base[path] = state
