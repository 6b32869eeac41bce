"""The state of a path, and a change between two states.

Paths are relative to the workspace, with `.` for the workspace itself. A path outside it is absolute.
"""

import os
import stat
from collections.abc import Collection, Iterable, Iterator
from enum import IntEnum, StrEnum
from typing import Literal

import msgspec

ROOT = "."


class Kind(IntEnum):
    ABSENT = 0
    FILE = 1
    FOLDER = 2
    LINK = 3
    UNCAPTURED = 4


class Why(StrEnum):
    """Why a path is uncaptured. The values are stored."""

    DEPENDENCY = "dependency"
    CACHE = "cache"
    SKIPPED = "skipped"
    NO_ROOM = "no-room"
    UNREADABLE = "unreadable"
    SPECIAL = "special"
    OWN = "own"
    FORGOTTEN = "forgotten"

    @property
    def words(self) -> str:
        return _WORDS[self]


_WORDS = {
    Why.DEPENDENCY: "a dependency folder",
    Why.CACHE: "a cache",
    Why.SKIPPED: "left out by a skip rule",
    Why.NO_ROOM: "too large for the room left in the store",
    Why.UNREADABLE: "not readable",
    Why.SPECIAL: "a socket, pipe or device",
    Why.OWN: "opendot's own home",
    Why.FORGOTTEN: "forgotten on request",
}


class State(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """The order of the fields is part of the store's format."""

    kind: Kind
    mode: int = 0
    """Permission bits. An uncaptured path keeps its type bits too."""
    data: bytes = b""
    """A file's digest, or a link's target."""
    size: int = 0
    mtime: int = 0
    inode: int = 0
    links: int = 1
    owner: int = -1
    group: int = -1
    why: Why | None = None

    @property
    def is_folder(self) -> bool:
        """True for an uncaptured folder too."""
        return self.kind is Kind.FOLDER or stat.S_ISDIR(self.mode)

    def same(self, other: "State") -> bool:
        """Whether nothing that counts as an edit lies between the two. A captured mtime never counts."""
        if self.kind is not other.kind:
            return False
        if self.kind is not Kind.UNCAPTURED:
            return self.mode == other.mode and self.data == other.data
        if self.why in (Why.CACHE, Why.OWN, Why.SPECIAL):
            return self.why is other.why
        return self.mode == other.mode and self.looks_like(other)

    def looks_like(self, other: "State") -> bool:
        """The best that can be said without content: the same inode, not written since."""
        known = self.inode != 0
        return known and (self.inode, self.size, self.mtime) == (other.inode, other.size, other.mtime)


ABSENT = State(Kind.ABSENT)
encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(State).decode


def captured(kind: Kind, info: os.stat_result, data: bytes = b"") -> State:
    mode = 0 if kind is Kind.LINK else info.st_mode & 0o7777
    links = info.st_nlink if kind is Kind.FILE else 1
    return State(
        kind, mode, data, info.st_size, info.st_mtime_ns, info.st_ino, links, info.st_uid, info.st_gid
    )


def uncaptured(why: Why, info: os.stat_result) -> State:
    return State(
        Kind.UNCAPTURED,
        info.st_mode,
        b"",
        info.st_size,
        info.st_mtime_ns,
        info.st_ino,
        1,
        info.st_uid,
        info.st_gid,
        why,
    )


class Change(msgspec.Struct, frozen=True, gc=False):
    path: str
    before: State
    after: State
    incidental: bool = False
    """A by-product, such as a cache. It is undone with its action, but is not shown and never conflicts."""

    @property
    def change(self) -> Literal["added", "modified", "deleted"]:
        if self.before.kind is Kind.ABSENT:
            return "added"
        return "deleted" if self.after.kind is Kind.ABSENT else "modified"


def parent(path: str) -> str:
    folder, slash, _ = path.rpartition("/")
    return folder or slash or ROOT


def child(folder: str, name: str) -> str:
    return name if folder == ROOT else f"{folder}/{name}"


def ancestors(path: str) -> Iterator[str]:
    """The folders above `path`, nearest first."""
    while path not in (ROOT, "/"):
        path = parent(path)
        yield path


def with_ancestors(paths: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for path in paths:
        while path not in found:
            found.add(path)
            path = parent(path)
    return found


def within(path: str, folders: Collection[str]) -> bool:
    """Whether `path` is one of `folders`, or lies under one."""
    return bool(folders) and (path in folders or any(above in folders for above in ancestors(path)))


def top_down(path: str) -> tuple[bool, str]:
    """A sort key that puts each folder before what it holds."""
    return path != ROOT, path
