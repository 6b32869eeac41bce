"""What an action's changes mean: which are by-products, and what undo will not be able to restore."""

import re
from collections.abc import Collection, Iterable

from opendot.history.scope import Scope, in_cache
from opendot.history.snapshot import Snapshot
from opendot.history.states import ABSENT, ROOT, Change, Kind, Why, ancestors, within
from opendot.history.writers import writer_of
from opendot.phrases import some

_LOG = re.compile(r"[^/\d]\.(?:log|out|err)$")  # not 000003.log, which is part of a database
_FOLLOWED = (Why.DEPENDENCY, Why.SKIPPED, Why.NO_ROOM, Why.UNREADABLE)
_BY_PRODUCTS = (Why.CACHE, Why.SPECIAL, Why.SKIPPED, Why.OWN)

# A lock file, and the folder that is installed from it.
LOCK_FILES = {
    "package-lock.json": "node_modules",
    "npm-shrinkwrap.json": "node_modules",
    "pnpm-lock.yaml": "node_modules",
    "yarn.lock": "node_modules",
    "bun.lock": "node_modules",
    "bun.lockb": "node_modules",
    "uv.lock": ".venv",
    "poetry.lock": ".venv",
    "pdm.lock": ".venv",
    "Pipfile.lock": ".venv",
}


def classify(
    changes: Iterable[Change], targets: Collection[str], logs_in: Scope | None = None
) -> list[Change]:
    """Marks the by-products. Nothing that the action visibly aimed at is one.

    With `logs_in`, so is a log that a running program has added to, which would otherwise block every undo.
    """

    aimed_at = set(targets)

    def incidental(change: Change) -> bool:
        if logs_in and _is_running_log(change, logs_in):
            return True
        return _by_product(change) and not within(change.path, aimed_at)

    return [Change(c.path, c.before, c.after, True) if incidental(c) else c for c in changes]


def _is_running_log(change: Change, scope: Scope) -> bool:
    before, after = change.before, change.after
    grew = before.kind is Kind.ABSENT or (before.inode == after.inode and before.size < after.size)
    plain = after.kind is Kind.FILE and not after.mode & 0o111
    return grew and plain and bool(_LOG.search(change.path) and writer_of(scope.full(change.path)))


def left_its_place(change: Change) -> bool:
    """Whether what was at this path is no longer there, as against changed where it lay."""
    return change.after.kind is Kind.ABSENT or change.after.inode != change.before.inode


def _by_product(change: Change) -> bool:
    sides = change.before, change.after
    return all(side.kind is Kind.ABSENT or side.why in _BY_PRODUCTS for side in sides) or in_cache(
        change.path
    )


def losses(changes: Iterable[Change]) -> tuple[str, ...]:
    lost: dict[Why, list[str]] = {}
    for change in changes:
        before, after = change.before, change.after
        why = before.why or (None if after.why is Why.DEPENDENCY else after.why)
        only_its_mode = why is Why.UNREADABLE and before.looks_like(after) and not after.is_folder
        if why and why not in (Why.CACHE, Why.SPECIAL, Why.OWN) and not only_its_mode:
            lost.setdefault(why, []).append(change.path)
    return tuple(
        f"it changed {some(paths)}, which is not captured ({why.words})" for why, paths in lost.items()
    )


def follow_moves(snapshot: Snapshot) -> None:
    """Something uncaptured that was moved is captured where it is now, if it can be, and so can be put back."""
    changes = list(snapshot.changes.values())
    gone = {
        (change.before.inode, change.before.mtime, change.before.size): change.path
        for change in changes
        if change.before.why in _FOLLOWED and left_its_place(change)
    }
    if not gone:
        return
    moves = {c.path: old for c in changes if (old := gone.get((c.after.inode, c.after.mtime, c.after.size)))}
    if any(snapshot.changes[new].after.why is Why.DEPENDENCY for new in moves):
        snapshot.targets = {*snapshot.targets, *moves}
        snapshot.restart()
        snapshot.visit(moves, [ROOT])
        snapshot.read()
    for change in list(snapshot.changes.values()):
        new = next((path for path in (change.path, *ancestors(change.path)) if path in moves), None)
        if new is not None and change.after.kind is not Kind.ABSENT:
            path = moves[new] + change.path[len(new) :]
            now = snapshot.changes[path].after if path in snapshot.changes else ABSENT
            if not now.why:
                snapshot.changes[path] = Change(path, change.after, now)
