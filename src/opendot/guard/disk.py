"""The file system as a command will find it: what is there now, and what its earlier parts do to it."""

import fnmatch
import os
import re
from collections.abc import Iterator

from opendot.guard.findings import Selection

MAX_PATH = 4096
MAX_GLOB_ENTRIES = 50_000
MAX_MATCHES = 10_000
MAX_LINKS = 40

GLOB = re.compile(r"[*?]|\[[^\]]{1,256}\]")
# These lead somewhere that depends on which process looks.
_PER_PROCESS = re.compile(r"/proc/(?:self|thread-self|\d+)/(?:task/\d+/)?(?:cwd|root|fd|map_files)|/dev/fd")
_STEERS_GIT = re.compile(r"/\.git(?!/index\.lock$)(?:/|$)|/(?:HEAD|commondir)$", re.I)
_CLASS = re.compile(r"\[\[:\w+:\]\]")


def within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies beneath it. Both are absolute and normalised."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def usable(path: str) -> bool:
    """Whether the system could be asked about this path at all."""
    try:
        return len(os.fsencode(path)) < MAX_PATH and "\0" not in path
    except UnicodeError:
        return False


def entries(folder: str, selection: Selection) -> Iterator[str]:
    """The selected paths beneath a folder. Symlinks are listed and not followed."""
    for parent, folders, files in os.walk(folder):
        steps, prefix = parent[len(os.path.dirname(folder)) :].split("/"), os.path.join(parent, "")
        if selection.whole and any(map(selection.takes, filter(None, steps))):
            yield from (prefix + name for name in folders + files)
            continue
        folders[:] = [name for name in folders if not selection.leaves_out(name, folder=True)]
        kept = [name for name in files if not selection.leaves_out(name, folder=False)]
        yield from (prefix + name for name in folders + kept if selection.takes(name))


def summarise(pattern: str, *, dots: bool) -> tuple[str, Selection] | None:
    """A folder, and a selection beneath it that has at least what the glob matches."""
    *folders, name = steps = _as_fnmatch(pattern).rstrip("/").split("/")
    fixed = next((at for at, step in enumerate(folders) if GLOB.search(step)), len(folders))
    if {".", ".."} & set(steps[fixed:]):
        return None
    folder = "/".join(folders[:fixed]) or ("/" if pattern[0] == "/" else ".")
    return folder, Selection((name,), () if dots or name[0] == "." else (".*",))


def _as_fnmatch(pattern: str) -> str:
    return _CLASS.sub("?", pattern).replace("[^", "[!")


class Disk:
    """Paths go in absolute. None comes back for one whose destination cannot be told."""

    def __init__(self, most_matches: int = MAX_MATCHES) -> None:
        self._most_matches = most_matches
        self.widest = 0
        """The most paths that one glob was expanded to."""
        self.removed = False
        """An earlier part may have taken a folder away."""
        self.steers_git = False
        """An earlier part wrote something that git may read as a repository's hooks or settings."""
        self.written: dict[str, set[str]] = {}
        """The names that earlier parts write, by folder."""
        self._links: dict[str, str | None] = {}
        self._copies: dict[str, str] = {}
        self._read: dict[str, str | None] = {}
        self._folders: dict[str, tuple[str, int] | None] = {}
        """Where each leads, until a link or a copy is noted. A command's paths share few of them."""
        self._listed = 0

    def note_write(self, path: str) -> None:
        self.steers_git |= bool(_STEERS_GIT.search(path))
        while path != "/":
            path, name = os.path.split(path)
            if name in (names := self.written.setdefault(path, set())):
                break
            names.add(name)

    def note_link(self, path: str, target: str | None) -> None:
        # The part may fail or be skipped, so a link that replaces another could be either.
        self._links[path] = target if self._link(path) in ("", target) else None
        self._folders.clear()

    def note_copy(self, source: str, destination: str) -> None:
        """Symlinks at or beneath `source` will also be found at `destination`."""
        if link := self._link(source):
            self.note_link(destination, link)
        elif link is None:
            self._links[destination] = None
        else:
            self._copies[destination] = source
        self._folders.clear()

    def exists(self, path: str) -> bool:
        folder, name = os.path.split(path)
        return os.path.lexists(path) or name in self.written.get(folder, ()) or self.is_copy(path)

    def is_copy(self, path: str) -> bool:
        return any(within(path, folder) for folder in self._copies)

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path) or path in self.written or os.path.isdir(self._copies.get(path, ""))

    def resolve(self, path: str, *, follow: bool = True) -> str | None:
        """Follows every symlink; without `follow`, all but one in the last place."""
        if not usable(path):
            return None
        folder, _, name = path.rpartition("/")
        if folder not in self._folders:
            self._folders[folder] = self._go("", 0, folder, follow=True)
        start = self._folders[folder]
        end = start and self._go(*start, name, follow=follow)
        return (end[0] or "/") if end else None

    def _go(self, real: str, links: int, path: str, *, follow: bool) -> tuple[str, int] | None:
        """Where `path` leads from the folder `real`, and how many links have been followed by then."""
        pending = path.split("/")[::-1]
        while pending:
            name = pending.pop()
            if name == "..":
                real = real.rpartition("/")[0]
            elif name not in ("", "."):
                step = f"{real}/{name}"
                link = self._link(step) if pending or follow else ""
                links += bool(link)
                if link is None or links > MAX_LINKS or _PER_PROCESS.fullmatch(step):
                    return None
                if link:
                    pending += link.split("/")[::-1]
                    real = "" if link[0] == "/" else real
                else:
                    real = step
        return real, links

    def _link(self, path: str, hops: int = 0) -> str | None:
        """The symlink's target, or empty if it is not one."""
        if path in self._links:
            return self._links[path]
        folder = path if self._copies else ""
        while folder := folder.rpartition("/")[0]:
            if folder in self._copies:
                source = self._copies[folder] + path[len(folder) :]
                link = self._link(source, hops + 1) if hops < 4 else None
                if link != "":
                    return link
        if path not in self._read:
            try:
                self._read[path] = os.readlink(path)
            except OSError:
                self._read[path] = ""
        return self._read[path]

    def glob(self, pattern: str, cwd: str, *, dots: bool) -> list[str] | None:
        """What bash expands the pattern to; None if that is too many paths, or takes too long to find out."""
        if not usable(pattern):
            return None
        found = [""]
        for index, step in enumerate(_as_fnmatch(pattern).split("/")):
            prefixes = [path + "/" for path in found] if index else found
            found = []
            for prefix in prefixes:
                folder = self.resolve(os.path.join(cwd, prefix))
                if folder is None or self._listed > MAX_GLOB_ENTRIES:
                    return None
                if step in ("", ".", ".."):
                    found += [prefix + step] if self.is_folder(folder) else []
                elif GLOB.search(step):
                    shown = (name for name in self._names(folder) if dots or step[0] == "." or name[0] != ".")
                    found += [prefix + name for name in sorted(fnmatch.filter(shown, step))]
                elif os.path.lexists(f"{folder}/{step}") or step in self.written.get(folder, ()):
                    found.append(prefix + step)
        if len(found) > self._most_matches:
            return None
        self.widest = max(self.widest, len(found))
        return found

    def _names(self, folder: str) -> set[str]:
        names = set(self.written.get(folder, ()))
        for listed in (folder, self._copies.get(folder, "")):
            if os.access(listed, os.R_OK) and os.path.isdir(listed):
                names.update(os.listdir(listed))
        self._listed += len(names) + 10
        return names
