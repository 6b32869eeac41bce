"""Expiry, and giving space back to the disk.

Content is live while the index, an unfinished action, or a record that has not expired refers to it.
"""

import os
import time
from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import dataclass

from opendot.history.capture import store_size
from opendot.history.contents import Contents, Damaged, split_digests
from opendot.history.database import Database
from opendot.history.index import Index
from opendot.history.ledger import Ledger
from opendot.history.packing import Packer
from opendot.history.recorder import Intent
from opendot.history.restore import Journal
from opendot.history.states import Kind, State, decode

ALWAYS_KEPT = 24 * 3600
FOREVER = 2**62


def _references(database: Database, horizon: int) -> Iterator[tuple[int, State]]:
    for position, pinned, before, after in database.execute(
        "SELECT position, pinned, before, after FROM records JOIN changes USING (position) "
        "WHERE position > ? OR pinned",
        (horizon,),
    ):
        yield from ((FOREVER if pinned else position, decode(state)) for state in (before, after))
    yield from ((FOREVER, decode(state)) for (state,) in database.execute("SELECT state FROM paths"))
    if (intent := database.fact("intent", Intent)) and intent.files:
        yield from ((FOREVER, state) for state in intent.files.values())
    if journal := database.fact("journal", Journal):
        yield from ((FOREVER, state) for step in journal.steps for state in (step.before, step.after))


def last_uses(database: Database, keep: Collection[bytes] = ()) -> dict[bytes, int]:
    """For each live content and chunk, the position of the last record that needs it, or FOREVER."""
    uses = dict.fromkeys(keep, FOREVER)
    for position, state in _references(database, Ledger(database).horizon):
        if state.kind is Kind.FILE and uses.get(state.data, 0) < position:
            uses[state.data] = position
    for digest, chunks in database.execute("SELECT digest, chunks FROM contents WHERE chunks IS NOT NULL"):
        if position := uses.get(digest, 0):
            uses.update((chunk, max(position, uses.get(chunk, 0))) for chunk in split_digests(chunks))
    return uses


def _sizes_by_last_use(database: Database, uses: dict[bytes, int]) -> list[tuple[int, float]]:
    """The bytes on disk that expiry up to each position would add to those freed. Position 0 is garbage."""
    sizes: dict[int, float] = {}
    for digest, share in database.execute(
        "SELECT digest, 1.0 * c.size * length / max(b.size, 1) FROM contents c JOIN blocks b ON b.id = block"
    ):
        position = uses.get(digest, 0)
        sizes[position] = sizes.get(position, 0) + share
    return sorted(sizes.items())


def last_before(database: Database, seconds_ago: float) -> int:
    """The last position such that every record up to it is older than that."""
    newer = database.value("SELECT min(position) FROM records WHERE time > ?", time.time() - seconds_ago)
    return Ledger(database).end if newer is None else int(newer) - 1


def horizon_for(database: Database, uses: dict[bytes, int], size: int, slack: int) -> tuple[int, float]:
    """How far to expire to free `size` bytes, and `slack` more if possible; and what that frees."""
    oldest_kept, horizon, freed = last_before(database, ALWAYS_KEPT), 0, 0.0
    for position, share in _sizes_by_last_use(database, uses):
        if position > oldest_kept or (position and freed >= size + slack):
            break
        horizon, freed = position, freed + share
    return horizon, freed


