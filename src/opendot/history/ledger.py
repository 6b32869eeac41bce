"""The append-only record of actions, outside edits, undos and redos.

Nothing says that an action "is undone". An undo lists the changes it reverted, a redo names the undo it took
back, and the rest is derived.
"""

import json
import time
from collections.abc import Collection, Iterable, Iterator
from itertools import starmap
from os import fsdecode, fsencode

import msgspec

from opendot.errors import OpendotError
from opendot.history.database import Database, to_json
from opendot.history.index import below
from opendot.history.listing import LISTED_LAST
from opendot.history.records import NOT_ACTIONS, Entry, Record, RecordState, label
from opendot.history.states import ROOT, Change, decode, encode

Mark = tuple[int, str]
"""A change, as its record's position and its path. The empty path stands for an action with no changes."""

_REVERTED = "EXISTS (SELECT 1 FROM standing_reverts s WHERE s.position = c.position AND s.path = c.path)"
_NOT_REDONE = "NOT EXISTS (SELECT 1 FROM records redo WHERE redo.takes_back = r.position)"
_LISTED_LAST = " OR ".join(f"instr(path, x'{part.encode().hex()}')" for part in LISTED_LAST)
_RESTORE = "kind IN ('undo', 'redo')"


def _change(path: bytes, before: bytes, after: bytes, incidental: int) -> Change:
    return Change(path.decode("utf-8", "surrogateescape"), decode(before), decode(after), bool(incidental))


def _any_below(paths: Collection[str]) -> tuple[str, list[bytes]]:
    parts = [below("c.path", path) for path in paths]
    return " OR ".join(part for part, _ in parts) or "1", [value for _, values in parts for value in values]


