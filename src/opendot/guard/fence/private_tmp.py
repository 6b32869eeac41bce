"""A private /tmp in which the host's files can still be read.

Scratch is mounted at /tmp, and the host's /tmp read-only at `HOST_TMP`. Each of the host's entries shows
as a symlink into that mount, which costs little and can be kept up to date. An entry that a command names
is mounted in place instead, since `cp -r`, `find` and `tar` would not follow the link.
"""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

TMP = Path("/tmp")
HOST_TMP = Path("/dev/.host-tmp")
_MOST_LINKS = 1000


def top_entry(path: Path) -> Path | None:
    """The entry of /tmp that is or holds `path`."""
    return Path(*path.parts[:3]) if TMP in path.parents else None


def always_mounted(root: Path, scratch: Path) -> set[Path]:
    """The entries that hold the writable folders, or what the keeper itself is run from."""
    needed = (root, scratch, sys.executable, sys.base_prefix, __file__)
    paths = (Path(form) for path in needed for form in (path, os.path.realpath(path)))
    return set(filter(None, map(top_entry, paths)))


class PrivateTmp:
    def __init__(self, root: Path, scratch: Path) -> None:
        self._scratch = scratch
        self._always = {entry.name for entry in always_mounted(root, scratch)}
        self._linked: set[str] = set()
        self._mounted: set[str] = set()

    def refresh(self, command: str) -> tuple[Path, ...]:
        """Brings the links up to date, and returns the entries to mount for this command."""
        host = set(os.listdir(TMP)) - self._always
        for name in (self._linked | self._mounted) - host:
            self._withdraw(name)
        # bubblewrap would follow a symlink that a command had put in place of a mount point.
        self._mounted = {name for name in self._mounted if not (self._scratch / name).is_symlink()}
        if f"{TMP}/" in command:
            for name in host - self._mounted:
                if _names(command, name) and not (TMP / name).is_symlink() and not self._is_private(name):
                    self._withdraw(name)
                    self._mounted.add(name)
        for name in sorted(host - self._linked - self._mounted)[: max(0, _MOST_LINKS - len(self._linked))]:
            with suppress(OSError):  # A command's own file of that name comes first.
                os.symlink(f"{HOST_TMP}/{name}", f"{self._scratch}/{name}")
                self._linked.add(name)
        return tuple(TMP / name for name in sorted(self._mounted))

    def locate(self, path: Path) -> Path:
        """The host's path for what a fenced command sees at `path`."""
        entry = top_entry(path)
        if entry is None or entry.name in self._always:
            return self._scratch if path == TMP else path
        if os.path.lexists(entry) and not self._is_private(entry.name):
            return path
        if not self._is_private(entry.name):
            self._withdraw(entry.name)
        return self._scratch / path.relative_to(TMP)

    def _is_private(self, name: str) -> bool:
        return name not in self._mounted and os.path.lexists(self._scratch / name) and not self._is_link(name)

    def _is_link(self, name: str) -> bool:
        try:
            return (self._scratch / name).readlink() == HOST_TMP / name
        except OSError:
            return False

    def _withdraw(self, name: str) -> None:
        """Removes the link, or the empty mount point, that stood for one of the host's entries."""
        stand_in = self._scratch / name
        with suppress(OSError):
            if name in self._mounted and stand_in.is_dir():
                stand_in.rmdir()
            elif self._is_link(name) or (name in self._mounted and not stand_in.lstat().st_size):
                stand_in.unlink()
        self._linked.discard(name)
        self._mounted.discard(name)


def _names(command: str, name: str) -> bool:
    plain = re.sub(r"""["'\\]""", "", command) if " " in name else command
    return name in plain and bool(re.search(rf"""{TMP}/["']?{re.escape(name)}(?![\w.-])""", plain))
