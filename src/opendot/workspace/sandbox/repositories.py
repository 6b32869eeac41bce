"""A repository is one unit: the sandbox's git work is applied whole, or not at all."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from opendot.history import git
from opendot.history.states import ABSENT, Change
from opendot.workspace.sandbox.copy import Copy, state_of, walk

_MOVES_A_REPOSITORY = (git.Role.REF, git.Role.INDEX, git.Role.PROGRESS)


def spare_repositories(copy: Copy, changes: Sequence[Change], notice: Callable[[str], None]) -> list[Change]:
    """`changes`, except that a repository in which the user's git has worked only gains the new objects."""
    parts = {change.path: part for change in changes if (part := git.part_of(change.path))}
    in_use = {name for name in {part.repository for part in parts.values()} if _used_meanwhile(copy, name)}
    kept, spared = [], set()
    for change in changes:
        part = parts.get(change.path)
        if part is None or part.repository not in in_use:
            kept.append(change)
        elif part.role is not git.Role.OBJECT:
            spared.add(part.repository)
        elif change.before is ABSENT and (copy.original / part.repository).is_dir():
            kept.append(change)
    for repository in sorted(spared):
        differing = _branches(copy.root, repository).items() - _branches(copy.original, repository).items()
        notice(
            f"git was used in {repository} during the run, so your branches and index were kept."
            + "".join(f" The sandbox's {name} was at {commit[:12]}." for name, commit in sorted(differing))
        )
    return kept


def _used_meanwhile(copy: Copy, repository: str) -> bool:
    def counts(path: str) -> bool:
        part = git.part_of(path)
        return part is not None and part.repository == repository and part.role in _MOVES_A_REPOSITORY

    def is_object(path: str) -> bool:
        return (part := git.part_of(path)) is not None and part.role is git.Role.OBJECT

    root = copy.original
    paths = {path for path, _ in walk(root, repository, is_object)}
    paths.update(path for path in copy.base if path.startswith(f"{repository}/"))
    return not all(copy.unchanged(root, path, state_of(root / path)) for path in filter(counts, paths))


def _branches(root: Path, repository: str) -> dict[str, str]:
    """Read from the files, since running git in the sandbox's repository would obey its settings."""

    def text(path: str) -> str:
        data = bytearray()
        state_of(root / path, data.extend)
        return data.decode(errors="replace")

    heads = f"{repository}/refs/heads"
    packed = re.findall(r"(?m)^([0-9a-f]{40,64}) refs/heads/(.+)$", text(f"{repository}/packed-refs"))
    branches = {name: commit for commit, name in packed}
    for path, _ in walk(root, heads):
        if re.fullmatch("[0-9a-f]{40,64}", commit := text(path).strip()):
            branches[path.removeprefix(f"{heads}/")] = commit
    return branches