def make_room(database: Database, size: int, keep: Collection[bytes], limit: int) -> bool:
    """Expires the oldest content, but only if that frees enough."""
    uses = last_uses(database, keep)
    horizon, freed = horizon_for(database, uses, size, limit // 10)
    if freed < size:
        return False
    collect(database, uses, horizon)
    return True


@dataclass(frozen=True)
class Collected:
    expired: int
    """How many actions expired."""
    freed: int


def estimate(database: Database, uses: dict[bytes, int], horizon: int) -> Collected:
    expired = database.value(
        "SELECT count(action) FROM records WHERE position > ? AND position <= ?",
        Ledger(database).horizon,
        horizon,
    )
    freed = sum(share for position, share in _sizes_by_last_use(database, uses) if position <= horizon)
    return Collected(expired, int(freed) + sum(file.stat().st_size for file in _stray_packs(database)))


def collect(database: Database, uses: dict[bytes, int], horizon: int, *, every_byte: bool = False) -> int:
    """Drops what is last used at or before `horizon`, and returns the bytes freed.

    Each step leaves a sound store: live content is copied before the block that held it is dropped, and a
    pack is deleted only when no row names it.
    """
    before = store_size(database)
    with database.transaction():
        if horizon > Ledger(database).horizon:
            database.set_fact("horizon", horizon)
        digests = database.execute("SELECT digest FROM contents").fetchall()
        database.execute_many(
            "DELETE FROM contents WHERE digest = ?",
            [row for row in digests if uses.get(row[0], 0) <= horizon],
        )
    freed = _drop_empty_blocks(database)
    for blocks in _wasteful(database, every_byte):
        _move_out(database, blocks)
        _drop_empty_blocks(database)
    database.script("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")
    return max(0, before - store_size(database)) + freed


def _wasteful(database: Database, every_byte: bool) -> Iterator[list[int]]:
    """The blocks of each pack that has dead bytes enough to be rewritten, then the loose ones that do."""
    used = dict(database.execute("SELECT block, total(size) FROM contents GROUP BY block").fetchall())
    sizes = dict(database.execute("SELECT name, size FROM packs").fetchall())
    packs: dict[str, list[tuple[int, float]]] = {}
    loose = []
    for block, size, length, pack in database.execute("SELECT id, size, length, pack FROM blocks").fetchall():
        if pack is not None:
            packs.setdefault(pack, []).append(
                (block, length if used[block] == size else length * used[block] / size)
            )
        elif used[block] < size:
            loose.append(block)
    for pack, blocks in packs.items():
        if sum(live for _, live in blocks) < sizes[pack] * (1 if every_byte else 0.98):
            yield [block for block, _ in blocks]
    if loose:
        yield loose


def _move_out(database: Database, blocks: list[int]) -> None:
    wanted = set(blocks)
    rows = database.execute(
        "SELECT block, start, digest FROM contents WHERE block BETWEEN ? AND ?", (min(blocks), max(blocks))
    ).fetchall()
    digests, damaged = [digest for block, _, digest in sorted(rows) if block in wanted], set()
    with closing(Packer(database)) as packer:
        for at, stream in Contents(database).streams(digests):
            try:
                packer.add(digests[at], b"".join(stream))
            except Damaged:
                damaged.add(digests[at])
        packer.flush()
    discard(database, damaged)


def discard(database: Database, digests: set[bytes]) -> None:
    """Stops counting on damaged contents, so that they are stored again when next seen."""
    if not digests:
        return
    with database.transaction():
        lists = database.execute("SELECT digest, chunks FROM contents WHERE chunks IS NOT NULL").fetchall()
        digests = digests | {
            digest for digest, chunks in lists if not digests.isdisjoint(split_digests(chunks))
        }
        database.execute_many("DELETE FROM contents WHERE digest = ?", [(digest,) for digest in digests])
        Index(database).distrust(digests)


def _drop_empty_blocks(database: Database) -> int:
    """Returns the size of the packs that a crash had left behind."""
    strays = sum(file.stat().st_size for file in _stray_packs(database))
    with database.transaction():
        database.execute(
            "DELETE FROM blocks WHERE id NOT IN (SELECT block FROM contents WHERE block IS NOT NULL)"
        )
        database.execute(
            "DELETE FROM packs WHERE name NOT IN (SELECT pack FROM blocks WHERE pack IS NOT NULL)"
        )
    for file in _stray_packs(database):
        os.unlink(file)
    return strays


def _stray_packs(database: Database) -> list[os.DirEntry[str]]:
    known = {name for (name,) in database.execute("SELECT name FROM packs")}
    if not database.packs.is_dir():
        return []
    with os.scandir(database.packs) as files:
        return [file for file in files if file.name not in known]
