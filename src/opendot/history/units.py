"""Files that make sense only together: a git repository, and a SQLite database with its sidecars."""

import os
from collections.abc import Callable, Collection, Iterable

from opendot.history import git
from opendot.history.git import Role
from opendot.history.plan import OnEdit, Plan, chains_of
from opendot.history.scope import Scope, in_cache
from opendot.history.selection import SIDECARS, sqlite_base
from opendot.history.states import Change, Kind, State, ancestors

Later = Callable[[Collection[str], int], dict[str, State]]
"""For the paths at or under these that changed from a position on: the state that each had then."""

_HISTORY = (Role.REF, Role.INDEX, Role.PROGRESS)
_ON_EDIT = {Role.SETTING: OnEdit.MERGE, Role.NOTE: OnEdit.KEEP, Role.OBJECT: OnEdit.KEEP}


def repositories(paths: Iterable[str]) -> set[str]:
    return {part.repository for part in map(git.part_of, paths) if part}


def databases(paths: Iterable[str], scope: Scope) -> dict[str, list[str]]:
    """The members of each SQLite database that has a sidecar, among the paths or on disk."""
    bases = set()
    for path in paths:
        full = scope.full(path)
        if (
            path.endswith(SIDECARS)
            or os.access(f"{full}-wal", os.F_OK)
            or os.access(f"{full}-journal", os.F_OK)
        ):
            bases.add(sqlite_base(path))
    return {
        base: [base, *(base + suffix for suffix in SIDECARS)]
        for base in bases
        if base and not base.endswith("/") and not os.path.isdir(scope.full(base))
    }


def revert_all(plan: Plan, changes: list[tuple[int, Change]], later: Later) -> None:
    """Fills the plan with the way back from these changes."""
    chains = chains_of(change for _, change in changes)
    since: dict[str, int] = {}
    for position, change in changes:
        since.setdefault(change.path, position)
    plan.disk.mind_letter_case(list(chains))
    in_repository: dict[str, dict[str, git.Part]] = {}
    for path, chain in chains.items():
        if part := git.part_of(path):
            in_repository.setdefault(part.repository, {})[path] = part
        else:
            minor = all(change.incidental for change in chain) or in_cache(path) or path.endswith("-shm")
            plan.revert(path, chain, OnEdit.KEEP if minor else OnEdit.MERGE)
    for repository, parts in in_repository.items():
        then = later([repository], min(since[path] for path in parts))
        _revert_repository(plan, repository, parts, chains, then)
    for base, members in databases(chains, plan.disk.scope).items():
        then = later(members, min(since[path] for path in members if path in since))
        for path, state in then.items():
            if path in members and path not in chains and not path.endswith("-shm"):
                now = plan.disk.state(path)
                if now.size or state.size:  # merely opening a database leaves an empty log
                    _roll_back_too(plan, path, state, f"the database {base} has been written to since")
    plan.finish()


def _roll_back_too(plan: Plan, path: str, then: State, reason: str) -> bool:
    """A member that changed after the rest of its unit. Returns whether it had."""
    now = plan.disk.state(path)
    if plan.same(path, now, then) or Kind.FOLDER in (now.kind, then.kind):
        return False
    if plan.conflict(path, reason):
        plan.revert(path, [Change(path, then, now)], OnEdit.CONFLICT)
    return True


def _revert_repository(
    plan: Plan,
    repository: str,
    parts: dict[str, git.Part],
    chains: dict[str, list[Change]],
    then: dict[str, State],
) -> None:
    def made_by_the_change(path: str) -> bool:
        return path in chains and chains[path][0].before.kind is not Kind.FOLDER

    goes = any(map(made_by_the_change, [repository, *ancestors(repository)]))
    comes_back = repository in chains and chains[repository][-1].after.kind is not Kind.FOLDER
    if goes and git.part_of(repository):
        plan.whole.add(repository)
    elif goes:  # under another name its refs are plain files, so any later work in it is in the way
        for path in then.keys() - chains.keys():
            _roll_back_too(plan, path, then[path], "it was added to this repository since")
    for path, part in parts.items():
        if part.role is not Role.OBJECT or goes:
            plan.revert(path, chains[path], _ON_EDIT.get(part.role, OnEdit.CONFLICT))
    if not (goes or comes_back or any(part.role in (*_HISTORY, Role.OBJECT) for part in parts.values())):
        return
    others = {path: found for path in then if path not in parts and (found := git.part_of(path))}
    if not goes:
        # Objects only ever come back, also those that a later `git gc` removed: the old refs may need them.
        objects = {path: chains[path][0].before for path, part in parts.items() if part.role is Role.OBJECT}
        objects.update((path, then[path]) for path, part in others.items() if part.role is Role.OBJECT)
        for path, state in objects.items():
            if state.kind in (Kind.FILE, Kind.FOLDER) and plan.disk.info(path) is None:
                plan.targets[path] = state
    if goes or comes_back:
        for path, part in others.items():
            if part.role in (*_HISTORY, Role.SETTING):
                _roll_back_too(plan, path, then[path], git.describe(part))
    elif any(part.role in _HISTORY for part in parts.values()):
        others = {path: part for path, part in others.items() if part.repository == repository}
        _mind_moved_refs(plan, repository, parts.values(), others, then)


def _mind_moved_refs(
    plan: Plan,
    repository: str,
    own: Collection[git.Part],
    others: dict[str, git.Part],
    then: dict[str, State],
) -> None:
    """The refs that give the restored ones their meaning must not have moved. A fetch, say, does no harm."""
    now = plan.disk.state(f"{repository}/HEAD")
    heads = [head for head in (now, then.get(f"{repository}/HEAD", now)) if head.kind is Kind.FILE]
    branches = [os.fsdecode(plan.disk.capture.read(head.data)).removeprefix("ref:").strip() for head in heads]
    vital = {"packed-refs", "reftable/tables.list"}
    checked_out = {"HEAD", "refs/stash", *vital, *branches}
    if any(part.name in checked_out or part.role in (Role.INDEX, Role.PROGRESS) for part in own):
        vital.update(["HEAD", *branches[:1]])
    moved = [
        part.name
        for path, part in others.items()
        if (part.name in vital or part.role is Role.PROGRESS)
        and _roll_back_too(plan, path, then[path], git.describe(part))
    ]
    if moved and plan.force:
        for path, part in others.items():
            packed_away = part.role is Role.REF and plan.disk.state(path).kind is Kind.ABSENT
            if packed_away or part.role is Role.INDEX:
                _roll_back_too(plan, path, then[path], git.describe(part))
