"""Reading stored content.

Content is named by its BLAKE3 digest. It is a slice of a zstd block, or a list of chunks that are. A block
lies in the database when it is small, and in a pack file otherwise.
"""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby
from operator import attrgetter
from typing import NamedTuple

import zstandard
from blake3 import blake3

from opendot.errors import OpendotError
from opendot.history.ahead import ahead
from opendot.history.database import Database

DIGEST_SIZE = 32
_BLOCKS_KEPT = 16


class Damaged(OpendotError):
    def __init__(self, what: str = "Stored content") -> None:
        super().__init__(
            f"{what} is missing or corrupt, so nothing was changed.",
            "`opendot check` names the actions that this affects.",
        )


class _Row(NamedTuple):
    """Of `contents`. A list of chunks has no block, and neither has a digest that is not stored."""

    block: int
    start: int
    size: int
    digest: bytes
    chunks: bytes | None


_COLUMNS = "ifnull(block, 0), ifnull(start, 0), size, digest, chunks"


def split_digests(chunks: bytes) -> list[bytes]:
    return [chunks[start : start + DIGEST_SIZE] for start in range(0, len(chunks), DIGEST_SIZE)]


class Contents:
    """A stream is verified against its digest, and raises `Damaged` at the latest in place of ending."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._blocks: dict[int, bytes | None] = {}

    def read(self, digest: bytes) -> bytes:
        return b"".join(self.stream(digest))

    def stream(self, digest: bytes) -> Iterator[memoryview]:
        [row] = self._rows([digest])
        return self._stream(row, self._slices([row]))

    def streams(self, digests: Sequence[bytes]) -> Iterator[tuple[int, Iterator[memoryview]]]:
        """Each digest's place in `digests` with its stream, in the order that reads every block once."""
        rows = self._rows(digests)
        order = sorted(range(len(rows)), key=rows.__getitem__)
        for at, data in zip(order, self._slices([rows[at] for at in order]), strict=True):
            yield at, self._stream(rows[at], [data])

    def intact(self, digests: Collection[bytes]) -> set[bytes]:
        """Those that can be read back whole."""
        listed = list(digests)
        return {listed[at] for at, stream in self.streams(listed) if _ends_well(stream)}

    def _rows(self, digests: Sequence[bytes]) -> list[_Row]:
        found = self.database.among(f"SELECT {_COLUMNS} FROM contents WHERE digest IN", digests)
        rows = {row.digest: row for row in map(_Row._make, found)}
        return [rows.get(digest) or _Row(0, 0, 0, digest, None) for digest in digests]

    def _stream(self, row: _Row, slices: Iterable[memoryview | None]) -> Iterator[memoryview]:
        whole = None
        if row.chunks is not None:
            whole, slices = blake3(), self._slices(self._rows(split_digests(row.chunks)))
        for data in slices:
            if data is None:
                raise Damaged
            if whole:
                whole.update(data)
            yield data
        if whole and whole.digest() != row.digest:
            raise Damaged

    def _slices(self, rows: list[_Row]) -> Iterator[memoryview | None]:
        """Each row's verified slice of its block, or None. Other threads read ahead."""
        runs = [(block, list(run)) for block, run in groupby(rows, attrgetter("block"))]
        if len(runs) == 1:
            yield from _cut(partial(self._kept, runs[0][0]), runs[0][1])
        else:
            yield from chain.from_iterable(ahead(partial(_cut, self._loader(at), run) for at, run in runs))

    def _kept(self, block: int) -> bytes | None:
        """Contents that are asked for one by one tend to be neighbours."""
        self._blocks[block] = data = self._blocks.pop(block, None) or self._loader(block)()
        if len(self._blocks) > _BLOCKS_KEPT:
            del self._blocks[next(iter(self._blocks))]
        return data

    def _loader(self, block: int) -> Callable[[], bytes | None]:
        """It needs no database, and so can run on any thread."""
        query = "SELECT size, length, pack, offset, data FROM blocks WHERE id = ?"
        for size, length, pack, offset, frame in self.database.execute(query, (block,)).fetchall():
            return partial(_load, size, frame, f"{self.database.packs}/{pack}", offset, length)
        return lambda: None


def _load(size: int, frame: bytes | None, pack: str, offset: int, length: int) -> bytes | None:
    try:
        if frame is None:
            with open(pack, "rb", buffering=0) as file:
                frame = os.pread(file.fileno(), length, offset)
        # A corrupt header could ask for any size.
        return zstandard.decompress(frame) if zstandard.frame_content_size(frame) == size else None
    except (FileNotFoundError, zstandard.ZstdError):
        return None


def _cut(load: Callable[[], bytes | None], rows: list[_Row]) -> list[memoryview | None]:
    if (block := load()) is None:
        return [None] * len(rows)
    slices = [memoryview(block)[row.start : row.start + row.size] for row in rows]
    return [
        data if blake3(data).digest() == row.digest else None for data, row in zip(slices, rows, strict=True)
    ]


def _ends_well(stream: Iterator[memoryview]) -> bool:
    try:
        for _ in stream:
            pass
    except Damaged:
        return False
    return True
