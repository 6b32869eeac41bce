"""Turns tokens into arguments: braces, `~`, variables, substitutions, splitting and globs."""

import glob
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import pairwise

from opendot.guard.bash.state import State
from opendot.guard.bash.syntax import Arithmetic, Array, Parameter, Piece, Script, Substitution, Text, Token
from opendot.guard.disk import GLOB, MAX_PATH, Disk, summarise, usable
from opendot.guard.findings import NUMBER, OWN_JOB, UNKNOWN, Word

MAX_ALTERNATIVES = 1024
MAX_VALUE = 2**21

_MAGIC = re.compile(r"[*?\[{~]")
_TILDE = re.compile(r"([A-Za-z_]\w*=)?~([\w.+-]*)(?=/|$)")
_RANGE = re.compile(r"(-?\d{1,9}|[A-Za-z])\.\.(-?\d{1,9}|[A-Za-z])(?:\.\.-?(\d{1,9}))?")
_OPERAND = re.compile(r"\b[A-Za-z_]\w*")
_INTEGER = re.compile(r"-?\d*")
# Numbers that the shell keeps itself. They cannot be told, yet are safe in arithmetic.
_COUNTERS = frozenset({"?", "#", "$", "RANDOM", "SECONDS", "LINENO"})

_Chunk = tuple[Word, bool]
"""Part of an argument, and whether it is safe from globbing."""


