"""The last known state of every path, so that a snapshot reads only what changed."""

from collections.abc import Collection, Iterator, Mapping
from os import fsencode

from opendot.history.capture import DISTRUSTED
from opendot.history.database import Database
from opendot.history.states import ABSENT, ROOT, Kind, State, Why, decode, encode

Row = tuple[State, int]
"""A state, and the ctime that the file had when it was read."""

NO_ROW: Row = (ABSENT, 0)
_INT63 = 2**63 - 1


def _key(path: str) -> tuple[bytes, bytes]:
    if path == ROOT:
        return b"", b"."
    folder, _, name = path.encode("utf-8", "surrogateescape").rpartition(b"/")
    return folder or b".", name


def _path(folder: bytes, name: bytes) -> str:
    return (name if folder in (b"", b".") else b"%b/%b" % (folder, name)).decode("utf-8", "surrogateescape")


def below(column: str, path: str) -> tuple[str, tuple[bytes, ...]]:
    """An SQL condition, with its parameters: the column holds `path` or a path under it."""
    if path == ROOT:
        return f"{column} != x'' AND substr({column}, 1, 1) != x'2f'", ()
    name = fsencode(path)
    return f"({column} = ? OR {column} >= ? AND {column} < ?)", (name, name + b"/", name + b"0")


class Index:
    """Each captured folder also has a signature: a digest of the stat data of all that it holds."""

    def __init__(self, database: Database) -> None:
        self.database = database

    def get(self, path: str) -> Row:
        rows = self.database.execute(
            "SELECT state, ctime FROM paths WHERE folder = ? AND name = ?", _key(path)
        ).fetchall()
        return (decode(rows[0][0]), rows[0][1]) if rows else NO_ROW

    def children(self, folder: str) -> dict[str, Row]:
        rows = self.database.execute(
            "SELECT name, state, ctime FROM paths WHERE folder = ?", (fsencode(folder),)
        )
        return {
            name.decode("utf-8", "surrogateescape"): (decode(state), ctime) for name, state, ctime in rows
        }

    def _select(self, condition: str, parameters: tuple[object, ...] = ()) -> Iterator[tuple[str, State]]:
        query = f"SELECT folder, name, state FROM paths WHERE {condition}"
        for folder, name, state in self.database.execute(query, parameters):
            yield _path(folder, name), decode(state)

    def under(self, folder: str) -> Iterator[tuple[str, State]]:
        return self._select(*below("folder", folder))

    def uncaptured(self, *reasons: Why) -> dict[str, State]:
        return dict(self._select(f"why IN ({','.join('?' * len(reasons))})", reasons))

    def linked(self, inode: int) -> dict[str, State]:
        """The names of a file that has more than one."""
        return dict(self._select("shared_inode = ?", (inode & _INT63,)))

    def linked_ctimes(self) -> Iterator[tuple[str, int]]:
        """Of every file that has more than one name."""
        rows = self.database.execute("SELECT folder, name, ctime FROM paths WHERE shared_inode >= 0")
        return ((_path(folder, name), ctime) for folder, name, ctime in rows.fetchall())

    def signatures(self, folder: str) -> dict[str, bytes | None]:
        condition, parameters = below("path", folder)
        rows = self.database.execute(f"SELECT path, signature FROM folders WHERE {condition}", parameters)
        return {path.decode("utf-8", "surrogateescape"): signature for path, signature in rows}

    def unsign_all(self) -> None:
        self.database.execute("UPDATE folders SET signature = NULL")
        self.new_epoch()

    def holds_more_than(self, entries: int) -> bool:
        return self.database.value("SELECT 1 FROM paths LIMIT 1 OFFSET ?", entries) is not None

    def save(self, rows: Mapping[str, Row], verb: str = "REPLACE") -> None:
        """Absent states remove their rows. A folder that was touched loses its signature."""
        present, gone, folders, not_folders, touched = [], [], [], [], set()
        # A file down to one name stays listed, so that an undo can link the lost name to it again.
        once_linked = set(
            self.database.among(
                "SELECT folder, name, shared_inode FROM paths WHERE shared_inode IN",
                (state.inode & _INT63 for state, _ in rows.values())
                if self.database.value("SELECT 1 FROM paths WHERE shared_inode >= 0 LIMIT 1")
                else (),
            )
        )
        for path, (state, ctime) in rows.items():
            folder, name = _key(path)
            touched.add(folder)
            if state.kind is Kind.FOLDER:
                folders.append((fsencode(path), None))
            elif state.kind is not Kind.FILE or verb == "REPLACE":
                not_folders.append((fsencode(path),))
            if state.kind is Kind.ABSENT:
                gone.append((folder, name))
            else:
                inode = state.inode & _INT63
                shared = inode if state.links > 1 or (folder, name, inode) in once_linked else None
                # Skipped files can be countless, and the rules that skip them already say which they are.
                why = state.why if state.why is not Why.SKIPPED or state.is_folder else None
                present.append((folder, name, encode(state), ctime, why, shared))
        self.database.execute_many("DELETE FROM paths WHERE folder = ? AND name = ?", gone)
        self.database.insert("paths", present, verb)
        self.database.execute_many("DELETE FROM folders WHERE path = ?", not_folders)
        self.database.insert("folders", folders, "INSERT OR IGNORE")
        self.database.execute_many(
            "UPDATE folders SET signature = NULL WHERE path = ? AND signature IS NOT NULL",
            [(folder,) for folder in touched],
        )

    def sign(self, signatures: Mapping[str, bytes]) -> None:
        self.database.execute_many(
            "UPDATE folders SET signature = ? WHERE path = ?",
            [(signature, fsencode(path)) for path, signature in signatures.items()],
        )

    @property
    def epoch(self) -> int:
        """Moves when the index changes in a way that no watcher can have seen."""
        return self.database.fact("epoch", int) or 0

    def new_epoch(self) -> None:
        self.database.set_fact("epoch", self.epoch + 1)

    def distrust(self, digests: Collection[bytes]) -> None:
        """Has the next snapshot read again each file with one of these contents."""
        self.save({path: (state, DISTRUSTED) for path, state in self.under(ROOT) if state.data in digests})
        self.new_epoch()
