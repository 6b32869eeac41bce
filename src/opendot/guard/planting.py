"""Changes to the workspace that would later run, or grant rights, outside the fence."""

import os
import posixpath
import re
from dataclasses import dataclass
from pathlib import Path

from opendot.guard.disk import within
from opendot.guard.gitconfig import names_program, settings
from opendot.guard.repository import find_repository, from_home

_GIT = r"(?:^|/)\.git/(?!(?:refs|logs|objects)/)(?:.*/)?"
_HOOK = re.compile(
    rf"(?:{_GIT}hooks|(?:^|/)\.(?:husky(?:/_)?|githooks))(?:/[^/.]+(?:\.d/.+|\.legacy)?)?$", re.S
)
_GIT_SETTINGS = re.compile(rf"{_GIT}config(?:\.worktree)?$", re.S)
_COMMON = re.compile(r"(?:^|/)commondir$")
_TODO = re.compile(rf"{_GIT}git-rebase-todo$", re.S)
_OWN = re.compile(r"(?:^|/)\.opendot(?:/|$)")
_NAMES = frozenset({".git", "opendot.md", "config"})
_CANDIDATE = re.compile(r"\.git|\.husky|opendot|config$|commondir$", re.I)

_RULE_LINE = re.compile(r"\b(?:deny|skip|snapshot|allow)\s*[:\uff1a]|(?:```|~~~)[\s{.]*opendot", re.I)
_SCOPE_LINE = re.compile(r"(?:skip|snapshot)\s*[:\uff1a]", re.I)
_FENCE = re.compile("```|~~~")
_INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\ufeff"))
_EXEC_LINE = re.compile(rb"^[ \t]*(?:exec|x)[ \t].*", re.M)


@dataclass(frozen=True)
class Reached:
    """Ordinary-looking workspace paths that git or opendot is already set up to run or obey."""

    root: str = ""
    paths: tuple[str, ...] = ()


_NOTHING = Reached()


def watched(relpath: str, also: Reached = _NOTHING) -> bool:
    """Whether a change to this path has to be shown to `planted`."""
    if any(relpath == path or relpath.startswith(path + "/") for path in also.paths):
        return True
    if not _CANDIDATE.search(relpath):
        return False
    # Some file systems ignore case.
    path = relpath.lower()
    patterns = (_HOOK, _GIT_SETTINGS, _COMMON, _TODO, _OWN)
    return posixpath.basename(path) in _NAMES or any(pattern.search(path) for pattern in patterns)


def reached(root: Path) -> Reached:
    """A `core.hooksPath` folder, included git settings, and the targets of symlinked hooks and rules.

    Call it before the action, so that the action cannot take a path off the list.
    """
    top, home = os.path.realpath(root), str(Path.home())
    paths = [f"{top}/OPENDOT.md", f"{top}/.opendot"]
    if repository := find_repository(top):
        included = (
            value for key, value in repository.local if re.fullmatch(r"include(?:if\..*)?\.path", key)
        )
        paths += [os.path.join(repository.common, from_home(value, home)) for value in included]
        paths += [repository.hooks_folder(home), *repository.hooks(home)]
    inside = (os.path.relpath(real, top) for real in map(os.path.realpath, paths) if within(real, top))
    return Reached(top, tuple(path for path in dict.fromkeys(inside) if path != "." and not watched(path)))


def planted(relpath: str, before: bytes | None, after: bytes | None, also: Reached = _NOTHING) -> str | None:
    """Why this change must be approved, or None if it is harmless.

    `before` and `after` are a file's content or a symlink's target, and None for anything else.
    """
    if not watched(relpath, also) or (before is None and after is None):
        return None
    path = relpath.lower()
    name = posixpath.basename(path)
    if _OWN.search(path):
        applies = after is not None or path.startswith(".opendot")
        return (
            f"{relpath} holds opendot's own settings or extensions" if applies and before != after else None
        )
    if name == "opendot.md":
        applies = after is not None or path == name
        return f"{relpath} changes opendot's rules" if applies and _rules(before) != _rules(after) else None
    if not watched(relpath):
        return f"{relpath} is run or obeyed outside the fence, by git or opendot"
    if after is None:
        return None
    if _HOOK.search(path):
        # Equal content counts too: the change may be the mode that makes it active.
        return f"{relpath} is a git hook, which git would run outside the fence"
    if before == after:
        return None
    if name in (".git", "commondir"):
        return (
            None if _stays_in_git(path, after, also) else f"{relpath} points git at other hooks and settings"
        )
    if _TODO.search(path):
        added = set(_EXEC_LINE.findall(after)) - set(_EXEC_LINE.findall(before or b""))
        return f"{relpath} makes the next `git rebase --continue` run a command" if added else None
    return _git_settings(relpath, before, after)


def _rules(content: bytes | None) -> list[str]:
    lines = (content or b"").decode(errors="replace").translate(_INVISIBLE).split("\n")
    # A `skip:` outside its block is only a notice, so moving any fence could bring one into force.
    fences = any(_SCOPE_LINE.search(line) for line in lines)
    return [line.strip() for line in lines if _RULE_LINE.search(line) or (fences and _FENCE.search(line))]


def _destination(path: str, target: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(path), target.strip().lower()))


def _stays_in_git(path: str, content: bytes, also: Reached) -> bool:
    """Whether a pointer leads into a `.git` folder of the workspace, where the settings are watched."""
    destination = _destination(path, os.fsdecode(content).removeprefix("gitdir:"))
    destination = destination.removeprefix(also.root.lower() + "/") if also.root else destination
    inside = not destination.startswith(("/", "../"))
    return inside and bool(re.search(r"(?:^|/)\.git(?:/(?:modules|worktrees)/.+)?$", destination))


def _git_settings(relpath: str, before: bytes | None, after: bytes) -> str | None:
    path, now = relpath.lower(), settings(after)
    if not _GIT_SETTINGS.search(path):
        # Any folder can be a bare repository, and git obeys its settings when started there.
        if not any(
            key in ("core.repositoryformatversion", "core.bare", "core.worktree") for key, _ in now or ()
        ):
            return None
    elif now is None:
        return f"{relpath} can no longer be read as git settings"
    old = set(settings(before or b"") or ())
    for key, value in now or ():
        # Each submodule names its own folder as its working tree.
        submodule = key == "core.worktree" and not _destination(path, value).startswith(("/", ".."))
        if (key, value) not in old and names_program(key, value) and not submodule:
            return f"{relpath} sets {key}, which would make git run a program outside the fence"
    return None
