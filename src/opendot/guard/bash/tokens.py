"""Reads one word of shell text: its quotes, escapes and expansions."""

import re
from abc import ABC, abstractmethod

from opendot.guard.bash.syntax import (
    MAX_DEPTH,
    MAX_WORDS,
    Arithmetic,
    Array,
    Parameter,
    Piece,
    Script,
    Substitution,
    Text,
    Token,
    TooComplex,
)

BLANKS = re.compile(r"(?:[ \t]+|\\\n)*+(?:#[^\n]*)?")
GAPS = re.compile(r"(?:[ \t\n]+|\\\n|#[^\n]*)*+")
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\[[^\]]*\])?(\+?)=", re.ASCII)

_PLAIN = re.compile(r"[^ \t\n;&|()<>'\"\\$`]+")
_ENCLOSED = re.compile(r"[^()\[\]}'\"\\$`<>]+")
# Quoted text up to the next expansion, and the escapes that count in it, by closing quote.
_QUOTED = {
    '"': (re.compile(r'(?:[^"\\$`]+|\\.?|\$(?=[ \n]))++', re.S), re.compile(r'\\(?:\n|([$`"\\]))')),
    "": (re.compile(r"(?:[^\\$`]+|\\.?|\$(?=[ \n]))++", re.S), re.compile(r"\\(?:\n|([$`\\]))")),
}
_CONTINUATIONS = re.compile(r"(?:\\\n)*+")
_NAME = re.compile(r"[A-Za-z_](?:\w|\\\n)*+|[0-9@*#?$!-]", re.ASCII)
_BRACED = re.compile(
    r"(#?(?:[A-Za-z_]\w*(?:\[(?:[@*]|\d+)\])?|\d+|[@*#?$!]))"
    r"(:?[-+?=]|##?|%%?|//?|\^\^?|,,?|:[\d :]+(?=\})|(?=\}))",
    re.ASCII,
)
_ANSI_C = re.compile(r"((?:[^'\\]+|\\.)*+)'", re.S)
_BACKTICKS = re.compile(r"((?:[^`\\]+|\\.)*+)`", re.S)
_ESCAPE = re.compile(
    r"\\(x[0-9a-fA-F]{1,2}|x\{[0-9a-fA-F]+\}|u[0-9a-fA-F]{1,4}|U[0-9a-fA-F]{1,8}|[0-7]{1,3}|c?.)"
)
_LETTERS = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))


def unescape(text: str) -> str:
    """Decodes the escapes of `$'...'` and printf."""

    def decode(match: re.Match[str]) -> str:
        code = match[1]
        if code[0] in "01234567":
            return chr(int(code, 8) & 0xFF)
        if len(code) == 1:
            return _LETTERS.get(code, match[0])
        if code[0] == "c":
            return chr(ord(code[1]) & 0x1F)
        number = int(code[1:].strip("{}"), 16)
        return chr(number & 0xFF if code[0] == "x" else min(number, 0x10FFFF))

    return _ESCAPE.sub(decode, text)


