"""Removing every stored version of a path. This is the one thing that rewrites the ledger."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from os import fsencode

from blake3 import blake3
from msgspec.structs import replace

from opendot.errors import OpendotError
from opendot.history.capture import DISTRUSTED
from opendot.history.database import Database, from_json, to_json
from opendot.history.index import Index
from opendot.history.ledger import Ledger
from opendot.history.records import Entry, some
from opendot.history.retention import collect, last_uses
from opendot.history.states import ROOT, Change, Kind, State, Why, encode

_FORGOTTEN = State(Kind.UNCAPTURED, why=Why.FORGOTTEN)


@dataclass(frozen=True)
class Forgotten:
    versions: int
    shared_with: list[str]
    """Other paths that had the same content, which is kept for their sake."""


def _digests(states: Iterable[State]) -> set[bytes]:
    return {state.data for state in states if state.kind is Kind.FILE} - {blake3().digest()}


def forget(database: Database, path: str) -> Forgotten:
    """Of this path and all below it. Call `purge` next."""
    index, ledger = Index(database), Ledger(database)
    with database.transaction():
        changes = ledger.changes_under([path])
        rows = dict([(path, index.get(path)[0]), *index.under(path)])
        digests = _digests([*rows.values(), *(side for _, c in changes for side in (c.before, c.after))])
        _rewrite(database, changes)
        index.save(
            {
                name: (replace(state, kind=Kind.UNCAPTURED, data=b"", why=Why.FORGOTTEN), DISTRUSTED)
                for name, state in rows.items()
                if state.kind is Kind.FILE
            }
        )
        index.new_epoch()
        database.set_fact("purge", True)
        others = {
            c.path for _, c in ledger.changes_under([]) if c.before.data in digests or c.after.data in digests
        }
        others.update(name for name, state in index.under(ROOT) if state.data in digests)
    return Forgotten(len(digests), sorted(others))


def forget_destroyed(database: Database, changes: Collection[Change]) -> None:
    """Of what an action removed or overwrote, and of the same bytes under any name that no longer has them."""
    destroyed = {c.path for c in changes if c.before.kind is Kind.FILE and c.before.data != c.after.data}
    everything = Ledger(database).changes_under([])
    digests = _digests(side for _, c in everything if c.path in destroyed for side in (c.before, c.after))
    digests -= _digests(state for _, state in Index(database).under(ROOT))
    _rewrite(
        database,
        [
            (at, c)
            for at, c in everything
            if c.path in destroyed or c.before.data in digests or c.after.data in digests
        ],
        keep_summary_of=Ledger(database).end,
    )


def _rewrite(database: Database, changes: list[tuple[int, Change]], keep_summary_of: int = 0) -> None:
    """Digests go too, since a short secret can be guessed from one, and so do the commands that wrote it."""
    hit: dict[int, list[str]] = {}
    for position, change in changes:
        if Kind.FILE in (change.before.kind, change.after.kind):
            hit.setdefault(position, []).append(change.path)
            before, after = (
                _FORGOTTEN if side.kind is Kind.FILE else side for side in (change.before, change.after)
            )
            database.execute(
                "UPDATE changes SET before = ?, after = ? WHERE position = ? AND path = ?",
                (encode(before), encode(after), position, fsencode(change.path)),
            )
    for position, paths in hit.items():
        entry = from_json(database.value("SELECT entry FROM records WHERE position = ?", position), Entry)
        if position != keep_summary_of:
            entry = replace(
                entry, escapes=(*entry.escapes, f"the stored versions of {some(paths)} were forgotten")
            )
            if entry.kind in ("shell", "background", "tool", "external"):
                entry = replace(entry, summary=f"(forgotten: it changed {some(paths)})")
            database.execute("UPDATE records SET entry = ? WHERE position = ?", (to_json(entry), position))
    database.set_fact("purge", True)


def purge(database: Database) -> None:
    """Leaves no byte that nothing refers to in a pack, the database or its log."""
    collect(database, last_uses(database), 0, every_byte=True)
    database.execute("VACUUM")
    if database.value("PRAGMA wal_checkpoint(TRUNCATE)"):
        raise OpendotError(
            "Another opendot is reading this history, so its log could not be wiped yet.",
            "It is wiped at the next action.",
        )
    database.set_fact("purge", None)
