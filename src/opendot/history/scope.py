"""Which paths history leaves out."""

import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

from opendot.history.states import ROOT, Why, ancestors, with_ancestors, within

_DEPENDENCIES = frozenset({"node_modules", ".pnpm-store"})
_CACHES = frozenset(
    {
        "__pycache__",
        ".hypothesis",
        ".mypy_cache",
        ".nox",
        ".parcel-cache",
        ".pytest_cache",
        ".pytype",
        ".ruff_cache",
        ".sass-cache",
        ".tox",
        ".turbo",
    }
)
# Only this much of a virtualenv is left out: one made in place shares bin/ and lib/ with the user's source.
_SITE_PACKAGES = re.compile(r"(.*/)?lib(?:64)?/(?:python|pypy)[^/]*/site-packages", re.DOTALL)
_TAG = b"Signature: 8a477f597d28d172789f06886806bc55"


def in_cache(path: str) -> bool:
    return not _CACHES.isdisjoint(path.split("/"))


def demand(targets: Collection[str]) -> Callable[[str], bool]:
    """Tells whether an action on `targets` reaches into a folder, or takes it along."""
    named, reached = set(targets), with_ancestors(targets)
    return lambda folder: folder in reached or within(folder, named)


def _matcher(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    if not patterns:
        return lambda path: False
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(patterns).match_file


@dataclass(frozen=True)
class Scope:
    """`skip` and `snapshot` are patterns in .gitignore's syntax, and `snapshot` wins."""

    root: str
    skip: tuple[str, ...] = ()
    snapshot: tuple[str, ...] = ()
    own: str | None = None
    """opendot's home, if it lies in the workspace."""

    @cached_property
    def _skips(self) -> Callable[[str], bool]:
        return _matcher(self.skip)

    @cached_property
    def _keeps(self) -> Callable[[str], bool]:
        return _matcher(self.snapshot)

    def full(self, path: str) -> str:
        if path == ROOT:
            return self.root
        return path if path[0] == "/" else f"{self.root}/{path}"

    def skips(self, path: str, folder: bool = False) -> bool:
        """Whether the rules leave out this path. A repository is whole or useless, so no rule cuts into one."""
        if not self.skip or path == ROOT or path[0] == "/":
            return False
        repository, inside, _ = f"/{path}".partition("/.git/")
        if inside:
            return self.skips(f"{repository}/.git"[1:], folder=True)
        name = f"{path}/" if folder else path
        if not self._skips(name) or self._keeps(name):
            return False
        return not (folder and self._keeps_something_in(path))

    def _keeps_something_in(self, folder: str) -> bool:
        return any(pattern.lstrip("/").startswith(f"{folder}/") for pattern in self.snapshot)

    def leaves_out(self, folder: str, *, wanted: bool) -> Why | None:
        """`wanted`: it is captured already, or an action is about to work on it."""
        if folder == self.own:
            return Why.OWN
        if self.skips(folder, folder=True):
            return Why.SKIPPED
        if wanted or folder == ROOT or self._keeps(f"{folder}/") or self._keeps_something_in(folder):
            return None
        why = self._rebuildable(folder)
        # A branch may be called node_modules.
        return None if why and any(above.endswith(".git") for above in ancestors(folder)) else why

    def _rebuildable(self, folder: str) -> Why | None:
        name = folder.rpartition("/")[2]
        if name in _DEPENDENCIES:
            return Why.DEPENDENCY
        if name in _CACHES:
            return Why.CACHE
        if name == "site-packages" and (match := _SITE_PACKAGES.fullmatch(folder)):
            return Why.DEPENDENCY if os.path.isfile(self.full(f"{match[1] or ''}pyvenv.cfg")) else None
        full = self.full(folder)
        tag = f"{full}/CACHEDIR.TAG"
        if os.access(tag, os.R_OK) and os.path.isfile(tag) and not os.path.exists(f"{full}/pyvenv.cfg"):
            with open(tag, "rb") as file:
                return Why.CACHE if file.read(len(_TAG)) == _TAG else None
        return None
