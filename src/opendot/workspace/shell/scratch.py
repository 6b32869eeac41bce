"""Private folders that last as long as a shell or a sandbox."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from opendot.errors import OpendotError

# The probe binds a socket in the folder, and the address of one holds about a hundred bytes.
_LONGEST_PARENT = 70


def make_folder(root: Path) -> Path:
    """A new folder of mode 0700, outside the workspace at `root` if there is any such place."""
    named = (os.environ.get("TMPDIR") or "/tmp", "/tmp", "/var/tmp")
    places = [Path(os.path.realpath(place)) for place in named]
    for place in sorted(places, key=lambda p: (p.is_relative_to(root), len(bytes(p)) > _LONGEST_PARENT)):
        with suppress(OSError):
            folder = place / f"opendot-{os.urandom(5).hex()}"
            folder.mkdir(0o700)
            return folder
    raise OpendotError("There is no place for scratch space.", "Set TMPDIR to a folder that you can write.")


def remove_folder(folder: Path) -> None:
    """Removes it, with any read-only folders that a command left in it. Symlinks are not followed."""
    shutil.rmtree(folder, ignore_errors=True)
    if not folder.exists():
        return
    for parent, names, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names):
            with suppress(OSError):
                if stat.S_ISDIR(os.lstat(path).st_mode):
                    os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)
