"""What an action's changes mean: which are by-products, and what undo will not be able to restore."""

from collections.abc import Collection, Iterable

from opendot.history.disk import writer_of
from opendot.history.records import some
from opendot.history.scope import Scope, in_cache
from opendot.history.snapshot import Snapshot
from opendot.history.states import ABSENT, ROOT, Change, Kind, Why, ancestors, within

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
    changes: Iterable[Change], targets: Collection[str], held_open_in: Scope | None = None
) -> list[Change]:
    """Marks the by-products. Nothing that the action visibly aimed at is one.

    With `held_open_in`, so is a file that is still being written, such as a running server's log.
    """

    def incidental(change: Change) -> bool:
        if held_open_in and change.after.kind is Kind.FILE and writer_of(held_open_in.full(change.path)):
            return True
        return _by_product(change) and not within(change.path, targets)

    return [Change(c.path, c.before, c.after, True) if incidental(c) else c for c in changes]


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
        if change.before.why in _FOLLOWED and change.after.kind is Kind.ABSENT
    }
    if not gone:
        return
    moves = {c.path: old for c in changes if (old := gone.get((c.after.inode, c.after.mtime, c.after.size)))}
    if any(snapshot.changes[new].after.why is Why.DEPENDENCY for new in moves):
        snapshot.restart()
        snapshot.targets = {*snapshot.targets, *moves}
        snapshot.visit(moves, [ROOT])
        snapshot.read()
    for change in list(snapshot.changes.values()):
        new = next((path for path in (change.path, *ancestors(change.path)) if path in moves), None)
        if new is not None and change.after.kind is not Kind.ABSENT:
            path = moves[new] + change.path[len(new) :]
            snapshot.changes[path] = Change(path, change.after, ABSENT)
