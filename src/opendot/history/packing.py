"""Adding content to the store."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING

import zstandard
from blake3 import blake3

from opendot.history import durable
from opendot.history.ahead import THREADS
from opendot.history.contents import Contents
from opendot.history.database import Database

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

LARGEST_CHUNK = 2 * 2**20
_USUAL_CHUNK = 512 * 2**10
_BLOCK = 64 * 2**10
"""Larger ones compress only a little better, and reading one file means decompressing its whole block."""
_BATCH = 512 * 2**10
_PACK = 32 * 2**20
_INLINE = 128 * 2**10
_IN_FLIGHT = 16
_LEVEL = 1
_compressors = threading.local()

_Block = tuple[int, int, str | None, int | None, bytes | None]
"""A row of `blocks`: size, compressed length, pack, offset, and the frame itself if it is in no pack."""


def chunks_of(handle: int) -> Iterator[bytes]:
    """Cuts a file where its content says, so that an insertion moves only the nearest cuts."""
    from pyfastcdc import FastCDC

    os.lseek(handle, 0, os.SEEK_SET)
    with open(handle, "rb", buffering=0, closefd=False) as file:
        for chunk in FastCDC(_USUAL_CHUNK, min_size=_USUAL_CHUNK // 2, max_size=LARGEST_CHUNK).cut_stream(
            file
        ):
            yield bytes(chunk.data)


def _compress(blocks: list[list[bytes]]) -> list[tuple[int, bytes]]:
    """Each block's size and frame."""
    if not hasattr(_compressors, "own"):
        _compressors.own = zstandard.ZstdCompressor(level=_LEVEL)
    return [(len(data), _compressors.own.compress(data)) for data in map(b"".join, blocks)]