class Ledger:
    """`most_changes`, unless it is negative, cuts short the changes of each `Record`."""

    def __init__(self, database: Database, most_changes: int = -1) -> None:
        self.database, self._most_changes = database, most_changes

    def append(self, entry: Entry, changes: Iterable[Change] = (), reverts: Iterable[Mark] = ()) -> int:
        """Returns the record's position."""
        entry = entry if entry.time else msgspec.structs.replace(entry, time=time.time())
        with self.database.transaction():
            action = None if entry.kind in NOT_ACTIONS else self.last_action + 1
            row = action, entry.kind, entry.time, entry.session, entry.turn, entry.takes_back, entry.pinned
            position = self.database.execute(
                "INSERT INTO records VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", (*row, to_json(entry))
            ).lastrowid
            rows = [
                (position, fsencode(c.path), encode(c.before), encode(c.after), c.incidental) for c in changes
            ]
            self.database.insert("changes", sorted(rows))
            self.database.insert("reverts", sorted((at, fsencode(path), position) for at, path in reverts))
        assert position is not None
        return position

    @property
    def last_action(self) -> int:
        return self.database.value("SELECT max(action) FROM records") or 0

    @property
    def end(self) -> int:
        return self.database.value("SELECT max(position) FROM records") or 0

    @property
    def horizon(self) -> int:
        """The content of records up to this position has expired, unless they are pinned."""
        return self.database.fact("horizon", int) or 0

    def select(self, condition: str = "1", *parameters: object, last: int | None = None) -> list[Record]:
        """The records that meet an SQL condition on `r`, oldest first."""
        rows = self.database.execute(
            f"SELECT position, action, entry, {_NOT_REDONE}, "
            "EXISTS (SELECT 1 FROM standing_reverts s WHERE s.position = r.position) "
            f"FROM records r WHERE {condition} ORDER BY position DESC LIMIT ?",
            (*parameters, -1 if last is None else min(last, 2**62)),
        ).fetchall()
        horizon = self.horizon
        return [self._record(horizon, *row) for row in reversed(rows)]

    def _record(
        self, horizon: int, position: int, action: int | None, text: str, stands: int, hit: int
    ) -> Record:
        entry = json.loads(text)
        state: RecordState = "applied"
        if entry.get("refusal") is not None:
            state = "refused"
        elif position <= horizon and not entry.get("pinned"):
            state = "expired"
        elif not stands or (hit and not self._has_standing_change(position)):
            state = "undone"
        record = msgspec.convert(
            {**entry, "position": position, "id": action, "state": state, "changes": ()}, Record
        )
        changes, omitted = self._shown_changes(position)
        return msgspec.structs.replace(record, changes=changes, omitted=omitted)

    def _shown_changes(self, position: int) -> tuple[tuple[Change, ...], int]:
        """With how many are left out."""
        most, shown = self._most_changes, "FROM changes WHERE position = ? AND NOT incidental"
        query = f"SELECT path, before, after, 0 {shown}"
        rows = self.database.execute(f"{query} LIMIT ?", (position, most)).fetchall()
        omitted = self.database.value(f"SELECT count(*) {shown}", position) - most if len(rows) == most else 0
        if omitted:
            own = self.database.execute(f"{query} AND NOT ({_LISTED_LAST}) LIMIT ?", (position, most))
            rows = list(dict.fromkeys([*own, *rows]))[:most]
        return tuple(starmap(_change, rows)), omitted

    def _has_standing_change(self, position: int) -> bool:
        query = f"SELECT 1 FROM changes c WHERE position = ? AND NOT incidental AND NOT {_REVERTED} LIMIT 1"
        return bool(self.database.value(query, position))

    def at(self, position: int) -> Record:
        return self.select("position = ?", position)[0]

    def action(self, id: int) -> Record:
        if found := self.select("action = ?", id if abs(id) < 2**63 else 0):
            return found[0]
        raise OpendotError(f"There is no action {label(id)}.", "`opendot log` lists the actions.")

    def last_applied(
        self, condition: str = "1", *parameters: object, paths: Collection[str] = ()
    ) -> int | None:
        """The position of the newest record that meets the condition and has a change still standing."""
        under, values = _any_below(paths)
        position: int | None = self.database.value(
            f"SELECT position FROM records r WHERE {condition} AND EXISTS (SELECT 1 FROM changes c "
            f"WHERE c.position = r.position AND NOT incidental AND ({under}) AND NOT {_REVERTED}) "
            "ORDER BY position DESC LIMIT 1",
            *parameters,
            *values,
        )
        return position

    def here(self) -> int:
        """The action that the "you are here" mark stands at, or 0 before the first."""
        restored = self.database.value(f"SELECT max(position) FROM records WHERE {_RESTORE}") or 0
        newest = self.database.value("SELECT position FROM records WHERE action = ?", self.last_action) or 0
        position = newest if newest > restored else self.last_applied("action IS NOT NULL")
        return self.database.value("SELECT action FROM records WHERE position = ?", position) or 0

    def restores(self, after: int) -> list[Record]:
        return self.select(f"{_RESTORE} AND position > ?", after)

    def last_standing_undo(self, session: str | None, of: int | None = None) -> Record | None:
        """The newest undo not yet taken back, among those that concern this session or this action."""
        found = self.select(
            f"{_RESTORE} AND kind = 'undo' AND {_NOT_REDONE} AND json_extract(entry, '$.held') IS NULL AND "
            "(?1 IS NULL AND ?2 IS NULL OR session = ?1 OR EXISTS (SELECT 1 FROM json_each(r.entry, '$.actions') j "
            "JOIN records a ON a.action = j.value WHERE a.session = ?1 OR a.action = ?2))",
            session,
            of,
            last=1,
        )
        return found[0] if found else None

    def undo_of(self, position: int) -> Record | None:
        """The newest undo that reverted any of this record, and still stands."""
        undo = self.database.value("SELECT max(undo) FROM standing_reverts WHERE position = ?", position)
        return None if undo is None else self.at(undo)

    def marks_of(self, undo: int) -> list[Mark]:
        """What this undo reverted, less what another has reverted since."""
        rows = self.database.execute(
            f"SELECT position, path FROM reverts c WHERE undo = ? AND NOT {_REVERTED}", (undo,)
        )
        return [(position, fsdecode(path)) for position, path in rows]

    def changes(self, position: int) -> Iterator[tuple[Change, bool]]:
        """All of a record's changes, each with whether it stands reverted."""
        query = f"SELECT path, before, after, incidental, {_REVERTED} FROM changes c WHERE position = ?"
        for path, before, after, incidental, reverted in self.database.execute(query, (position,)).fetchall():
            yield _change(path, before, after, incidental), bool(reverted)

    def change(self, action: int, path: str) -> Change | None:
        rows = self.database.execute(
            "SELECT path, before, after, incidental FROM records JOIN changes USING (position) "
            "WHERE action = ? AND path = ?",
            (action, fsencode(path)),
        )
        return next(starmap(_change, rows.fetchall()), None)

    def changes_under(self, paths: Collection[str], since: int = 0) -> Iterator[tuple[int, Change]]:
        """Every change to these paths or below them, from a position on, oldest first."""
        under, values = _any_below(paths)
        if paths and ROOT not in paths:
            # Within each record, only this stretch is read. The plus keeps SQLite from planning by the rest.
            under = f"c.path >= ? AND c.path < ? AND +({under})"
            values = [min(values), max(values), *values]
        rows = self.database.execute(
            "SELECT r.position, path, before, after, incidental FROM records r CROSS JOIN changes c "
            f"WHERE r.position >= ? AND c.position = r.position AND ({under}) ORDER BY r.position",
            (since, *values),
        )
        return ((position, _change(*row)) for position, *row in rows)
