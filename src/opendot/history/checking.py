"""Verifying the store."""

from dataclasses import dataclass

from opendot.history.contents import Contents
from opendot.history.database import Database
from opendot.history.index import Index
from opendot.history.ledger import Ledger
from opendot.history.records import label
from opendot.history.retention import discard, last_uses
from opendot.history.states import ROOT, Kind, decode

_AT_A_TIME = 10_000


@dataclass(frozen=True)
class Findings:
    contents: int
    """How many contents were read back."""
    database: tuple[str, ...]
    """What SQLite found wrong with its own file."""
    records: dict[str, list[str]]
    """The paths whose content is damaged, under the name of each record that needs them."""
    current: list[str]
    """Files whose stored copy is damaged, and that can be stored again from the workspace."""

    @property
    def sound(self) -> bool:
        return not (self.database or self.records or self.current)


def _damaged(database: Database) -> tuple[set[bytes], int]:
    """Every digest that is stored or needed but cannot be read back, and how many were read."""
    contents, damaged, read = Contents(database), set(last_uses(database)), 0
    rows = database.execute("SELECT digest FROM contents ORDER BY block")
    while stored := {digest for (digest,) in rows.fetchmany(_AT_A_TIME)}:
        damaged |= stored
        damaged -= contents.intact(stored)
        read += len(stored)
    return damaged, read


def check(database: Database) -> Findings:
    faults = tuple(row for (row,) in database.execute("PRAGMA integrity_check(10)") if row != "ok")
    damaged, read = _damaged(database)
    records: dict[str, list[str]] = {}
    for action, kind, position, path, *states in database.execute(
        "SELECT action, kind, position, path, before, after FROM records JOIN changes USING (position) "
        "WHERE ? AND (position > ? OR pinned)",
        (bool(damaged), Ledger(database).horizon),
    ):
        if any(state.kind is Kind.FILE and state.data in damaged for state in map(decode, states)):
            name = f"action {label(action)}" if action else f"{kind} (record {position})"
            records.setdefault(name, []).append(path.decode("utf-8", "surrogateescape"))
    current = (
        [path for path, state in Index(database).under(ROOT) if state.data in damaged] if damaged else []
    )
    return Findings(read, faults, records, current)


def discard_damaged(database: Database) -> None:
    discard(database, _damaged(database)[0])