class _Pack:
    """A pack file that is being written, by any thread."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(0o700, exist_ok=True)
        self.name, self.size = os.urandom(8).hex(), 0
        self.path = folder / self.name
        self._handle = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        self._turn = threading.Lock()

    def append(self, frames: list[tuple[int, bytes]]) -> list[_Block]:
        blocks: list[_Block] = []
        with self._turn:
            durable.write_all(self._handle, b"".join(frame for _, frame in frames))
            for size, frame in frames:
                blocks.append((size, len(frame), self.name, self.size, None))
                self.size += len(frame)
        return blocks

    def finish(self) -> None:
        durable.sync_handle(self._handle)
        durable.sync([str(self.path.parent)])
        os.close(self._handle)

    def discard(self) -> None:
        os.close(self._handle)
        with suppress(OSError):
            self.path.unlink()


class Packer:
    """Gathers small contents into blocks, which other threads compress while the caller reads on.

    Nothing is stored until `flush`, which puts the pack on disk before the rows that refer to it. With
    `verify`, content that the store claims to have is read back, and stored again if it is damaged.
    """

    def __init__(self, database: Database, *, verify: bool = False) -> None:
        self.database = database
        self.contents = Contents(database)
        self.touched: set[bytes] = set()
        """Every digest put so far. No row may refer to them yet, so expiry has to be told."""
        self.added = 0
        """An upper bound on the bytes added."""
        self.check: Callable[[], None] = lambda: None
        """Called between chunks; raises to give up."""
        self._verify = verify
        self._was_empty = database.value("SELECT 1 FROM contents LIMIT 1") is None
        self._pool: ThreadPoolExecutor | None = None
        self._in_flight: deque[Future[list[_Block]]] = deque()
        self._pack: _Pack | None = None
        self._reset()

    def _reset(self) -> None:
        self._batch: list[list[bytes]] = []
        """The pieces of each block that is still to be compressed."""
        self._batch_size = self._filled = self._begun = 0
        self._blocks: list[_Block] = []
        self._rows: list[tuple[bytes, int, int | None, int | None, bytes | None]] = []

    def has(self, digest: bytes) -> bool:
        if digest in self.touched:
            return True
        if self._verify:
            return bool(self.contents.intact([digest]))
        return not self._was_empty and bool(
            self.database.value("SELECT 1 FROM contents WHERE digest = ?", digest)
        )

    def put(self, data: bytes) -> bytes:
        digest = blake3(data).digest()
        if not self.has(digest):
            self.add(digest, data)
        self.touched.add(digest)
        return digest

    def put_large(self, handle: int, fits: Callable[[int], bool] | None = None) -> tuple[bytes, int] | None:
        """Streams a file in chunks. Returns its digest and size.

        With `fits`, the new chunks are counted first, and None means that it refused their total.
        """
        whole, size, chunks, new = blake3(), 0, [], {}
        for chunk in chunks_of(handle):
            self.check()
            whole.update(chunk)
            chunks.append(digest := blake3(chunk).digest() if fits else self.put(chunk))
            if self.has(digest):
                self.touched.add(digest)
            else:
                new[digest] = len(chunk), size
            size += len(chunk)
        if fits and not fits(sum(length for length, _ in new.values())):
            return None
        for digest, place in new.items():
            self.check()
            if self.put(os.pread(handle, *place)) != digest:  # it is being written to
                return self.put_large(handle)
        digest = whole.digest()
        if len(chunks) != 1:  # a lone chunk is already stored under this digest
            self._rows.append((digest, size, None, None, b"".join(chunks)))
        self.touched.add(digest)
        return digest, size

    def add(self, digest: bytes, data: bytes) -> None:
        """Stores `data` whether or not the store has it."""
        size = len(data)
        if not self._batch or self._filled + size > _BLOCK:
            self._batch.append([])
            self._begun, self._filled = self._begun + 1, 0
        self._rows.append((digest, size, self._begun - 1, self._filled, None))
        self._batch[-1].append(data)
        self._filled += size
        self._batch_size += size
        self.added += size
        if self._batch_size >= _BATCH:
            self._send()
            if self._pack and self._pack.size >= _PACK:
                self.flush()

    def _send(self) -> None:
        if self._pool is None:
            from concurrent.futures import ThreadPoolExecutor

            self._pool = ThreadPoolExecutor(THREADS, "opendot-compress")
        pack = self._pack = self._pack or _Pack(self.database.packs)
        batch, self._batch, self._batch_size = self._batch, [], 0
        self._in_flight.append(self._pool.submit(lambda: pack.append(_compress(batch))))
        while self._in_flight and (len(self._in_flight) > _IN_FLIGHT or self._in_flight[0].done()):
            self._blocks += self._in_flight.popleft().result()

    def flush(self) -> None:
        """Joins the caller's transaction, if there is one."""
        if not self._rows:
            return
        last = _compress(self._batch)
        while self._in_flight:
            self._blocks += self._in_flight.popleft().result()
        if self._pack is None and sum(len(frame) for _, frame in last) <= _INLINE:
            self._blocks += [(size, len(frame), None, None, frame) for size, frame in last]
        else:
            self._pack = self._pack or _Pack(self.database.packs)
            self._blocks += self._pack.append(last)
        if pack := self._pack:
            pack.finish()
            self._pack = None
        with self.database.transaction():
            if pack:
                self.database.execute("INSERT INTO packs VALUES (?, ?)", (pack.name, pack.size))
            first = (self.database.value("SELECT seq FROM sqlite_sequence WHERE name = 'blocks'") or 0) + 1
            self.database.insert(
                "blocks", [(id, *block) for id, block in enumerate(self._blocks, first)], "INSERT"
            )
            self._rows.sort(key=itemgetter(0))
            self.database.insert(
                "contents",
                [
                    (digest, size, None if block is None else first + block, start, chunks)
                    for digest, size, block, start, chunks in self._rows
                ],
            )
        self._reset()

    def close(self) -> None:
        """Drops whatever was not flushed."""
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
        if pack := self._pack:
            self._pack = None
            pack.discard()
