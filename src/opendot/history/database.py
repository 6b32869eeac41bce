"""The store's SQLite file: its schema, version and transactions."""

import fcntl
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from opendot.errors import OpendotError

FORMAT = 1
PAGE = 4096
FILE_NAME = "history.sqlite"

_ROWS_A_STATEMENT, _KEYS_A_STATEMENT = 128, 512

T = TypeVar("T")

# Paths are BLOBs, since a name need not be UTF-8.
_SCHEMA = """
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE packs (name TEXT PRIMARY KEY, size INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE blocks (
    id INTEGER PRIMARY KEY AUTOINCREMENT, size INTEGER NOT NULL, length INTEGER NOT NULL,
    pack TEXT, offset INTEGER, data BLOB);
CREATE TABLE contents (
    digest BLOB PRIMARY KEY, size INTEGER NOT NULL, block INTEGER, start INTEGER, chunks BLOB) WITHOUT ROWID;

CREATE TABLE paths (
    folder BLOB, name BLOB, state BLOB NOT NULL, ctime INTEGER NOT NULL, why TEXT, shared_inode INTEGER,
    PRIMARY KEY (folder, name)) WITHOUT ROWID;
CREATE INDEX uncaptured ON paths (why) WHERE why IS NOT NULL;
CREATE INDEX linked ON paths (shared_inode) WHERE shared_inode IS NOT NULL;
CREATE TABLE folders (path BLOB PRIMARY KEY, signature BLOB) WITHOUT ROWID;

CREATE TABLE records (
    position INTEGER PRIMARY KEY, action INTEGER UNIQUE, kind TEXT NOT NULL, time REAL NOT NULL,
    session TEXT, turn INTEGER, takes_back INTEGER, pinned INTEGER NOT NULL, entry TEXT NOT NULL);
CREATE UNIQUE INDEX redos ON records (takes_back) WHERE takes_back IS NOT NULL;
CREATE INDEX restores ON records (position) WHERE kind IN ('undo', 'redo');
CREATE TABLE changes (
    position INTEGER, path BLOB, before BLOB NOT NULL, after BLOB NOT NULL, incidental INTEGER NOT NULL,
    PRIMARY KEY (position, path)) WITHOUT ROWID;
CREATE TABLE reverts (
    position INTEGER, path BLOB, undo INTEGER, PRIMARY KEY (position, path, undo)) WITHOUT ROWID;
CREATE VIEW standing_reverts AS
    SELECT * FROM reverts WHERE NOT EXISTS (SELECT 1 FROM records WHERE takes_back = reverts.undo)
"""


def to_json(value: object) -> str:
    # The standard library's encoder, unlike msgspec's, keeps the surrogates of a name that is not UTF-8.
    return json.dumps(msgspec.to_builtins(value), separators=(",", ":"))


def from_json(text: str, kind: type[T]) -> T:
    return msgspec.convert(json.loads(text), kind)


def _marks(row: Sequence[object]) -> str:
    return f"({','.join('?' * len(row))})"


class Database:
    """One connection, for one thread at a time. A commit is on disk when it returns."""

    def __init__(self, folder: Path, log_size: int = 2**20) -> None:
        self.folder, self.packs = folder, folder / "packs"
        file = folder / FILE_NAME
        if not file.exists():
            for path in reversed([self.packs, folder, *folder.parents]):
                if not path.is_dir():
                    path.mkdir(0o700, exist_ok=True)
            with suppress(FileExistsError):
                os.close(os.open(file, os.O_CREAT | os.O_EXCL, 0o600))
        self._connection = sqlite3.connect(file, timeout=120, isolation_level=None, check_same_thread=False)
        self.execute = self._connection.execute
        self.execute_many = self._connection.executemany
        self.script = self._connection.executescript
        try:
            self._open(log_size)
        except BaseException:
            self.close()
            raise

    def _open(self, log_size: int) -> None:
        version = self.value("PRAGMA user_version")
        if version > FORMAT:
            raise OpendotError(
                f"The history in {self.folder} has format {version}, and this opendot knows only {FORMAT}. "
                "It was left untouched.",
                "Upgrade opendot.",
            )
        self.execute("PRAGMA synchronous = FULL")
        self.execute("PRAGMA fullfsync = ON")
        self.execute(f"PRAGMA wal_autocheckpoint = {max(8, log_size // PAGE)}")
        self.execute(f"PRAGMA journal_size_limit = {log_size + 2**16}")
        if version == 0:
            self._create()

    def _create(self) -> None:
        # SQLite does not wait for a change of journal mode, so two first starts take turns here.
        handle = os.open(self.folder, os.O_RDONLY)
        try:
            fcntl.flock(handle, fcntl.LOCK_EX)
            if self.value("PRAGMA user_version") == 0:
                self.execute(f"PRAGMA page_size = {PAGE}")
                self.execute("PRAGMA auto_vacuum = INCREMENTAL")
                self.execute("PRAGMA journal_mode = WAL")
                with self.transaction():
                    for statement in _SCHEMA.split(";"):
                        self.execute(statement)
                    self.execute(f"PRAGMA user_version = {FORMAT}")
        finally:
            os.close(handle)

    @contextmanager
    def transaction(self, mode: str = "IMMEDIATE") -> Iterator[None]:
        """All or nothing. An inner transaction joins the outer one."""
        if self._connection.in_transaction:
            yield
            return
        try:
            self.execute(f"BEGIN {mode}")
            yield
            self.commit()
        finally:
            self._connection.rollback()

    def commit(self) -> None:
        self._connection.commit()

    def value(self, query: str, *parameters: object) -> Any:
        """The first column of the first row, or None."""
        rows = self.execute(query, parameters).fetchall()
        return rows[0][0] if rows else None

    def among(self, query: str, keys: Iterable[bytes | int]) -> Iterator[Any]:
        """The rows of a query that ends in `IN`, for any number of keys."""
        ordered = sorted(set(keys))
        for start in range(0, len(ordered), _KEYS_A_STATEMENT):
            batch = ordered[start : start + _KEYS_A_STATEMENT]
            yield from self.execute(f"{query} {_marks(batch)}", batch).fetchall()

    def insert(self, table: str, rows: Sequence[tuple[object, ...]], verb: str = "REPLACE") -> None:
        """Many rows a statement: each statement gives up the GIL, which is slow while other threads work."""
        for start in range(0, len(rows), _ROWS_A_STATEMENT):
            batch = rows[start : start + _ROWS_A_STATEMENT]
            if len(batch) == _ROWS_A_STATEMENT:
                values = ",".join([_marks(batch[0])] * len(batch))
                self.execute(f"{verb} INTO {table} VALUES {values}", list(chain.from_iterable(batch)))
            else:
                self.execute_many(f"{verb} INTO {table} VALUES {_marks(batch[0])}", batch)

    def fact(self, name: str, kind: type[T]) -> T | None:
        text = self.value("SELECT value FROM facts WHERE name = ?", name)
        return None if text is None else from_json(text, kind)

    def set_fact(self, name: str, value: object) -> None:
        """None removes it."""
        with self.transaction():
            if value is None:
                self.execute("DELETE FROM facts WHERE name = ?", (name,))
            else:
                self.execute("REPLACE INTO facts VALUES (?, ?)", (name, to_json(value)))

    def close(self) -> None:
        self._connection.close()
