"""The index behind `codebase_search`: a cache that follows the workspace's files, and can be deleted."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from opendot.errors import OpendotError
from opendot.settings import private_folder
from opendot.tools.files.text import encoding_of, open_regular
from opendot.tools.search.ranking import TOKENIZER, words
from opendot.tools.search.tree import Tree
from opendot.tools.threads import stop_if
from opendot.workspace.caller import Caller

if TYPE_CHECKING:
    from opendot.workspace import Workspace

FILE_NAME = "search-1.sqlite"
"""A new layout takes a new name."""
FILE_SIZE_LIMIT = 2**20
PASSAGE_LINES = 40

_BATCH_FILES = 200
_TIMESTAMP_GRAIN_NS = 20_000_000
_DEAD_PASSAGES_TOLERATED = 10_000

# `terms` keeps no text, which makes it a fraction of the tree's size but means that its rows cannot be
# deleted. A passage dies by leaving `passages`, and the index starts afresh once most are dead.
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, stamp TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS passages (id INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB, first_line INTEGER);
CREATE INDEX IF NOT EXISTS passages_by_path ON passages (path);
CREATE VIRTUAL TABLE IF NOT EXISTS terms USING fts5(name, body, content='', tokenize='{TOKENIZER}');
"""
_SEARCH = """
SELECT path, first_line FROM terms(?) JOIN passages ON passages.id = terms.rowid
ORDER BY bm25(terms, 2.0, 1.0), path, first_line LIMIT 1000
"""

Progress = Callable[[int, int], None]
"""Takes the number of files done, and the number that needed indexing."""


@dataclass(frozen=True)
class Indexed:
    files: int
    """How many the index should cover."""
    updated: int
    waiting: int
    """How many were left for the next call, for lack of time."""


def update_index(
    workspace: "Workspace",
    on_progress: Progress | None = None,
    *,
    caller: Caller | None = None,
    seconds: float | None = None,
) -> Indexed:
    """Bring the index up to date, reading only the files that changed. Blocks, for at most about `seconds`.

    Setting `caller.cancel` raises `Cancelled`. What was done by then is kept.
    """
    caller = caller or Caller()
    try:
        return _update(workspace, caller, on_progress, seconds)
    except _Damaged:
        return _update(workspace, caller, on_progress, seconds)


def best_passages(workspace: "Workspace", expression: str) -> list[tuple[str, int]]:
    """The relative path and first line of the passages that match a full-text expression, best first."""
    with _open(workspace) as database:
        return [(os.fsdecode(path), line) for path, line in database.execute(_SEARCH, (expression,))]


def lines_of(path: Path) -> list[str]:
    """A file's lines as they are indexed: none if it is binary, too large or unreadable."""
    try:
        with open_regular(path) as file:
            data = file.read(FILE_SIZE_LIMIT + 1)
    except (OSError, OpendotError):
        return []
    encoding = encoding_of(data) if len(data) <= FILE_SIZE_LIMIT else None
    return encoding.readable(data).split("\n") if encoding else []


def _update(
    workspace: "Workspace", caller: Caller, on_progress: Progress | None, seconds: float | None
) -> Indexed:
    started = time.monotonic()
    stamps = dict(_stamps(workspace.root, caller))
    with _open(workspace) as database:
        _clear_if_mostly_dead(database)
        known = dict(database.execute("SELECT path, stamp FROM files"))
        with database:
            for path in known.keys() - stamps.keys():
                _remove(database, path)
        stale = [path for path, stamp in stamps.items() if stamp is None or known.get(path) != stamp]
        done = 0
        while done < len(stale):
            stop_if(caller.cancel, "search")
            with database:
                for path in stale[done : done + _BATCH_FILES]:
                    _remove(database, path)
                    real = workspace.root / os.fsdecode(path)
                    if workspace.may_read(real, caller=caller):
                        _add(database, path, stamps[path], lines_of(real))
                    done += 1
            if on_progress:
                on_progress(done, len(stale))
            if seconds is not None and time.monotonic() - started > seconds:
                break
    return Indexed(files=len(stamps), updated=done, waiting=len(stale) - done)


def _stamps(root: Path, caller: Caller) -> Iterator[tuple[bytes, str | None]]:
    """A file changed so recently that it could change again within the same tick has no stamp."""
    settled = time.time_ns() - _TIMESTAMP_GRAIN_NS
    tree = Tree(root, root, caller.cancel)
    for path in tree.files():
        try:
            status = os.lstat(path)
        except OSError:
            continue
        stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        yield os.fsencode(path.removeprefix(tree.prefix)), stamp if status.st_ctime_ns < settled else None


def _add(database: sqlite3.Connection, path: bytes, stamp: str | None, lines: list[str]) -> None:
    database.execute("INSERT INTO files VALUES (?, ?)", (path, stamp))
    name = words(path.decode(errors="replace"))
    for start in range(0, len(lines), PASSAGE_LINES):
        row = database.execute("INSERT INTO passages (path, first_line) VALUES (?, ?)", (path, start + 1))
        body = words("\n".join(lines[start : start + PASSAGE_LINES]))
        database.execute(
            "INSERT INTO terms (rowid, name, body) VALUES (?, ?, ?)", (row.lastrowid, name, body)
        )


def _remove(database: sqlite3.Connection, path: bytes) -> None:
    database.execute("DELETE FROM files WHERE path = ?", (path,))
    database.execute("DELETE FROM passages WHERE path = ?", (path,))


def _clear_if_mostly_dead(database: sqlite3.Connection) -> None:
    live, added = database.execute(
        "SELECT (SELECT count(*) FROM passages), (SELECT coalesce(max(seq), 0) FROM sqlite_sequence)"
    ).fetchone()
    if added - live > max(live, _DEAD_PASSAGES_TOLERATED):
        with database:
            database.execute("INSERT INTO terms (terms) VALUES ('delete-all')")
            for table in ("files", "passages", "sqlite_sequence"):
                database.execute(f"DELETE FROM {table}")


class _Damaged(OpendotError):
    """The index was corrupt, and has been deleted."""


@contextmanager
def _open(workspace: "Workspace") -> Iterator[sqlite3.Connection]:
    path = private_folder(workspace.settings.data / "cache") / FILE_NAME
    with suppress(FileExistsError):
        path.touch(0o600, exist_ok=False)
    try:
        with closing(sqlite3.connect(path, timeout=60, isolation_level="IMMEDIATE")) as database:
            database.executescript(_SCHEMA)
            yield database
    except sqlite3.OperationalError as error:
        raise OpendotError(f"The search index could not be used: {error}.", "grep needs no index.") from error
    except sqlite3.DatabaseError as error:
        for suffix in ("", "-wal", "-shm"):
            Path(f"{path}{suffix}").unlink(missing_ok=True)
        raise _Damaged("The search index was damaged.", "Search again to rebuild it.") from error
