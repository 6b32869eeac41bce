"""Reading stored content.

Content is named by its BLAKE3 digest. It is a slice of a zstd block, or a list of chunks that are. A block
lies in the database when it is small, and in a pack file otherwise.
"""

import os
from collections.abc import Iterable, Iterator

import zstandard
from blake3 import blake3

from opendot.errors import OpendotError
from opendot.history.database import Database

DIGEST_SIZE = 32
_BLOCKS_KEPT = 16


class Damaged(OpendotError):
    def __init__(self, what: str = "Stored content") -> None:
        super().__init__(
            f"{what} is missing or corrupt, so nothing was changed.",
            "`opendot check` names the actions that this affects.",
        )


def split_digests(chunks: bytes) -> list[bytes]:
    return [chunks[start : start + DIGEST_SIZE] for start in range(0, len(chunks), DIGEST_SIZE)]


class Contents:
    """Whatever it returns has been verified against its digest."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._blocks: dict[int, bytes] = {}

    def read(self, digest: bytes) -> bytes:
        return b"".join(self.stream(digest))

    def stream(self, digest: bytes) -> Iterator[bytes]:
        """Raises `Damaged` at the latest in place of ending."""
        rows = self.database.execute(
            "SELECT size, block, start, chunks FROM contents WHERE digest = ?", (digest,)
        ).fetchall()
        if not rows:
            raise Damaged
        size, block, start, chunks = rows[0]
        if chunks is None:
            data = self._block(block)[start : start + size]
            if blake3(data).digest() != digest:
                raise Damaged
            yield data
            return
        whole = blake3()
        for chunk in split_digests(chunks):
            data = self.read(chunk)
            whole.update(data)
            yield data
        if whole.digest() != digest:
            raise Damaged

    def places(self, digests: Iterable[bytes]) -> dict[bytes, int]:
        """A sort key that brings together the contents of each block."""
        query = "SELECT block FROM contents WHERE digest = ?"
        return {digest: self.database.value(query, digest) or 0 for digest in digests}

    def intact(self, digest: bytes) -> bool:
        try:
            for _ in self.stream(digest):
                pass
        except Damaged:
            return False
        return True

    def _block(self, block: int) -> bytes:
        data = self._blocks.pop(block, None)
        if data is None:
            data = self._load(block)
            if len(self._blocks) >= _BLOCKS_KEPT:
                del self._blocks[next(iter(self._blocks))]
        self._blocks[block] = data
        return data

    def _load(self, block: int) -> bytes:
        rows = self.database.execute(
            "SELECT size, length, pack, offset, data FROM blocks WHERE id = ?", (block,)
        ).fetchall()
        if not rows:
            raise Damaged
        size, length, pack, offset, frame = rows[0]
        try:
            if pack is not None:
                with open(os.path.join(self.database.packs, pack), "rb", buffering=0) as file:
                    frame = os.pread(file.fileno(), length, offset)
            if zstandard.frame_content_size(frame) != size:  # a corrupt header could ask for any size
                raise Damaged
            return zstandard.decompress(frame)
        except (FileNotFoundError, zstandard.ZstdError) as error:
            raise Damaged from error
