"""Finds the git repository that a folder belongs to, as git would, without starting git."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from opendot.guard.gitconfig import Setting, settings

MAX_SETTINGS_FILE = 2**20


@dataclass(frozen=True)
class Repository:
    tree: str
    """The top of the working tree."""
    own: str
    """Its `.git` folder, wherever a `.git` file says that is."""
    common: str
    """The `.git` folder that linked worktrees share."""
    local: tuple[Setting, ...]

    def hooks_folder(self, home: str) -> str:
        chosen = dict([*user_settings(home), *self.local]).get("core.hookspath")
        folder = os.path.join(self.tree, from_home(chosen, home)) if chosen else f"{self.common}/hooks"
        return os.path.realpath(folder)

    def hooks(self, home: str) -> list[str]:
        """The paths of its active hooks."""
        folder = self.hooks_folder(home)
        names = os.listdir(folder) if os.path.isdir(folder) and os.access(folder, os.R_OK) else []
        return [f"{folder}/{name}" for name in sorted(names) if "." not in name]

    def may_track(self, path: str) -> bool:
        """False only if the file is surely not in the index. Version 4 and a split index do not spell names out."""
        spelled_out = self._index[7:8] != b"\4" and "core.splitindex" not in dict(self.local)
        return not spelled_out or os.fsencode(os.path.relpath(path, self.tree)) + b"\0" in self._index

    @cached_property
    def _index(self) -> bytes:
        index = Path(self.own, "index")
        return index.read_bytes() if os.path.isfile(index) and os.access(index, os.R_OK) else b""


def from_home(path: str, home: str) -> str:
    return home + path[1:] if path.startswith("~/") else path


def user_settings(home: str) -> list[Setting]:
    return [*_settings(f"{home}/.config/git/config"), *_settings(f"{home}/.gitconfig")]


def find_repository(folder: str) -> Repository | None:
    """`folder` is a real path."""
    while True:
        marker = os.path.join(folder, ".git")
        if os.path.isfile(marker):
            return open_repository(_pointer(marker, folder), folder)
        if os.path.exists(f"{marker}/HEAD"):
            return open_repository(os.path.realpath(marker), folder)
        if os.path.isfile(f"{folder}/HEAD") and any(
            os.path.exists(f"{folder}/{n}") for n in ("refs", "commondir")
        ):
            return open_repository(folder, folder)
        if folder == "/":
            return None
        folder = os.path.dirname(folder)


def open_repository(own: str, tree: str) -> Repository:
    common = _pointer(f"{own}/commondir", own) if os.path.isfile(f"{own}/commondir") else own
    local = (*_settings(f"{common}/config"), *_settings(f"{own}/config.worktree"))
    if elsewhere := dict(local).get("core.worktree"):
        tree = os.path.realpath(os.path.join(own, elsewhere))
    return Repository(tree, own, common, local)


def _pointer(file: str, base: str) -> str:
    return os.path.realpath(os.path.join(base, os.fsdecode(_read(file)).removeprefix("gitdir:").strip()))


def _settings(file: str) -> list[Setting]:
    content = _read(file)
    found = settings(content) if len(content) < MAX_SETTINGS_FILE else None
    # What cannot be read could hold anything, as an included file can.
    return [("include.path", file)] if found is None else found


def _read(file: str) -> bytes:
    if not os.path.isfile(file) or not os.access(file, os.R_OK):
        return b""
    with open(file, "rb") as stream:
        return stream.read(MAX_SETTINGS_FILE).replace(b"\0", b"")
