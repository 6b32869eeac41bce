"""The index behind `codebase_search`: a cache that follows the workspace's files, and can be deleted."""

import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from opendot.errors import OpendotError
from opendot.history.states import ROOT
from opendot.settings import private_folder
from opendot.tools.files.text import encoding_of, open_regular
from opendot.tools.search.likely import likelihoods
from opendot.tools.search.ranking import TOKENIZER, words
from opendot.tools.search.survey import Survey
from opendot.tools.threads import background, stop_if
from opendot.workspace.caller import Caller

if TYPE_CHECKING:
    from opendot.workspace import Workspace

FILE_NAME = "search-2.sqlite"
"""A new layout takes a new name."""
FILE_SIZE_LIMIT = 2**20
PASSAGE_LINES = 40

# Work is counted in bytes of text, of which about 15 MB are indexed in a second.
_WORK_OF_A_FILE = 2**12
_BATCH = 2**21
_WAITED_FOR = 2**25
"""A search waits for this much. If there is more, it waits only for the likeliest files."""
_LIKELIEST = 2**24
_DEAD_PASSAGES_TOLERATED = 10_000
_PASSAGE_BITS = (FILE_SIZE_LIMIT // PASSAGE_LINES).bit_length()

# `terms` keeps no text, which makes it a fraction of the tree's size but means that its rows cannot be
# deleted. A row's id is its file's id and then its place in the file. It dies when that id leaves `files`,
# and the index starts afresh once most are dead. A file that may not be read has its stamp negated.
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS files (
    id INTEGER PRIMARY KEY AUTOINCREMENT, folder BLOB, name BLOB, stamp INTEGER, passages INTEGER
);
CREATE INDEX IF NOT EXISTS stamps ON files (folder, name, stamp);
CREATE VIRTUAL TABLE IF NOT EXISTS terms USING fts5(name, body, content='', tokenize='{TOKENIZER}');
"""
_SEARCH = f"""
SELECT CAST(folder || files.name AS BLOB) AS path, terms.rowid % {2**_PASSAGE_BITS} * {PASSAGE_LINES} + 1 AS line
FROM terms(?) JOIN files ON id = terms.rowid >> {_PASSAGE_BITS}
ORDER BY bm25(terms, 2.0, 1.0), path, line LIMIT 1000
"""
_REMOVE = "DELETE FROM files WHERE folder = ? AND name = ?"

_surveys: "weakref.WeakKeyDictionary[Workspace, Survey]" = weakref.WeakKeyDictionary()
_finishing: "weakref.WeakKeyDictionary[Workspace, threading.Event]" = weakref.WeakKeyDictionary()
"""What stops the indexing that goes on after a search."""

Progress = Callable[[int, int], None]
"""Takes the number of files done, and the number that needed indexing."""


@dataclass(frozen=True)
class Indexed:
    files: int
    """How many the index should cover."""
    updated: int
    waiting: int
    """How many are still being indexed, in the background."""


class _File(NamedTuple):
    folder: bytes
    name: bytes
    stamp: int
    size: int

    @property
    def path(self) -> str:
        return os.fsdecode(self.folder + self.name)

    @property
    def text_size(self) -> int:
        return self.size if self.size <= FILE_SIZE_LIMIT else 0


def update_index(
    workspace: "Workspace",
    on_progress: Progress | None = None,
    *,
    caller: Caller | None = None,
    query: str | None = None,
) -> Indexed:
    """Bring the index up to date, reading only the files that changed.

    With a `query` and much to do, it returns once the files likeliest to match are in, and goes on until the
    workspace closes. Setting `caller.cancel` raises `Cancelled`. What was done by then is kept.
    """
    caller = caller or Caller()
    _finishing.get(workspace, threading.Event()).set()
    try:
        return _update(workspace, caller, on_progress, query)
    except _Damaged:
        return _update(workspace, caller, on_progress, query)


def best_passages(workspace: "Workspace", expression: str) -> list[tuple[str, int]]:
    """The relative path and first line of the passages that match a full-text expression, best first."""
    with _open(workspace) as database:
        return [(os.fsdecode(path), line) for path, line in database.execute(_SEARCH, (expression,))]


def lines_of(path: Path | str) -> list[str]:
    """A file's lines as they are indexed: none if it is binary, too large or unreadable."""
    try:
        with open_regular(path) as file:
            data = file.read(FILE_SIZE_LIMIT + 1)
    except (OSError, OpendotError):
        return []
    encoding = encoding_of(data) if len(data) <= FILE_SIZE_LIMIT else None
    return encoding.readable(data).split("\n") if encoding else []


def _update(
    workspace: "Workspace", caller: Caller, on_progress: Progress | None, query: str | None
) -> Indexed:
    files, stale = _compare(workspace, caller)
    waiting: list[_File] = []
    if query and sum(map(_work, stale)) > _WAITED_FOR:
        scores = likelihoods(query, workspace.root, [(f.path, f.text_size) for f in stale], caller.cancel)
        likeliest = [file for _, file in sorted(zip(scores, stale, strict=True), reverse=True)]
        stale = next(_batches(likeliest, _LIKELIEST))
        waiting = sorted(likeliest[len(stale) :])
    _index(workspace, stale, caller, on_progress)
    if waiting:
        stop = _finishing[workspace] = threading.Event()
        background(lambda: _index(workspace, waiting, replace(caller, cancel=stop)), "indexing")
    return Indexed(files=files, updated=len(stale), waiting=len(waiting))


def _compare(workspace: "Workspace", caller: Caller) -> tuple[int, list[_File]]:
    """Drops what is no longer true. Gives the number of files, and those that have to be read."""
    if workspace not in _surveys:
        weakref.finalize(workspace, _surveys.setdefault(workspace, Survey(workspace.root)).close)
    files, stale, gone = 0, [], []
    with _open(workspace) as database:
        sums = dict(database.execute("SELECT folder, sum(stamp) FROM files GROUP BY folder"))
        for path, present in _surveys[workspace].folders(caller.cancel).items():
            folder = b"" if path == ROOT else os.fsencode(f"{path}/")
            files += len(present.files)
            if sums.pop(folder, 0) == present.total:
                continue
            known = dict(database.execute("SELECT name, stamp FROM files WHERE folder = ?", (folder,)))
            for name, stamp, size in present.files:
                file, was = _File(folder, name, stamp, size), known.get(name)
                if was == stamp or (was == -stamp and not _may_read(workspace, file, caller)):
                    del known[name]
                else:
                    stale.append(file)
            gone += [(folder, name) for name in known]
        with database:
            database.executemany(_REMOVE, gone)
            database.executemany("DELETE FROM files WHERE folder = ?", [(folder,) for folder in sums])
        if not ((gone or sums) and _cleared_as_mostly_dead(database)):
            return files, stale
    return _compare(workspace, caller)


def _may_read(workspace: "Workspace", file: _File, caller: Caller) -> bool:
    return workspace.may_read(f"{workspace.root}/{file.path}", caller=caller)


def _work(file: _File) -> int:
    return _WORK_OF_A_FILE + file.text_size


def _batches(files: Sequence[_File], work: int) -> Iterator[list[_File]]:
    batch, total = [], 0
    for file in files:
        batch.append(file)
        if (total := total + _work(file)) >= work:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def _index(
    workspace: "Workspace", files: Sequence[_File], caller: Caller, on_progress: Progress | None = None
) -> None:
    done = 0
    with _open(workspace) as database:
        for batch in _batches(files, _BATCH):
            stop_if(caller.cancel, "search")
            stop_if(workspace.closing, "search")
            # Read before the transaction, so that another opendot gets its turn to write.
            texts = [_passages(workspace, file, caller) for file in batch]
            with database:
                database.execute("BEGIN IMMEDIATE")
                for file, passages in zip(batch, texts, strict=True):
                    _add(
                        database,
                        file._replace(stamp=-file.stamp) if passages is None else file,
                        passages or [],
                    )
            done += len(batch)
            if on_progress:
                on_progress(done, len(files))


def _passages(workspace: "Workspace", file: _File, caller: Caller) -> list[str] | None:
    """None if the file may not be read."""
    if not _may_read(workspace, file, caller):
        return None
    lines = lines_of(f"{workspace.root}/{file.path}") if file.size <= FILE_SIZE_LIMIT else []
    return [words("\n".join(lines[at : at + PASSAGE_LINES])) for at in range(0, len(lines), PASSAGE_LINES)]


def _add(database: sqlite3.Connection, file: _File, passages: list[str]) -> None:
    if database.execute("SELECT 1 FROM files WHERE (folder, name, stamp) = (?, ?, ?)", file[:3]).fetchone():
        return  # another search came first
    database.execute(_REMOVE, file[:2])
    row = database.execute("INSERT INTO files VALUES (NULL, ?, ?, ?, ?)", (*file[:3], len(passages)))
    first, name = (
        (row.lastrowid or 0) << _PASSAGE_BITS,
        words((file.folder + file.name).decode(errors="replace")),
    )
    rows = [(number, name, body) for number, body in enumerate(passages, first)]
    database.executemany("INSERT INTO terms (rowid, name, body) VALUES (?, ?, ?)", rows)


def _cleared_as_mostly_dead(database: sqlite3.Connection) -> bool:
    live, added = database.execute(
        "SELECT total(passages), (SELECT count(*) FROM terms) FROM files"
    ).fetchone()
    if added - live <= max(live, _DEAD_PASSAGES_TOLERATED):
        return False
    with database:
        database.execute("INSERT INTO terms (terms) VALUES ('delete-all')")
        database.execute("DELETE FROM files")
    return True


class _Damaged(OpendotError):
    """The index was corrupt, and has been deleted."""


@contextmanager
def _open(workspace: "Workspace") -> Iterator[sqlite3.Connection]:
    path = private_folder(workspace.settings.data / "cache") / FILE_NAME
    with suppress(FileExistsError):
        path.touch(0o600, exist_ok=False)
        for earlier in path.parent.glob("search-1.sqlite*"):
            earlier.unlink(missing_ok=True)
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
