"""Narrowing a snapshot to the paths that were touched, with inotify. When in doubt, it calls for a scan."""

import errno
import os
import re
import sys
from contextlib import suppress

from msgspec import Struct, field

from opendot.history.states import ROOT, child, within

# On any other file system, another machine or a FUSE daemon can change files with no event.
_LOCAL = frozenset({"bcachefs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"})

_MODIFY, _ATTRIB, _CLOSE_WRITE, _MOVED_FROM, _MOVED_TO = 0x2, 0x4, 0x8, 0x40, 0x80
_CREATE, _DELETE, _DELETE_SELF, _MOVE_SELF = 0x100, 0x200, 0x400, 0x800
_UNMOUNT, _OVERFLOW, _IGNORED, _IS_FOLDER = 0x2000, 0x4000, 0x8000, 0x4000_0000
_ONLY_FOLDERS, _DO_NOT_FOLLOW = 0x100_0000, 0x200_0000
_NAMES = _CREATE | _DELETE | _MOVED_FROM | _MOVED_TO
_MASK = _NAMES | _MODIFY | _ATTRIB | _CLOSE_WRITE | _DELETE_SELF | _MOVE_SELF | _ONLY_FOLDERS | _DO_NOT_FOLLOW


class Touched(Struct):
    paths: set[str] = field(default_factory=set)
    folders: set[str] = field(default_factory=set)
    """Made, moved or removed, so everything under them is in doubt."""
    written: set[str] = field(default_factory=set)
    """Closed after writing. A write through a mapping may have left their timestamps alone."""


def _local(root: str) -> bool:
    """Whether the workspace, and everything mounted in it, is on a local file system."""
    kinds = {}
    with open("/proc/self/mounts", "rb") as mounts:
        for line in mounts:
            _, point, kind, *_ = line.split()
            point = re.sub(rb"\\([0-7]{3})", lambda match: bytes([int(match[1], 8)]), point)
            kinds[os.fsdecode(point).rstrip("/") + "/"] = kind.decode()
    nearest = max((point for point in kinds if f"{root}/".startswith(point)), key=len, default=None)
    inside = [kind for point, kind in kinds.items() if point.startswith(f"{root}/")]
    return nearest is not None and _LOCAL.issuperset([kinds[nearest], *inside])


def open_watcher(root: str) -> "Watcher | None":
    if sys.platform != "linux":
        return None
    try:
        return Watcher(root) if _local(root) else None
    except OSError:
        return None


class Watcher:
    """A snapshot calls `watch` on each folder before listing it, so no change falls between the two."""

    def __init__(self, root: str) -> None:
        from inotify_simple import INotify

        self._root = root
        self._inotify = INotify(nonblocking=True)
        self._folders: dict[int, str] = {}
        self.exhausted = False
        """There are too few watches for this tree."""

    def watch(self, folder: str) -> None:
        if self.exhausted:
            return
        try:
            watch = self._inotify.add_watch(self._root if folder == ROOT else f"{self._root}/{folder}", _MASK)
        except OSError as error:
            self.exhausted = error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.EACCES)
        else:
            self._folders[watch] = folder

    def drain(self) -> Touched | None:
        """What was touched since the last call, or None if only a scan can tell."""
        touched, sure = Touched(), not self.exhausted
        fresh: dict[str | int, bool] = {}
        moved = set()
        while events := self._inotify.read(timeout=0):
            for watch, mask, cookie, name in events:
                if mask & (_OVERFLOW | _UNMOUNT):
                    sure = False
                elif mask & _IGNORED:
                    self._folders.pop(watch, None)
                elif watch in self._folders:
                    folder = self._folders[watch]
                    if not name:
                        touched.paths.add(folder)
                        sure &= not (folder == ROOT and mask & (_DELETE_SELF | _MOVE_SELF))
                    elif mask & _IS_FOLDER:
                        (touched.folders if mask & _NAMES else touched.paths).add(child(folder, name))
                        if mask & _MOVED_FROM:
                            moved.add(child(folder, name))
                    else:
                        sure &= _file_event(child(folder, name), mask, cookie, touched, fresh)
            if not sure:
                break
        if moved:
            self._unwatch(moved)
        if not sure or any(written and isinstance(key, int) for key, written in fresh.items()):
            return None
        touched.paths.update(self._held_open())
        return touched

    def _unwatch(self, moved: set[str]) -> None:
        """A watch follows its folder, and would go on reporting under the old name."""
        for watch, folder in list(self._folders.items()):
            if within(folder, moved):
                del self._folders[watch]
                with suppress(OSError):
                    self._inotify.rm_watch(watch)

    def _held_open(self) -> list[str]:
        """Our own open files. Python keeps a mapped file open, and a write to a mapping raises no event."""
        paths, prefix = [], f"{self._root}/"
        for handle in os.listdir("/proc/self/fd"):
            with suppress(OSError):
                if (path := os.readlink(f"/proc/self/fd/{handle}")).startswith(prefix):
                    paths.append(path[len(prefix) :])
        return paths

    def close(self) -> None:
        self._inotify.close()


def _file_event(path: str, mask: int, cookie: int, touched: Touched, fresh: dict[str | int, bool]) -> bool:
    """Returns False when a name was made, written to and lost again.

    It may have been a hard link to any file, whose other names got no event. `fresh` says of each new name,
    or of the cookie of its move, whether it has been written to.
    """
    touched.paths.add(path)
    if mask & _CLOSE_WRITE:
        touched.written.add(path)
    if mask & _CREATE:
        fresh[path] = False
    elif mask & _DELETE:
        return not fresh.pop(path, False)
    elif mask & _MOVED_TO:
        lost = fresh.pop(path, False)
        if cookie in fresh:
            fresh[path] = fresh.pop(cookie)
        return not lost
    elif path in fresh:
        if mask & _MOVED_FROM:
            fresh[cookie] = fresh.pop(path)
        else:
            fresh[path] = True
    return True
