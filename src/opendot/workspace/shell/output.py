"""Keeps output within bounds: its start and its end for the model, and the whole in a scratch file."""

import codecs
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from opendot.guard.secrets import StreamMask

MOST_SAVED = 32 * 2**20
"""The characters that one scratch file takes, so that an endless command cannot fill the disk."""


class Decoder:
    """Turns a stream of bytes into masked text, wherever the pieces happen to be cut."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._mask = StreamMask(secrets)

    def feed(self, data: bytes, *, final: bool = False) -> str:
        return self._mask.feed(self._decoder.decode(data, final), final=final)


class Capped:
    """Collects text in bounded memory. Past `limit` characters, it also goes to a file in `scratch`."""

    def __init__(self, limit: int, scratch: Path) -> None:
        self._limit = limit
        self._scratch = scratch
        self._head = ""
        self._tail = ""
        self._length = 0
        self._saved = 0
        self._path: Path | None = None
        self._file: int | None = None

    def add(self, text: str) -> None:
        self._length += len(text)
        self._tail += text
        if self._length <= self._limit:
            return
        if self._path is None:
            text = self._tail
            self._head = text[: self._limit // 2]
            self._path = self._scratch / f"output-{os.urandom(4).hex()}.txt"
            with suppress(OSError):
                self._file = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        self._tail = self._tail[len(self._tail) - (self._limit - len(self._head)) :]
        self._save(text[: MOST_SAVED - self._saved])

    def finish(self) -> str:
        """The text, or its head and tail around a line that says where the rest is."""
        self._close()
        if self._path is None:
            return self._tail
        head, tail = self._head, self._tail
        # Cut between lines, unless that would give up much.
        if (end := head.rfind("\n")) > len(head) * 0.8:
            head = head[: end + 1]
        if 0 <= (start := tail.find("\n")) < len(tail) * 0.2:
            tail = tail[start + 1 :]
        note = f"{self._length - len(head) - len(tail):,} characters left out"
        if self._saved == self._length:
            note += f"; the whole output is in {self._path}"
        elif self._saved:
            note += f"; the first {self._saved:,} are in {self._path}"
        return "{}\n[{}]\n{}".format(head.removesuffix("\n"), note, tail)

    def _save(self, text: str) -> None:
        if self._file is None or not text:
            return
        try:
            with open(self._file, "wb", closefd=False) as file:
                file.write(text.encode(errors="replace"))
            self._saved += len(text)
        except OSError:
            self._close()  # A full disk costs the saved copy, not the command.

    def _close(self) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None


def cap(text: str, limit: int, scratch: Path) -> str:
    """`text` if it fits `limit`; else its head and tail, around a line naming a scratch file with it all."""
    capped = Capped(limit, scratch)
    capped.add(text)
    return capped.finish()