@dataclass(slots=True)
class Expander:
    state: State
    disk: Disk
    substitute: Callable[[Script, State], Word]
    """Judges a substitution's commands, and gives what they print."""
    doubt: Callable[[str], None]
    """Told of an expansion that could itself run code."""
    reach: Callable[[Word], object]
    """Told of a word that stands for a glob's paths, since the rules cannot see them one by one."""

    def words(self, token: Token) -> list[Word]:
        """The arguments that one token becomes."""
        first = token[0] if len(token) == 1 else None
        if isinstance(first, Text) and (first.quoted or not _MAGIC.search(first.value)):
            return [Word(first.value)]
        alternatives = _braces(token)
        if alternatives is None:
            return [Word(self.string(token).text, known=False)]
        return [word for each in alternatives for field in self._fields(each) for word in self._glob(field)]

    def string(self, token: Token) -> Word:
        """A token that is not split or globbed: an assignment, a heredoc."""
        return _join([_spaced(self._values(piece)) for piece in self._tilde(token)])

    def _tilde(self, token: Token) -> Token:
        first = token[0] if token else None
        match = _TILDE.match(first.value) if isinstance(first, Text) and not first.quoted else None
        if not match or (match.end() == len(match.string) and len(token) > 1):
            return token
        name = {"": "HOME", "+": "PWD", "-": "OLDPWD"}.get(match[2])
        home: Piece = Parameter(name, True) if name else Text(os.path.expanduser("~" + match[2]), True)
        if match[2].lstrip("+-").isdigit():
            home = Parameter("DIRSTACK", True)
        return (Text(match[1] or "", True), home, Text(match.string[match.end() :], False), *token[1:])

    def _fields(self, token: Token) -> list[list[_Chunk]]:
        fields: list[list[_Chunk]] = [[]]
        for piece in self._tilde(token):
            if isinstance(piece, Text):
                fields[-1] += [(Word(piece.value), piece.quoted)] if piece.value or piece.quoted else []
                continue
            quoted = isinstance(piece, Arithmetic | Array) or piece.quoted
            for index, value in enumerate(self._values(piece)):
                fields += [[]] if index else []
                if quoted or not value.text or value is NUMBER or value is OWN_JOB:
                    fields[-1] += [(value, True)] if quoted or not value.known else []
                    continue
                separators = self.state.get("IFS")
                texts = re.split(f"[{re.escape(separators.text or ' ')}]+", value.text)
                # A name that find prints may hold a space, which would split it into any path at all.
                known = value.known and separators.text == " \t\n" and not value.beneath
                for position, text in enumerate(texts):
                    fields += [[]] if position else []
                    fields[-1] += [(Word(text, known, value.beneath), False)] if text else []
        return [field for field in fields if field]

    def _glob(self, field: list[_Chunk]) -> list[Word]:
        word = _join([value for value, _ in field])
        if not word.known or not any(not safe and _MAGIC.search(value.text) for value, safe in field):
            return [word]
        pattern = "".join(glob.escape(value.text) if safe else value.text for value, safe in field)
        if not GLOB.search(pattern):
            return [word]
        cwd = "/" if pattern[0] == "/" else self.state.cwd
        if any(
            step[:1] == "." and step != ".." and fnmatchcase("..", step[:99]) for step in pattern.split("/")
        ):
            self.doubt("has a glob that matches `..` in older shells")
        dots = "shopt dotglob" in self.state.variables
        found = self.disk.glob(pattern, cwd, dots=dots) if cwd else None
        if found is not None:
            return [Word(path) for path in found] or [word]
        if not (cwd and usable(pattern) and (summary := summarise(pattern, dots=dots))):
            return [Word(word.text, known=False)]
        self.doubt("has a glob with too many matches to follow each")
        word = Word(summary[0], False, summary[1])
        self.reach(word)
        return [word]

    def _values(self, piece: Piece) -> list[Word]:
        if isinstance(piece, Text):
            return [Word(piece.value)]
        if isinstance(piece, Parameter):
            return self._parameter(piece)
        if isinstance(piece, Array):
            return [word for element in piece.elements for word in self.words(element)]
        if isinstance(piece, Substitution):
            output = self.substitute(piece.script, self.state)
            if piece.process:
                self.state = self.state.set("<()", output)
                return [Word("/dev/fd/63")]
            return [Word(output.text.rstrip("\n"), output.known, output.beneath)]
        self._arithmetic(piece.expression)
        return [NUMBER]

    def _arithmetic(self, expression: Token) -> None:
        """bash evaluates a variable's value as an expression too, where a subscript can run commands."""
        values = [_spaced(self._values(piece)) for piece in expression]
        text = "".join(value.text for value in values)
        names = set(_OPERAND.findall(text)) - _COUNTERS
        numbers = (self.state.get(name) for name in names)
        if not all(value.known or value is NUMBER for value in values) or not all(map(is_number, numbers)):
            self.doubt("does arithmetic on a value that is not known to be a number")
        if any(mark in text for mark in ("=", "++", "--")):
            for name in names & self.state.variables.keys():
                self.state = self.state.set(name, NUMBER if is_number(self.state.get(name)) else UNKNOWN)

    def _parameter(self, piece: Parameter) -> list[Word]:
        name, _, index = piece.name.removesuffix("]").partition("[")
        operand = self.string(piece.operand)
        if not name:
            self.doubt("uses an expansion that can evaluate code")
        if name == "!" or name in _COUNTERS or name.startswith("#"):
            return [UNKNOWN if piece.operator else OWN_JOB if name == "!" else NUMBER]
        if name in ("@", "*"):
            name, index = "@", name
        elif name.isdigit() and name != "0":
            name, index = "@", str(int(name[:9]) - 1)
        values = list(self.state.variables.get(name, (UNKNOWN,)))
        if index == "*" and piece.quoted:
            values = [_spaced(values)]
        elif index not in ("@", "*"):
            position = int(index[:9] or 0)
            sure = all(value.known for value in values[: position + 1])
            values = values[position : position + 1] if sure or not position else [UNKNOWN]
            values = values or [Word("")]
        if any(isinstance(each, Text) and each.quoted and GLOB.search(each.value) for each in piece.operand):
            operand = Word(operand.text, known=False)
        if not piece.operator:
            return values
        if piece.operator.endswith("="):
            self.doubt("assigns a variable inside an expansion")
            self.state = self.state.set(name, Word(self.state.get(name).text or operand.text, known=False))
        return [_apply(piece.operator, value, operand) for value in values or [Word("")]]


def is_number(word: Word) -> bool:
    return word is NUMBER or (word.known and bool(_INTEGER.fullmatch(word.text)))


