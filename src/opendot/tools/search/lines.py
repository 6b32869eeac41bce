"""Finds the lines of a file that match a regular expression, in bounded memory."""

import codecs
import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass

import regex

from opendot.errors import UsageError
from opendot.tools.files.text import SAMPLE_SIZE, Encoding, encoding_of, marked_encoding, open_regular
from opendot.tools.threads import stop_if

_LONGEST_LINE = 16 * 2**20
_BLOCK_SECONDS = 0.2
_LINE_SECONDS = 3.0
_SEES_PAST_ITS_LINE = re.compile(r"\\[AZzG]|\(\?<?!|\(\?>|[*+?}]\+")
_MEANS_ELSE_TO_RIPGREP = re.compile(r"\\[<>AZz]|\[[^\]]*(&&|--|~~|\[)|\{,")
_FUZZY_SYNTAX = re.compile(r"(\\[pPN]\{|\\.)|\{(?![\d,]+\})", re.DOTALL)
_INVALID_BYTES = re.compile("[\udc80-\udcff]+")


@dataclass(frozen=True)
class Hit:
    number: int
    line: str
    column: int


class LinePattern:
    """A pattern that is matched against one line at a time. One that does not compile is taken literally."""

    def __init__(self, pattern: str) -> None:
        self.problem: str | None = None
        self.met_binary = False
        # `regex` would read the braces in "{e}" as leave to make errors.
        pattern_as_sent, pattern = pattern, _FUZZY_SYNTAX.sub(lambda found: found[1] or r"\{", pattern)
        try:
            self._compiled = regex.compile(pattern, regex.MULTILINE)
        except regex.error as error:
            self.problem = str(error)
            pattern = re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", pattern_as_sent)
            self._compiled = regex.compile(pattern)
        self._pattern = pattern
        self._ignores_cr = r"\r" not in pattern
        self._tries_whole_blocks = not _SEES_PAST_ITS_LINE.search(pattern)

    def ripgrep_arguments(self) -> list[str] | None:
        """Those that make rg list every file in which `search` finds something, if there are such."""
        if _MEANS_ELSE_TO_RIPGREP.search(self._pattern):
            return None
        arguments = ["--files-with-matches", f"--regexp={self._pattern}"]
        if self._ignores_cr and "$" in self._pattern:
            arguments.append("--crlf")
        if not self._pattern.isascii():  # rg does not decode legacy encodings
            arguments.append(r"--regexp=(?-u:[\x80-\xff])")
        return arguments

    def search(self, path: str, cancel: threading.Event) -> Iterator[Hit]:
        """Gives up on a file, and sets `met_binary`, at the block that has its first NUL."""
        first, uncounted = 1, ("", 0)
        for block in self._blocks(path):
            stop_if(cancel, "search")
            first += uncounted[0].count("\n", uncounted[1])  # only now, since most files have no second block
            if self._ignores_cr and "\r" in block:
                block = block.replace("\r\n", "\n")
            at = 0
            for start, line, column in self._matching_lines(block):
                first += block.count("\n", at, start)
                at = start
                yield Hit(first, line.removesuffix("\r"), column)
            uncounted = block, at

    def _matching_lines(self, block: str) -> Iterator[tuple[int, str, int]]:
        """Each with where it starts, and where in it the match does. It leaps over lines while that works."""
        start, leaps = 0, self._tries_whole_blocks
        while start < len(block):
            if leaps:
                try:
                    found = self._compiled.search(block, start, timeout=_BLOCK_SECONDS)
                except TimeoutError:
                    leaps = self._tries_whole_blocks = False
                    continue
                if not found or (start := block.rfind("\n", 0, found.start()) + 1) == len(block):
                    return
            end = block.find("\n", start)
            line = block[start:end] if end >= 0 else block[start:]
            if (column := self._find(line)) is None:
                leaps = False  # the match ran over several lines, and so might one from each of the rest
            else:
                yield start, line, column
            start += len(line) + 1

    def _blocks(self, path: str) -> Iterator[str]:
        """The text in blocks of whole lines. Only a line too long to hold is split."""
        with open_regular(path) as file:
            data = file.read(SAMPLE_SIZE)
            encoding = marked_encoding(data)
            if encoding is None and b"\0" not in data and not self._pattern.isascii():
                encoding = encoding_of(data)
            encoding = encoding or Encoding()
            errors = "surrogateescape" if encoding.codec == "utf-8" else "replace"
            decoder = codecs.getincrementaldecoder(encoding.codec)(errors)
            data, rest = data[len(encoding.bom) :], ""
            while data:
                text = rest + decoder.decode(data)
                if "\0" in text:
                    self.met_binary = True
                    return
                cut = text.rfind("\n") + 1 or (len(text) if len(text) > _LONGEST_LINE else 0)
                if cut:
                    yield text[:cut]
                data, rest = file.read(SAMPLE_SIZE), text[cut:]
            if rest := rest + decoder.decode(b"", final=True):
                yield rest

    def _find(self, line: str) -> int | None:
        try:
            found = self._compiled.search(line, timeout=_LINE_SECONDS)
            if found and not line.isascii() and _INVALID_BYTES.search(found[0]):
                # To rg, nothing matches a byte that is not UTF-8.
                parts = _INVALID_BYTES.split(line)
                if not any(self._compiled.search(part, timeout=_LINE_SECONDS) for part in parts):
                    return None
        except TimeoutError:
            raise UsageError(
                "The pattern backtracks too much.", "Avoid nested or adjacent repeats."
            ) from None
        return found.start() if found else None
