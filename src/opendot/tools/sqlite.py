"""Opens a user's SQLite file so that a statement reaches no other file, and a read leaves no trace."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from opendot.errors import OpendotError
from opendot.tools.files.text import open_regular

_MAGIC = b"SQLite format 3\0"
_WAL_FLAG = slice(18, 19)
_PRAGMAS_THAT_NAME_A_FOLDER = ("temp_store_directory", "data_store_directory")
_PRAGMAS_FOR_THE_WHOLE_PROCESS = ("hard_heap_limit", "soft_heap_limit")


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """A read-only connection. Even `mode=ro` would create and change a WAL database's -wal and -shm."""
    with open_regular(path) as file:
        header = file.read(20)
    if header and not header.startswith(_MAGIC):
        raise OpendotError(f"{path.name} is not a SQLite database, or it is encrypted.")
    wal, shm, journal = (Path(f"{path}-{suffix}") for suffix in ("wal", "shm", "journal"))
    before = _stamp(path)
    with ExitStack() as stack:
        unlocked = False
        if wal.is_file() and shm.is_file():
            target = f"{path.as_uri()}?mode=ro&readonly_shm=1"
        elif wal.is_file() or (journal.is_file() and _needs_recovery(path)):
            # Recovery writes, so it is done on a copy.
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="opendot-")))
            for part in (path, wal, journal):
                if part.is_file() and not part.is_symlink():
                    shutil.copyfile(part, folder / part.name)
            target, unlocked = (folder / path.name).as_uri(), True
        elif header[_WAL_FLAG] == b"\2":
            target, unlocked = f"{path.as_uri()}?immutable=1", True
        else:
            target = f"{path.as_uri()}?mode=ro"
        connection = stack.enter_context(closing(connect(target)))
        connection.execute("PRAGMA query_only = ON")
        yield connection
    if unlocked and _stamp(path) != before:
        raise OpendotError(f"Another program changed {path.name} while it was read.", "Try again.")


def connect(uri: str) -> sqlite3.Connection:
    """A connection in autocommit mode that is confined to its own file."""
    connection = sqlite3.connect(uri, uri=True, isolation_level=None)
    connection.text_factory = lambda data: data.decode(errors="backslashreplace")
    connection.set_authorizer(_confine)
    return connection


def _confine(action: int, subject: str | None, *_: str | None) -> int:
    # VACUUM attaches a nameless temporary database. VACUUM INTO attaches its target.
    if action == sqlite3.SQLITE_ATTACH and subject != "":
        return sqlite3.SQLITE_DENY
    forbidden = _PRAGMAS_THAT_NAME_A_FOLDER + _PRAGMAS_FOR_THE_WHOLE_PROCESS
    if action == sqlite3.SQLITE_PRAGMA and (subject or "").lower() in forbidden:
        return sqlite3.SQLITE_DENY
    return sqlite3.SQLITE_OK


def _needs_recovery(path: Path) -> bool:
    """Whether the journal was left by a writer that died."""
    with closing(connect(f"{path.as_uri()}?mode=ro")) as connection:
        try:
            connection.execute("PRAGMA schema_version")
        except sqlite3.OperationalError as error:
            return error.sqlite_errorcode == sqlite3.SQLITE_READONLY_ROLLBACK
    return False


def _stamp(path: Path) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns
