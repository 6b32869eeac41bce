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
_BLOCK = 256 * 2**10
"""Larger ones compress no better, and reading one file means decompressing a whole block."""
_PACK = 32 * 2**20
_INLINE = 128 * 2**10
_IN_FLIGHT = 32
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


def _compress(pieces: list[bytes]) -> bytes:
    if not hasattr(_compressors, "own"):
        _compressors.own = zstandard.ZstdCompressor(level=_LEVEL)
    frame: bytes = _compressors.own.compress(b"".join(pieces))
    return frame


class _Pack:
    """A pack file that is being written, by any thread."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(0o700, exist_ok=True)
        self.path, self.size = folder / os.urandom(8).hex(), 0
        self._handle = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        self._turn = threading.Lock()

    def append(self, size: int, frame: bytes) -> _Block:
        with self._turn:
            durable.write_all(self._handle, frame)
            self.size += len(frame)
            return size, len(frame), self.path.name, self.size - len(frame), None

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
        self._in_flight: deque[Future[_Block]] = deque()
        self._pack: _Pack | None = None
        self._reset()

    def _reset(self) -> None:
        self._pieces: list[bytes] = []
        self._filled = 0
        self._sealed = 0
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

    def put_large(self, handle: int) -> tuple[bytes, int]:
        """Streams a file in chunks. Returns its digest and size."""
        whole, size, chunks = blake3(), 0, []
        for chunk in chunks_of(handle):
            self.check()
            whole.update(chunk)
            size += len(chunk)
            chunks.append(self.put(chunk))
        digest = whole.digest()
        if len(chunks) != 1:  # a lone chunk is already stored under this digest
            self._rows.append((digest, size, None, None, b"".join(chunks)))
        self.touched.add(digest)
        return digest, size

    def add(self, digest: bytes, data: bytes) -> None:
        """Stores `data` whether or not the store has it."""
        self._rows.append((digest, len(data), self._sealed, self._filled, None))
        self._pieces.append(data)
        self._filled += len(data)
        self.added += len(data)
        if self._filled >= _BLOCK:
            self._seal()
            if self._pack and self._pack.size >= _PACK:
                self.flush()

    def _seal(self) -> None:
        if self._pool is None:
            from concurrent.futures import ThreadPoolExecutor

            self._pool = ThreadPoolExecutor(THREADS, "opendot-compress")
        pack = self._pack = self._pack or _Pack(self.database.packs)
        pieces, size = self._pieces, self._filled
        self._in_flight.append(self._pool.submit(lambda: pack.append(size, _compress(pieces))))
        self._pieces, self._filled = [], 0
        self._sealed += 1
        while self._in_flight and (len(self._in_flight) > _IN_FLIGHT or self._in_flight[0].done()):
            self._blocks.append(self._in_flight.popleft().result())

    def flush(self) -> None:
        """Joins the caller's transaction, if there is one."""
        if not self._rows:
            return
        last = _compress(self._pieces) if self._pieces else None
        while self._in_flight:
            self._blocks.append(self._in_flight.popleft().result())
        if last is not None and self._pack is None and len(last) <= _INLINE:
            self._blocks.append((self._filled, len(last), None, None, last))
        elif last is not None:
            self._pack = self._pack or _Pack(self.database.packs)
            self._blocks.append(self._pack.append(self._filled, last))
        if pack := self._pack:
            pack.finish()
            self._pack = None
        with self.database.transaction():
            if pack:
                self.database.execute("INSERT INTO packs VALUES (?, ?)", (pack.path.name, pack.size))
            ids = [
                self.database.execute("INSERT INTO blocks VALUES (NULL, ?, ?, ?, ?, ?)", block).lastrowid
                for block in self._blocks
            ]
            self._rows.sort(key=itemgetter(0))
            self.database.insert(
                "contents",
                [
                    (digest, size, None if block is None else ids[block], start, chunks)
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
