"""Shell text, taken apart but not yet expanded."""

from dataclasses import dataclass, field

MAX_WORDS = 20_000
MAX_DEPTH = 40


class TooComplex(Exception):
    """The command is past a limit on what the classifier will follow."""


@dataclass(frozen=True, slots=True)
class Text:
    value: str
    quoted: bool


@dataclass(frozen=True, slots=True)
class Parameter:
    """`$name`, or `${name<operator><operand>}`. The name is empty for a form that can evaluate code."""

    name: str
    quoted: bool
    operator: str = ""
    operand: "Token" = ()


@dataclass(frozen=True, slots=True)
class Substitution:
    """`$(...)` or backticks; with `process`, `<(...)` or `>(...)`."""

    script: "Script"
    quoted: bool
    process: bool = False


@dataclass(frozen=True, slots=True)
class Arithmetic:
    expression: "Token"


@dataclass(frozen=True, slots=True)
class Array:
    elements: "tuple[Token, ...]"


Piece = Text | Parameter | Substitution | Arithmetic | Array
Token = tuple[Piece, ...]


@dataclass(slots=True)
class Redirect:
    descriptor: str
    operator: str
    target: Token
    """For a heredoc, its body."""


@dataclass(slots=True)
class Simple:
    """One command with no control flow in it."""

    words: list[Token] = field(default_factory=list)
    assignments: list[Token] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)
    source: str = ""


@dataclass(slots=True)
class Script:
    outline: str = ""
    """The control flow alone, with the letter `c` for each simple command: `if c;then c|c;fi`."""
    commands: dict[int, Simple] = field(default_factory=dict)
    """By offset in the outline."""
    broken: bool = False
    """Something is unclosed or malformed, so bash may read it differently."""


def bare(token: Token) -> str:
    """The token's text if nothing in it is quoted or expanded, as in a keyword; otherwise empty."""
    first = token[0] if len(token) == 1 else None
    return first.value if isinstance(first, Text) and not first.quoted else ""
