"""Removing every stored version of a path. This is the one thing that rewrites the ledger."""

import re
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
from opendot.history.records import NOT_ACTIONS, Entry
from opendot.history.retention import collect, last_uses
from opendot.history.states import ROOT, Change, Kind, State, Why, encode, within
from opendot.phrases import some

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
        changes = list(ledger.changes_under([path]))
        rows = dict([(path, index.get(path)[0]), *index.under(path)])
        digests = _digests([*rows.values(), *(side for _, c in changes for side in (c.before, c.after))])
        _rewrite(database, changes)
        _blank_mentions(database, [path])
        index.save(
            {
                name: (replace(state, kind=Kind.UNCAPTURED, data=b"", why=Why.FORGOTTEN), DISTRUSTED)
                for name, state in rows.items()
                if state.kind is Kind.FILE
            }
        )
        index.new_epoch()
        others = {
            c.path for _, c in ledger.changes_under([]) if c.before.data in digests or c.after.data in digests
        }
        others.update(name for name, state in index.under(ROOT) if state.data in digests)
    return Forgotten(len(digests), sorted(others))


def forget_destroyed(database: Database, position: int, changes: Collection[Change]) -> None:
    """Of what an action removed or overwrote, and of the same bytes under any name that no longer has them."""
    destroyed = {
        change.path
        for change in changes
        if change.before.kind is Kind.UNCAPTURED
        or (change.before.kind is Kind.FILE and change.before.data != change.after.data)
    }
    everything = list(Ledger(database).changes_under([]))
    digests = _digests(
        side for _, c in everything if within(c.path, destroyed) for side in (c.before, c.after)
    )
    digests -= _digests(state for _, state in Index(database).under(ROOT))
    entry = _entry(database, position)
    _rewrite(
        database,
        [
            (at, change)
            for at, change in everything
            if within(change.path, destroyed) or change.before.data in digests or change.after.data in digests
        ],
    )
    _blank_mentions(database, destroyed)
    # The secret may be in the command itself, as in `sed -i s/KEY//`. Its program, flags and files stay.
    names = {change.path.rpartition("/")[2] for change in changes}
    words = [
        word if at < 2 or re.fullmatch(r"-\w{1,3}", word) or word.rpartition("/")[2] in names else "…"
        for at, word in enumerate(entry.summary.split())
    ]
    escapes = ("it ran with OPENDOT_NO_SNAPSHOT=1, so no copy of what it destroyed is kept",)
    _save(database, position, replace(entry, summary=" ".join(words), escapes=escapes))


def _entry(database: Database, position: int) -> Entry:
    return from_json(database.value("SELECT entry FROM records WHERE position = ?", position), Entry)


def _save(database: Database, position: int, entry: Entry) -> None:
    database.execute("UPDATE records SET entry = ? WHERE position = ?", (to_json(entry), position))


def _rewrite(database: Database, changes: list[tuple[int, Change]]) -> None:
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
        entry = _entry(database, position)
        if entry.kind not in NOT_ACTIONS and entry.kind != "write":
            entry = _blank(entry, f"it changed {some(paths)}")
        escapes = (*entry.escapes, f"the stored versions of {some(paths)} were forgotten")
        _save(database, position, replace(entry, escapes=escapes))
    database.set_fact("purge", True)


def _blank_mentions(database: Database, paths: Collection[str]) -> None:
    """A command that was refused, or changed nothing, may still spell out what it meant to write there."""
    names = {path.rpartition("/")[2] for path in paths} - {ROOT}
    for position, text in database.execute(
        "SELECT position, entry FROM records r WHERE kind = 'shell' "
        "AND NOT EXISTS (SELECT 1 FROM changes WHERE position = r.position)"
    ).fetchall():
        entry = from_json(text, Entry)
        if named := names.intersection(re.split(r"[\s/<>'\";|&()]+", entry.summary)):
            _save(database, position, _blank(entry, f"it named {some(sorted(named))}"))


def _blank(entry: Entry, why: str) -> Entry:
    escapes = ("it had effects that were not captured",) if entry.escapes else ()
    return replace(
        entry, summary=f"(forgotten: {why})", refusal=entry.refusal and "(forgotten)", escapes=escapes
    )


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
