"""What an action's changes mean: which are by-products, and what undo will not be able to restore."""

from collections.abc import Collection, Iterable

from opendot.history.records import some
from opendot.history.scope import in_cache
from opendot.history.snapshot import Snapshot
from opendot.history.states import ABSENT, Change, Kind, Why, within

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


def classify(changes: Iterable[Change], targets: Collection[str]) -> list[Change]:
    """Marks the by-products. Nothing that the action visibly aimed at is one."""
    return [
        Change(change.path, change.before, change.after, True)
        if _by_product(change) and not within(change.path, targets)
        else change
        for change in changes
    ]


def _by_product(change: Change) -> bool:
    sides = change.before, change.after
    return all(side.kind is Kind.ABSENT or side.why in _BY_PRODUCTS for side in sides) or in_cache(
        change.path
    )


def losses(changes: Iterable[Change]) -> tuple[str, ...]:
    lost: dict[Why, list[str]] = {}
    for change in changes:
        before, after = change.before, change.after
        why = before.why or (after.why if after.why in (Why.SKIPPED, Why.NO_ROOM) else None)
        only_its_mode = why is Why.UNREADABLE and before.looks_like(after)
        if why and why not in (Why.CACHE, Why.SPECIAL, Why.OWN) and not only_its_mode:
            lost.setdefault(why, []).append(change.path)
    return tuple(
        f"it changed {some(paths)}, which is not captured ({why.words})" for why, paths in lost.items()
    )


def follow_moved_folders(snapshot: Snapshot) -> None:
    """A dependency folder that a script moved is captured where it is now, and so can be put back."""
    changes = list(snapshot.changes.values())
    gone = {
        (change.before.inode, change.before.mtime): change.path
        for change in changes
        if change.before.why is Why.DEPENDENCY and change.after.kind is Kind.ABSENT
    }
    moves = {
        change.path: old
        for change in changes
        if change.after.is_folder and (old := gone.get((change.after.inode, change.after.mtime)))
    }
    if not moves:
        return
    snapshot.restart()
    snapshot.targets = {*snapshot.targets, *moves}
    snapshot.visit(moves, ["."])
    snapshot.read()
    for new, old in moves.items():
        for change in list(snapshot.changes.values()):
            if within(change.path, {new}):
                path = old + change.path[len(new) :]
                snapshot.changes[path] = Change(path, change.after, ABSENT)
