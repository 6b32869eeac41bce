"""Guards the workspace's own hooks, git settings and rules from processes that outlive their action.

Such a process runs beside the user, and a snapshot cannot tell whose a change is. Where the fence keeps
these paths from it, a change there is the user's. Where it does not, a change has to be noticed soon.
"""

import os
import stat
from collections.abc import Collection, Iterator
from glob import iglob
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from opendot.guard.disk import entries, within
from opendot.guard.findings import EVERYTHING, Findings
from opendot.guard.planting import Reached, reached, watched
from opendot.guard.programs.arguments import names

_BESIDE_GIT = (".githooks", ".husky", ".opendot", "OPENDOT.md")
_TODO = "rebase-merge/git-rebase-todo"
_IN_GIT = ("config", "config.worktree", "commondir", "hooks/*", _TODO)
_DRIVE_GIT = names(
    "bump-my-version bump2version bumpversion changeset cz dvc git-lfs husky jj lefthook lerna lint-staged "
    "overcommit pre-commit pre_commit prek release-it semantic-release standard-version"
)
_MOST_WATCHED = 1000
_CLOCK_TICK = 0.02
"""The seconds by which a file's timestamps may lag behind the clock."""


def kept_from_job(root: str, found: Findings) -> tuple[Path, ...]:
    """What a job gets read-only, less the places in which it visibly has other work, as `git commit` has.

    That is all of `.git`, since a mount over one file is lost when git renames a new version onto it.
    """
    also = reached(Path(root))
    work = [
        touch.path
        for touch in found.touches
        if touch.changes and (touch.how == "git" or not watched(os.path.relpath(touch.path, root), also))
    ]
    for words in (effect.part.words for effect in found.effects if effect.part and effect.part.words):
        texts = [os.path.basename(word.text) for word in words[:3]]
        if texts[0] == "git" or not _DRIVE_GIT.isdisjoint(texts) or texts[:2] == ["npm", "version"]:
            work.append(root)
    places = (os.path.join(root, name) for name in (".git", *_BESIDE_GIT, *also.paths))
    return tuple(
        Path(place)
        for place in places
        if os.path.exists(place) and not any(within(path, place) or within(place, path) for path in work)
    )


class _Stamp(NamedTuple):
    inode: int
    names: int
    changed: float


class Lookout:
    """Lasts while such processes do. Paths are relative to the workspace."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._seen: dict[str, _Stamp] = {}
        self._exposed: set[int] = set()
        """Files that a process may have opened by another name, which no read-only path covers."""

    def after_action(self, started: float) -> None:
        """Making or removing a hard link shows in a file's ctime, so what the action touched is suspect."""
        stamps = self._stamps(reached(self._root))
        self._seen = {path: stamp for path, stamp in stamps.items() if stamp.changed < started - _CLOCK_TICK}
        self._exposed |= {s.inode for path, s in stamps.items() if s.names > 1 or path not in self._seen}

    def before_snapshot(self) -> None:
        self._seen = self._stamps(reached(self._root))
        self._exposed &= {stamp.inode for stamp in self._seen.values()}

    def stirred(self) -> bool:
        """Whether one of the files has changed since the last snapshot began.

        A rebase's steps do not count: holding them back would wreck one that the user has under way.
        """
        changed = self._stamps(reached(self._root)).items() ^ self._seen.items()
        return any(not path.endswith(_TODO) for path, _ in changed)

    def out_of_reach(self, paths: Collection[str], read_only: Collection[Path]) -> set[str]:
        """Those of `paths` that no process can have changed while it had `read_only`."""
        also, folders = reached(self._root), list(map(str, read_only))
        stamps = self._stamps(also)

        def may_be_open(path: str) -> bool:
            if path in stamps:
                return stamps[path].inode in self._exposed
            return watched(path, also) and os.path.isfile(self._root / path)

        covered = (p for p in paths if any(within(f"{self._root}/{p}", folder) for folder in folders))
        return {path for path in covered if not may_be_open(path)}

    def _stamps(self, also: Reached) -> dict[str, _Stamp]:
        stamps = {}
        for path in islice(filter(lambda path: watched(path, also), self._candidates(also)), _MOST_WATCHED):
            try:
                info = os.lstat(self._root / path)
            except OSError:
                continue
            if not stat.S_ISDIR(info.st_mode):
                stamps[path] = _Stamp(info.st_ino, info.st_nlink, info.st_ctime)
        return stamps

    def _candidates(self, also: Reached) -> Iterator[str]:
        yield from (".git", ".git/hooks")
        for folder in (".git", *iglob(".git/modules/*", root_dir=self._root)):
            yield from chain.from_iterable(iglob(f"{folder}/{n}", root_dir=self._root) for n in _IN_GIT)
        for name in (*_BESIDE_GIT, *also.paths):
            yield name
            yield from (os.path.relpath(p, self._root) for p in entries(f"{self._root}/{name}", EVERYTHING))
