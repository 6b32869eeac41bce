"""Private folders that last as long as a shell or a sandbox."""

import fcntl
import os
import re
import shutil
import stat
import time
from contextlib import suppress
from pathlib import Path

from opendot.errors import OpendotError

_PREFIX = "opendot-tmp-"
# The probe binds a socket in the folder, and the address of one holds about a hundred bytes.
_LONGEST_PLACE = 70
_SURELY_LOCKED = 60
"""The seconds after which a new folder's maker has certainly taken its lock."""


class TemporaryFolder:
    """A folder of mode 0700, outside the workspace at `root` if there is any such place.

    It is locked while in use, so that the next one can clear away those that a killed process left.
    """

    def __init__(self, root: Path) -> None:
        named = (os.environ.get("TMPDIR") or "/tmp", "/tmp", "/var/tmp")
        places = [Path(os.path.realpath(place)) for place in named]
        for place in sorted(places, key=lambda p: (p.is_relative_to(root), len(bytes(p)) > _LONGEST_PLACE)):
            with suppress(OSError):
                self.path = place / f"{_PREFIX}{os.urandom(5).hex()}"
                self.path.mkdir(0o700)
                self._lock = os.open(self.path, os.O_RDONLY)
                break
        else:
            raise OpendotError(
                "There is no place for scratch space.", "Set TMPDIR to a folder you can write."
            )
        with suppress(OSError):  # Where there are no locks, nothing is cleared away.
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            _remove_abandoned(place)

    def remove(self) -> None:
        _remove(self.path)
        os.close(self._lock)


def _remove_abandoned(place: Path) -> None:
    for name in os.listdir(place):
        if name.startswith(_PREFIX) and re.fullmatch("[0-9a-f]{10}", name.removeprefix(_PREFIX)):
            with suppress(OSError):
                fd = os.open(place / name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
                try:
                    status = os.fstat(fd)
                    if status.st_uid == os.geteuid() and time.time() - status.st_mtime > _SURELY_LOCKED:
                        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        _remove(place / name)
                finally:
                    os.close(fd)


def _remove(folder: Path) -> None:
    """Removes it, with any read-only folders that a command left in it. Symlinks are not followed."""
    shutil.rmtree(folder, ignore_errors=True)
    for parent, names, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names):
            with suppress(OSError):
                if stat.S_ISDIR(os.lstat(path).st_mode):
                    os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)