class Tokenizer(ABC):
    """A position in shell text. Malformed text sets `broken` and is read as far as it goes."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0
        self.broken = False
        self._depth = 0
        self._spent = 0

    @abstractmethod
    def script(self, *, nested: bool) -> Script:
        """Reads commands up to the end or, if nested, past the `)` that closes them."""

    def skip(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.match(self.text, self.at)
        if match:
            self.at = match.end()
        return match

    def take(self, literal: str) -> bool:
        found = self.text.startswith(literal, self.at)
        if found:
            self.at += len(literal)
        return found

    def spend(self) -> None:
        self._spent += 1
        if self._spent > 2 * MAX_WORDS:
            raise TooComplex

    def token(self) -> Token:
        """The word that starts here; empty at a blank or an operator."""
        pieces: list[Piece] = []
        while True:
            if plain := self.skip(_PLAIN):
                self.spend()
                before = pieces[-1] if pieces else None
                if isinstance(before, Text) and not before.quoted:
                    pieces[-1] = Text(before.value + plain[0], False)
                else:
                    pieces.append(Text(plain[0], False))
            next_ = self.text[self.at : self.at + 1]
            if next_ in " \n":
                return tuple(pieces)
            if next_ == "(" and plain and len(pieces) == 1 and ASSIGNMENT.fullmatch(plain[0]):
                pieces.append(self._array())
            elif not self._special(pieces):
                return tuple(pieces)

    def _special(self, pieces: list[Piece]) -> bool:
        """Reads the quote, escape or expansion that starts here, if there is one."""
        self.spend()
        if self.take("\\"):
            if not self.take("\n"):
                pieces.append(Text(self.text[self.at : self.at + 1] or "\\", True))
                self.at = min(self.at + 1, len(self.text))
        elif self.take("'"):
            end = self.text.find("'", self.at)
            self.broken |= end < 0
            pieces.append(Text(self.text[self.at : end if end >= 0 else None], True))
            self.at = end + 1 if end >= 0 else len(self.text)
        elif self.take('"'):
            pieces.extend(self.quoted('"'))
        elif self.take("$"):
            pieces.extend(self._dollar(quoted=False))
        elif self.take("`"):
            pieces.append(self._backticks(""))
        elif self.take("<(") or self.take(">("):
            pieces.append(Substitution(self._nested(), True, process=True))
        else:
            return False
        return True

    def quoted(self, closer: str) -> Token:
        """Double-quoted text or, with no closer, the body of a heredoc."""
        run, escapes = _QUOTED[closer]
        pieces: list[Piece] = []
        while self.at < len(self.text):
            self.spend()
            if text := self.skip(run):
                pieces.append(Text(escapes.sub(r"\1", text[0]), True))
            elif self.take("$"):
                pieces.extend(self._dollar(quoted=True))
            elif self.take("`"):
                pieces.append(self._backticks(closer, quoted=True))
            else:
                self.at += 1
                return tuple(pieces) or (Text("", True),)
        self.broken |= bool(closer)
        return tuple(pieces)

    def arithmetic(self) -> Arithmetic | None:
        """Reads `((...))`, or nothing if the parentheses turn out to be two subshells."""
        start, broken = self.at, self.broken
        if self.take("(("):
            expression = self._enclosed("(", ")", expands_in_quotes=True)
            if self.take(")"):
                return Arithmetic(expression)
        self.at, self.broken = start, broken
        return None

    def inner(self, text: str) -> "Tokenizer":
        """A reader for text that bash reads a second time. It continues this one's limits."""
        other = type(self)(text)
        other._depth, other._spent = self._depth, self._spent
        other._descend()
        return other

    def absorb(self, other: "Tokenizer") -> None:
        self._spent = other._spent
        self.broken |= other.broken

    def _dollar(self, *, quoted: bool) -> Token:
        self.skip(_CONTINUATIONS)
        if name := self.skip(_NAME):
            return (Parameter(name[0].replace("\\\n", ""), quoted),)
        if arithmetic := self.arithmetic():
            return (arithmetic,)
        if self.take("("):
            return (Substitution(self._nested(), quoted),)
        if self.take("["):
            return (Arithmetic(self._enclosed("[", "]", expands_in_quotes=True)),)
        if self.take("{"):
            head = self.skip(_BRACED)
            operand = self._enclosed("", "}", expands_in_quotes=quoted or not head)
            return (Parameter(head[1] if head else "", quoted, head[2] if head else "", operand),)
        if not quoted and self.take("'"):
            body = self.skip(_ANSI_C)
            self.broken |= not body
            return (Text(unescape(body[1]).partition("\0")[0] if body else "", True),)
        if not quoted and self.take('"'):
            return self.quoted('"')
        return (Text("$", True),)

    def _enclosed(self, opener: str, closer: str, *, expands_in_quotes: bool) -> Token:
        self._descend()
        pieces: list[Piece] = []
        open_ = 1
        while open_ and self.at < len(self.text):
            start = self.at
            if run := self.skip(_ENCLOSED):
                pieces.append(Text(run[0], False))
            elif not self._special(pieces):
                mark = self.text[start]
                self.at += 1
                open_ += (mark == opener) - (mark == closer)
                if open_:
                    pieces.append(Text(mark, False))
            elif expands_in_quotes and self.text.startswith(("'", "$'"), start):
                # Here single quotes hide a closer, yet what is between them is still expanded.
                last = pieces.pop()
                other = self.inner(last.value if isinstance(last, Text) else "")
                pieces.extend(other.quoted(""))
                self.absorb(other)
        self.broken |= bool(open_)
        self._depth -= 1
        return tuple(pieces)

    def _backticks(self, closer: str, *, quoted: bool = False) -> Substitution:
        body = self.skip(_BACKTICKS)
        other = self.inner(_QUOTED[closer][1].sub(r"\1", body[1]) if body else "")
        script = other.script(nested=False)
        self.absorb(other)
        self.broken |= not body
        return Substitution(script, quoted)

    def _array(self) -> Array:
        self._descend()
        self.at += 1
        elements = []
        while self.skip(GAPS) and (element := self.token()):
            elements.append(element)
        self.broken |= not self.take(")")
        self._depth -= 1
        return Array(tuple(elements))

    def _nested(self) -> Script:
        self._descend()
        script = self.script(nested=True)
        self._depth -= 1
        return script

    def _descend(self) -> None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise TooComplex