def _apply(operator: str, value: Word, operand: Word) -> Word:
    text, known = value.text, value.known and operand.known and not value.beneath
    if operator[-1] in "-=":
        return value if text else Word(operand.text, known and operator[0] == ":")
    if operator[-1] == "?":
        return value
    if operator[0] in "#%" and len(text) < 256 and len(operand.text) < 256:
        cuts = range(len(text) + 1)
        for cut in cuts if operator in ("#", "%%") else reversed(cuts):
            gone, kept = (text[:cut], text[cut:]) if operator[0] == "#" else (text[cut:], text[:cut])
            if fnmatchcase(gone, operand.text):
                return Word(kept, known and "[" not in operand.text)
        return Word(text, known and "[" not in operand.text)
    return Word(operand.text if operator[-1] == "+" else "", known=False)


def _spaced(words: list[Word]) -> Word:
    return words[0] if len(words) == 1 else _join(words, " ")


def _join(words: list[Word], separator: str = "") -> Word:
    if len(words) == 1:
        return words[0]
    if sum(len(word.text) for word in words) > MAX_VALUE:
        return UNKNOWN
    known = all(word.known and not word.beneath for word in words)
    return Word(separator.join(word.text for word in words), known)


def _braces(token: Token) -> list[Token] | None:
    """Expands `{a,b}` and `{1..3}`. None if there would be too many results."""
    if not any(isinstance(piece, Text) and not piece.quoted and "{" in piece.value for piece in token):
        return [token]
    for piece, after in pairwise(token):
        # Braces are expanded first, so `$H{OME,}` and `{$,}HOME` both spell another variable.
        opens = piece == Text("$", True) or (isinstance(piece, Parameter) and not piece.quoted)
        if opens and isinstance(after, Text) and not after.quoted and after.value[:1] in ("{", ",", "}"):
            return None
    # Everything but bare text is held as one private character each, so that only bare braces count.
    held = {chr(0xF0000 + index): piece for index, piece in enumerate(token)}
    loose = [p.value if isinstance(p, Text) and not p.quoted else mark for mark, p in held.items()]
    pending, results = ["".join(loose)], []
    if len(pending[0]) > MAX_PATH or not usable(pending[0]):
        return None
    while pending:
        text = pending.pop()
        if choices := _first_group(text):
            pending += reversed(choices)
        else:
            results.append(text)
        # A range of letters such as {Z..a} passes through marks that bash then obeys.
        if len(pending) + len(results) > MAX_ALTERNATIVES or "`" in text:
            return None
    runs = (re.findall("[\U000f0000-\U000fffff]|[^\U000f0000-\U000fffff]+", text) for text in results)
    return [tuple(held.get(run) or Text(run, False) for run in each) for each in runs]


def _first_group(text: str) -> list[str]:
    opened: list[list[int]] = []
    groups = []
    for mark in re.finditer(r"[{,}]", text):
        if mark[0] == "{":
            opened.append([mark.start()])
        elif opened:
            opened[-1].append(mark.start())
            groups += [opened.pop()] if mark[0] == "}" else []
    for cuts in sorted(groups):
        choices = [text[start + 1 : end] for start, end in pairwise(cuts)]
        if choices := choices if len(choices) > 1 else _sequence(choices[0]):
            return [text[: cuts[0]] + choice + text[cuts[-1] + 1 :] for choice in choices]
    return []


def _sequence(text: str) -> list[str]:
    match = _RANGE.fullmatch(text)
    if not match or match[1].isalpha() != match[2].isalpha():
        return []
    letters = match[1].isalpha()
    first, last = (ord(end) if letters else int(end) for end in match.group(1, 2))
    direction = 1 if last >= first else -1
    numbers = range(first, last + direction, direction * (int(match[3] or 1) or 1))[: MAX_ALTERNATIVES + 1]
    padded = any(re.match(r"-?0\d", end) for end in match.group(1, 2))
    width = max(len(match[1]), len(match[2])) if padded else 0
    return [chr(number) if letters else str(number).zfill(width) for number in numbers]
