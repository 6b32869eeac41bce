"""What history knows about the inside of a repository."""

import re
import struct
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from opendot.history.contents import Damaged
from opendot.history.states import ROOT, Kind, State


class Role(Enum):
    REPOSITORY = auto()
    OBJECT = auto()
    REF = auto()
    INDEX = auto()
    NOTE = auto()
    """Reflogs and scraps: a later version of one is simply kept."""
    SETTING = auto()
    """Config, hooks and the like, which are ordinary files."""
    PROGRESS = auto()
    """The state of a merge or a rebase."""


class Part(NamedTuple):
    repository: str
    name: str
    role: Role


_ROLES = {
    Role.OBJECT: r"(?:objects|lfs|annex)(?:/.*)?|sharedindex\.\w+",
    Role.REF: r"HEAD|packed-refs|shallow|(?:refs|reftable)(?:/.*)?|logs/refs/stash",
    Role.INDEX: r"index",
    Role.NOTE: r"logs(?:/.*)?|(?:ORIG|FETCH)_HEAD|\w+_EDITMSG|AUTO_MERGE|gc\.\w+|info/refs",
    Role.PROGRESS: r"(?:MERGE|CHERRY_PICK|REVERT)_HEAD|(?:rebase-\w+|sequencer)(?:/.*)?|[^/]+\.lock",
    Role.SETTING: r"config(?:\.worktree)?|description|(?:hooks|info)(?:/.*)?",
}
_KNOWN = "|".join(f"(?P<{role.name}>{pattern})" for role, pattern in _ROLES.items())
_OBJECT_ANYWHERE = r"(?s)(?:(.*)/)?(objects/(?:[0-9a-f]{2}/[0-9a-f]{38,62}|pack/pack-[0-9a-f]{40,}\.\w+))"
_PART = rf"(?s)(?P<inner>(?:modules/.+?|worktrees/[^/]+)/)??(?P<name>{_KNOWN})"


def part_of(path: str) -> Part | None:
    """Where a path stands in a repository. A submodule or a worktree is a repository of its own."""
    if ".git" not in path and "objects/" not in path:
        return None
    above, found, inside = f"/{path}/".partition("/.git/")
    if not found:  # a repository under another name is known by its objects
        match = re.fullmatch(_OBJECT_ANYWHERE, path)
        return Part(match[1] or ROOT, match[2], Role.OBJECT) if match else None
    repository, inside = f"{above}/.git"[1:], inside[:-1]
    if not inside:
        return Part(repository, "", Role.REPOSITORY)
    if not (match := re.fullmatch(_PART, inside)):
        return Part(repository, inside, Role.NOTE)
    role = next(role for role in _ROLES if match[role.name] is not None)
    return Part(f"{repository}/{match['inner'] or ''}"[:-1], match["name"], role)


def describe(part: Part) -> str:
    """That this part changed, in git's terms."""
    if part.name == "HEAD":
        return "HEAD has moved since: another branch or commit is checked out"
    if part.name.endswith("refs/stash"):
        return "the stash has changed since"
    if part.name.startswith("refs/heads/"):
        return f"branch {part.name.removeprefix('refs/heads/')} has moved since, and its new commits would be dropped"
    if part.name.startswith("refs/"):
        return f"{part.name} has moved since"
    if part.role is Role.REF:
        return "git's refs have been moved or packed since"
    if part.role is Role.INDEX:
        return "other changes have been staged or committed since"
    if part.name.endswith(".lock"):
        return "git is running in this repository"
    return "a merge or rebase has moved on since" if part.role is Role.PROGRESS else "edited since"


def same_index(path: str, one: State, other: State, read: Callable[[bytes], bytes]) -> bool:
    """Whether these are two versions of a git index that differ only in cached stat data."""
    part = part_of(path)
    if part is None or part.role is not Role.INDEX or not (one.kind is other.kind is Kind.FILE):
        return False
    try:
        first, second = read(one.data), read(other.data)
    except Damaged:
        return False
    for digest_size in (20, 32):
        if (staged := _staged(first, digest_size)) is not None:
            return staged == _staged(second, digest_size)
    return False


def _staged(data: bytes, digest_size: int) -> list[bytes] | None:
    """The entries without their stat data, and the extensions that are no mere cache (gitformat-index)."""
    try:
        magic, version, entries = struct.unpack_from(">4sII", data)
        if magic != b"DIRC" or version not in (2, 3, 4):
            return None
        parts, at = [], 12
        for _ in range(entries):
            flags = at + 40 + digest_size
            name = flags + (4 if data[flags] & 0x40 else 2)
            if version == 4:  # a variable-length number stands before the name
                while data[name] & 0x80:
                    name += 1
                name += 1
            end = data.index(0, name)
            if version < 4 and min(end - name, 0xFFF) != (data[flags] & 0xF) << 8 | data[flags + 1]:
                return None
            parts.append(data[at + 24 : at + 28] + data[at + 40 : end])
            at = end + 1 if version == 4 else at + (end - at + 8) // 8 * 8
        while at < len(data) - digest_size:
            extension, size = struct.unpack_from(">4sI", data, at)
            if extension == b"REUC" or not extension[:1].isupper():
                parts.append(data[at : at + 8 + size])
            at += 8 + size
        return parts if at == len(data) - digest_size else None
    except (IndexError, ValueError, struct.error):
        return None
