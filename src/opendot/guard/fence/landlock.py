"""The fence as Landlock rules and a seccomp filter, which need no program and no user namespace."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from opendot.guard.fence.description import Description, Launch, Limits

# /dev/shm is where POSIX semaphores live: Python's multiprocessing cannot start without it.
_DEVICES = tuple(f"/dev/{name}" for name in ("null", "zero", "full", "tty", "ptmx", "pts", "shm"))
_RANDOM = ("/dev/random", "/dev/urandom")


def render(fence: Description) -> Launch:
    hidden = set(map(str, fence.hidden))
    # The rest of /dev is closed because root could read hidden files straight from the disk.
    closed = hidden | {"/dev"}
    workspace = list(_around(str(fence.root), closed))
    writable = [str(fence.scratch), *_DEVICES, *([] if fence.root in fence.read_only else workspace)]
    readable = [*_around("/", closed), *workspace, *writable, *_RANDOM]
    return Launch(
        limits=Limits(writable=tuple(writable), readable=tuple(readable), loopback=False),
        inodes=tuple(map(_inode, readable)),
    )


def hindrance(root: Path, hidden: tuple[Path, ...]) -> str | None:
    """Why ordinary work would fail in this workspace, although the fence would hold."""
    for path in hidden:
        if path.is_relative_to(root):
            return f"it can hide {path} only by letting no file be added to the folders above it"
    return None


def _inode(path: str) -> int:
    try:
        return os.lstat(path).st_ino
    except OSError:
        return 0


def _around(path: str, closed: set[str]) -> Iterator[str]:
    """The fewest paths that cover `path` except what is `closed`. Landlock can grant, but not take away."""
    if path in closed:
        return
    prefix = path.rstrip("/") + "/"
    inside = {other for other in closed if other.startswith(prefix)}
    if not inside:
        yield path
        return
    # A folder that cannot be listed may still be passed through.
    names = {other.removeprefix(prefix).partition("/")[0] for other in inside}
    with suppress(OSError), os.scandir(path) as entries:
        names.update(entry.name for entry in entries if not entry.is_symlink())
    for name in sorted(names):
        yield from _around(prefix + name, inside)
