"""Reading one file into the store, within the store's limit."""

import errno
import os
import stat
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from blake3 import blake3

from opendot.history.contents import Contents
from opendot.history.database import PAGE, Database
from opendot.history.packing import LARGEST_CHUNK, Packer
from opendot.history.states import ABSENT, Kind, State, Why, captured, uncaptured

DISTRUSTED = -1
"""In place of a ctime: the file has to be read again, whatever stat says."""

_TICK = 30_000_000
_WORTH_WAITING = 64 * 2**20
_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
_OUR_FAULT = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)


def settled(ctime: int, now: int) -> bool:
    """Whether a write after `now` is sure to change this ctime. Whole seconds betray a coarse clock."""
    return now - ctime > (_TICK if ctime % 1_000_000_000 else 2_100_000_000)


def lstat(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError as error:
        if error.errno in _GONE:
            return None
        raise


class Capture:
    """Turns paths into states. This one only hashes, for previews; `Storing` keeps the content too."""

    def __init__(self, database: Database) -> None:
        self.contents = Contents(database)
        self._sources: dict[bytes, str | bytes] = {}

    def path(self, path: str, info: os.stat_result | None, earlier: State = ABSENT) -> tuple[State, int]:
        """The state of what `info` found at `path`, and the ctime under which it may be trusted."""
        if info is None:
            return ABSENT, 0
        if stat.S_ISREG(info.st_mode):
            return self.file(path, info.st_size, info.st_ctime_ns, earlier)
        if stat.S_ISDIR(info.st_mode):
            return captured(Kind.FOLDER, info), 0
        if not stat.S_ISLNK(info.st_mode):
            return uncaptured(Why.SPECIAL, info), 0
        try:
            return captured(Kind.LINK, info, os.fsencode(os.readlink(path))), 0
        except OSError as error:
            if error.errno not in (*_GONE, errno.EINVAL):
                raise
            return self.path(path, lstat(path), earlier)

    def file(self, path: str, size: int, ctime: int, earlier: State) -> tuple[State, int]:
        """Reads a file that stat has just shown with this size and ctime."""
        try:
            handle = os.open(path, _FLAGS)
        except OSError as error:
            if error.errno in _OUR_FAULT:
                raise
            return self._unreadable(path)
        try:
            if size > _WORTH_WAITING and not settled(ctime, time.time_ns()):
                time.sleep(_TICK / 1e9)  # or the next snapshot would have to read it all again
            for _ in range(3 if size <= LARGEST_CHUNK else 2):
                now = time.time_ns()
                try:
                    read = self._read(handle, path, size, earlier)
                except _Unreadable:
                    return self._unreadable(path)
                info = os.fstat(handle)
                if not stat.S_ISREG(info.st_mode):
                    return self.path(path, lstat(path), earlier)
                if read is None:
                    return uncaptured(Why.NO_ROOM, info), DISTRUSTED
                if info.st_ctime_ns == ctime and info.st_size == read[1]:
                    return captured(Kind.FILE, info, read[0]), ctime if settled(ctime, now) else DISTRUSTED
                size, ctime = info.st_size, info.st_ctime_ns
            assert read is not None
            return captured(Kind.FILE, info, read[0]), DISTRUSTED  # still being written, like a log
        finally:
            os.close(handle)

    def _unreadable(self, path: str) -> tuple[State, int]:
        info = lstat(path)
        if info is not None and stat.S_ISREG(info.st_mode):
            return uncaptured(Why.UNREADABLE, info), DISTRUSTED
        return self.path(path, info)

    def _read(self, handle: int, path: str, size: int, earlier: State) -> tuple[bytes, int] | None:
        """The digest and the number of bytes read, or None if there is no room for them."""
        read = _digest(handle)
        self._sources[read[0]] = path
        return read

    def put(self, data: bytes) -> bytes:
        digest = blake3(data).digest()
        self._sources[digest] = data
        return digest

    def read(self, digest: bytes) -> bytes:
        source = self._sources.get(digest)
        if isinstance(source, str):
            with open(source, "rb") as file:
                return file.read()
        return self.contents.read(digest) if source is None else source

    def expect(self, size: int) -> bool:
        """Whether this many new bytes are sure to fit."""
        return True

    def unlimited(self) -> AbstractContextManager[None]:
        return nullcontext()

    def reserve(self, size: int) -> None:
        """Keeps room for rows that are still to be written."""

    def flush(self) -> None:
        pass

    def close(self) -> None:
        pass


class _Unreadable(Exception):
    """A fault in the user's file, which is left out. A fault in the store stays an OSError, and is fatal."""


def _pread(handle: int, size: int, offset: int) -> bytes:
    try:
        return os.pread(handle, size, offset)
    except OSError as error:
        raise _Unreadable from error


def _digest(handle: int) -> tuple[bytes, int]:
    whole, offset = blake3(), 0
    while data := _pread(handle, 2**20, offset):
        whole.update(data)
        offset += len(data)
    return whole.digest(), offset


def store_size(database: Database) -> int:
    pages: int = database.value("PRAGMA page_count") * PAGE
    return pages + int(database.value("SELECT total(size) FROM packs"))


def store_limit(database: Database, setting: int, size: int | None = None) -> int:
    """The setting, or half of the space that would be free without the store."""
    disk = os.statvfs(database.folder)
    return min(setting, (disk.f_bavail * disk.f_frsize + (size or store_size(database))) // 2)


class Storing(Capture):
    """`expire(bytes, keep)` is asked to make room. A `limit` of None stores whatever the disk takes."""

    def __init__(
        self,
        database: Database,
        limit: int | None,
        expire: Callable[[int, Collection[bytes]], bool] | None = None,
        *,
        verify: bool = False,
    ) -> None:
        self.packer = Packer(database, verify=verify)
        self.contents = self.packer.contents
        self._database = database
        self._setting = limit
        self._vouched_sizes: set[int] = set()
        self._expire = expire
        self._limit = self._full_at = self._reserved = 0
        self._measured = False

    def vouch_for(self, states: Iterable[State]) -> None:
        """Verifies in one go the stored copies of files that are about to be read."""
        sizes = {state.data: state.size for state in states if state.kind is Kind.FILE}
        self.packer.touched |= self.contents.intact(sizes)
        self._vouched_sizes.update(sizes.values())

    def _measure(self) -> None:
        assert self._setting is not None
        self.packer.flush()
        size = store_size(self._database)
        self._limit = store_limit(self._database, self._setting, size)
        # An eighth is kept for the database's log and the ledger's rows, which are never refused.
        spare = min(self._limit // 8, 64 * 2**20)
        self._full_at = self.packer.added + self._limit - spare - size
        self._measured = True

    def expect(self, size: int) -> bool:
        if self._setting is None:
            return True
        if not self._measured:
            self._measure()
        return self._short(size) <= 0

    def _short(self, size: int) -> int:
        # A large file may not take the last of the room, or no small edit after it could be captured.
        return self.packer.added + self._reserved + size + min(size, self._limit // 16) - self._full_at

    def fits(self, size: int) -> bool:
        """Whether there is room, if need be after expiring old content."""
        if self.expect(size):
            return True
        self._measure()
        if self._short(size) > 0 and size < self._limit and self._expire:
            if self._expire(self._short(size), self.packer.touched):
                self._measure()
            else:
                self._expire = None  # files come smallest first, so it would fail for the rest too
        return self._short(size) <= 0

    def _read(self, handle: int, path: str, size: int, earlier: State) -> tuple[bytes, int] | None:
        if size > LARGEST_CHUNK:
            # Hashing alone is much quicker than cutting, and what an undo replaces is nearly always stored.
            if size in self._vouched_sizes and (read := _digest(handle))[0] in self.packer.touched:
                return read
            _pread(handle, 1, 0)
            if not self.expect(size) and self._may_be_stored(size, earlier):
                return self.packer.put_large(handle, self.fits)
            return self.packer.put_large(handle) if self.fits(size) else None
        data = _pread(handle, size + 1, 0)
        if (
            not self.expect(len(data))
            and not self.packer.has(blake3(data).digest())
            and not self.fits(len(data))
        ):
            return None
        return self.packer.put(data), len(data)

    def _may_be_stored(self, size: int, earlier: State) -> bool:
        """Whether a large file may be an edit or a copy, and so add less than its size."""
        return earlier.kind is Kind.FILE or bool(
            self._database.value("SELECT 1 FROM contents WHERE size = ?", size)
        )

    def put(self, data: bytes) -> bytes:
        return self.packer.put(data)

    def read(self, digest: bytes) -> bytes:
        self.packer.flush()
        return self.contents.read(digest)

    @contextmanager
    def unlimited(self) -> Iterator[None]:
        setting, self._setting = self._setting, None
        try:
            yield
        finally:
            self._setting = setting

    def reserve(self, size: int) -> None:
        self._reserved += size

    def flush(self) -> None:
        self.packer.flush()

    def close(self) -> None:
        self.packer.close()
