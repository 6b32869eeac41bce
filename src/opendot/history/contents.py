"""Reading stored content.

Content is named by its BLAKE3 digest. It is a slice of a zstd block, or a list of chunks that are. A block
lies in the database when it is small, and in a pack file otherwise.
"""

import os
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, groupby, starmap
from operator import attrgetter
from pathlib import Path

import zstandard
from blake3 import blake3
from msgspec import Struct
from msgspec.structs import replace

from opendot.errors import OpendotError
from opendot.history.ahead import ahead
from opendot.history.database import Database

DIGEST_SIZE = 32
_BLOCKS_KEPT = 16
_BATCH = 2**20
_decompressors = threading.local()


class Damaged(OpendotError):
    def __init__(self, what: str = "Stored content") -> None:
        super().__init__(
            f"{what} is missing or corrupt, so nothing was changed.",
            "`opendot check` names the actions that this affects.",
        )


class _Row(Struct, frozen=True, gc=False):
    """Of `contents`, with its block. A list of chunks has no block, and neither has a digest that is not stored."""

    block: int
    start: int
    size: int
    digest: bytes
    chunks: bytes | None = None
    block_size: int = 0
    pack: str | None = None
    offset: int = 0
    length: int = 0
    frame: bytes | None = None
    """Of a block that is in no pack. It is fetched only when its turn comes."""


_ROWS = (
    "SELECT ifnull(block, 0), ifnull(start, 0), c.size, digest, chunks, ifnull(b.size, 0), pack, offset, length "
    "FROM contents c LEFT JOIN blocks b ON b.id = block WHERE digest IN"
)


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
        order = sorted(range(len(rows)), key=lambda at: rows[at].block)
        for at, data in zip(order, self._slices([rows[at] for at in order]), strict=True):
            yield at, self._stream(rows[at], [data])

    def intact(self, digests: Collection[bytes]) -> set[bytes]:
        """Those that can be read back whole."""
        listed = list(digests)
        return {listed[at] for at, stream in self.streams(listed) if _ends_well(stream)}

    def _rows(self, digests: Sequence[bytes]) -> list[_Row]:
        found = self.database.among(_ROWS, digests)
        rows = {row.digest: row for row in starmap(_Row, found)}
        return [rows.get(digest) or _Row(0, 0, 0, digest) for digest in digests]

    def _stream(self, row: _Row, slices: Iterable[memoryview | None]) -> Iterator[memoryview]:
        """It hashes on the caller's thread: passing the GIL to another costs more than a small file's hash."""
        whole = blake3()
        for data in slices if row.chunks is None else self._slices(self._rows(split_digests(row.chunks))):
            if data is None:
                raise Damaged
            whole.update(data)
            yield data
        if whole.digest() != row.digest:
            raise Damaged

    def _slices(self, rows: list[_Row]) -> Iterator[memoryview | None]:
        """Each row's slice of its block, or None. Other threads read ahead."""
        runs = [list(run) for _, run in groupby(rows, attrgetter("block"))]
        if len(runs) == 1:
            blocks: Iterable[bytes | None] = [self._kept(rows[0])]
        else:
            blocks = chain.from_iterable(ahead(map(self._loader, _batches([run[0] for run in runs]))))
        for block, run in zip(blocks, runs, strict=True):
            for row in run:
                yield None if block is None else memoryview(block)[row.start : row.start + row.size]

    def _kept(self, row: _Row) -> bytes | None:
        """Contents that are asked for one by one tend to be neighbours."""
        data = self._blocks.pop(row.block, None) or self._loader([row])()[0]
        self._blocks[row.block] = data
        if len(self._blocks) > _BLOCKS_KEPT:
            del self._blocks[next(iter(self._blocks))]
        return data

    def _loader(self, rows: list[_Row]) -> Callable[[], list[bytes | None]]:
        """It needs no database, and so can run on any thread."""
        return partial(_load, self.database.packs, list(map(self._with_frame, rows)))

    def _with_frame(self, row: _Row) -> _Row:
        if row.pack is not None:
            return row
        return replace(row, frame=self.database.value("SELECT data FROM blocks WHERE id = ?", row.block))


def _batches(rows: list[_Row]) -> Iterator[list[_Row]]:
    """Handing work to a thread costs as much as reading a small block."""
    start = size = 0
    for end, row in enumerate(rows, 1):
        size += row.block_size
        if size >= _BATCH or end == len(rows):
            yield rows[start:end]
            start, size = end, 0


def _load(packs: Path, rows: list[_Row]) -> list[bytes | None]:
    """The block of each row."""
    blocks = []
    for pack, neighbours in groupby(rows, attrgetter("pack")):
        if pack is None:
            blocks += [_decompress(row.frame, row.block_size) for row in neighbours]
            continue
        try:
            handle = os.open(f"{packs}/{pack}", os.O_RDONLY)
        except FileNotFoundError:
            blocks += [None for _ in neighbours]
            continue
        try:
            blocks += [
                _decompress(os.pread(handle, row.length, row.offset), row.block_size) for row in neighbours
            ]
        finally:
            os.close(handle)
    return blocks


def _decompress(frame: bytes | None, size: int) -> bytes | None:
    if not hasattr(_decompressors, "own"):
        _decompressors.own = zstandard.ZstdDecompressor()
    with suppress(zstandard.ZstdError):
        # A corrupt header could ask for any size.
        if frame and zstandard.frame_content_size(frame) == size:
            block: bytes = _decompressors.own.decompress(frame)
            return block
    return None


def _ends_well(stream: Iterator[memoryview]) -> bool:
    try:
        for _ in stream:
            pass
    except Damaged:
        return False
    return True
