"""A file's bytes as text, and new text as bytes that suit the file."""

import codecs
import os
import re
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from opendot.errors import OpendotError

NEWLINE = re.compile(r"\r\n|\n|\r")
SAMPLE_SIZE = 2**20

_BOMS = {  # longest first: UTF-32's mark starts with UTF-16's
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_COMMON = ("cp1252", "latin-1", "cp932", "euc_jp", "gb18030", "big5", "cp949", "utf-16-le", "utf-16-be")
_REGIONAL = ("cp1250", "cp1251", "koi8-r", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874")
_ENOUGH_TO_TELL_A_REGION = 8
_HEADER_SIZE = 1024
_NUMBERS = re.compile(rb"\0\0|[\x01-\x06]")
_ASCII = bytes(range(128))


@dataclass(frozen=True)
class Encoding:
    codec: str = "utf-8"
    bom: bytes = b""

    @property
    def errors(self) -> str:
        """The handler under which a damaged character decodes and encodes back to the same bytes."""
        return "surrogatepass" if self.codec.startswith(("utf-16", "utf-32")) else "surrogateescape"

    def decode(self, data: bytes) -> str:
        """The text of a whole file, without its byte-order mark."""
        try:
            return data[len(self.bom) :].decode(self.codec, self.errors)
        except UnicodeDecodeError as error:
            raise OpendotError(
                f"The file's {self.codec} is damaged at byte {len(self.bom) + error.start:,}. Nothing was changed.",
                "Convert it to UTF-8 first (iconv -c).",
            ) from None

    def readable(self, data: bytes) -> str:
        """As `decode`, for text that is only looked at: a damaged character becomes U+FFFD."""
        return data[len(self.bom) :].decode(self.codec, "replace")

    def encode(self, text: str) -> bytes:
        """The bytes of a piece of text, without a byte-order mark."""
        try:
            return text.encode(self.codec, self.errors)
        except UnicodeEncodeError as error:
            raise OpendotError(
                f"The file is in {self.codec}, which has no {text[error.start]!r}. Nothing was changed.",
                "Use another character, or convert the file to UTF-8 first (iconv).",
            ) from None


def marked_encoding(data: bytes) -> Encoding | None:
    """The encoding that a byte-order mark at the start names."""
    return next((Encoding(codec, bom) for bom, codec in _BOMS.items() if data.startswith(bom)), None)


def encoding_of(data: bytes) -> Encoding | None:
    """The encoding of a file that starts with `data`, or None if it is not text.

    chardet is asked only about what is not UTF-8, since it takes a coloured log for binary, and UTF-8 with one
    stray byte for a code page.
    """
    if marked := marked_encoding(data):
        return marked
    if data.startswith(b"%PDF-"):  # it may be all letters, but it lists the offset of each part
        return None
    high = len(data.translate(None, _ASCII))
    if data.count(0) * 100 <= len(data):  # UTF-16 has more
        if not high or (len(data) - len(data.decode(errors="ignore").encode())) * 3 <= high:
            # A database or an archive can be nearly all text, but its header holds numbers and padding.
            header = data[:_HEADER_SIZE]
            return None if 0 in header and _NUMBERS.search(header) else Encoding()
        if 0 not in data:
            data = b"\n".join(line for line in data.split(b"\n") if not line.isascii())

    import chardet

    candidates = _COMMON + _REGIONAL if high >= _ENOUGH_TO_TELL_A_REGION else _COMMON
    name = chardet.detect(data, include_encodings=candidates, prefer_superset=True)["encoding"]
    return Encoding(codecs.lookup(name).name) if name else None


def open_regular(path: Path | str) -> BinaryIO:
    """Open a file to read. A FIFO or a device is an error, where a plain `open` would wait for ever."""
    file = open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))  # noqa: SIM115
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise OpendotError(f"{path} is a pipe or a device, not an ordinary file.")
    return file


def newline_near(text: str, position: int) -> str:
    """The ending of the line at `position`, or of the line before if that has none."""
    end = text.find("\n", position)
    if end < 0:
        end = text.rfind("\n")
    if end < 0:
        return "\r" if "\r" in text else "\n"
    return "\r\n" if text[end - 1 : end] == "\r" else "\n"
