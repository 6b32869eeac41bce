"""What the classifier finds in a command. None of it depends on the fence or the rules."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from fnmatch import translate
from functools import lru_cache
from typing import Literal

NO_SNAPSHOT = "OPENDOT_NO_SNAPSHOT"


def brief(text: str, limit: int = 80) -> str:
    """The start of a text's first line, for a message."""
    shown = text[:limit].partition("\n")[0]
    return shown if shown == text else shown.rstrip() + "…"


@dataclass(frozen=True, slots=True)
class Selection:
    """Which of the entries beneath a folder are meant, as globs on their names."""

    only: tuple[str, ...] = ()
    not_files: tuple[str, ...] = ()
    not_folders: tuple[str, ...] = ()
    links: bool = True
    """Symlinks may be among them."""
    whole: bool = False
    """A folder that is taken is taken with all that it holds."""
    tracked: Callable[[str], bool] | None = None
    """Of these, git takes only the paths that pass this test. It is too slow to put to every entry."""

    def takes(self, name: str) -> bool:
        return not self.only or bool(_any_of(self.only).match(name))

    def leaves_out(self, name: str, *, folder: bool) -> bool:
        return bool(_any_of(self.not_folders if folder else self.not_files).match(name))


@lru_cache(maxsize=256)
def _any_of(globs: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, globs)) or "(?!)")


EVERYTHING = Selection()


def all_but(patterns: Iterable["Word"]) -> Selection:
    """For exclusions that apply to files and folders alike."""
    globs = tuple(pattern.text for pattern in patterns if pattern.known)
    return Selection(not_files=globs, not_folders=(*globs, *(glob.rstrip("/") for glob in globs)))


@dataclass(frozen=True, slots=True)
class Word:
    """One argument after expansion."""

    text: str
    known: bool = True
    """If not, `text` is a guess in which whatever could not be resolved is empty."""
    beneath: Selection | None = None
    """The word stands for any of these entries beneath the folder `text`, as `{}` does for find."""


UNKNOWN = Word("", known=False)
# These two are told apart by identity: any word made from one of them is merely unknown.
NUMBER = Word("0", known=False)
"""The result of arithmetic, or a counter such as `$?`."""
OWN_JOB = Word("%", known=False)
"""`$!`: a process that this very command started."""


@dataclass(eq=False, slots=True)
class Part:
    """One program that a command starts. A wrapper and what it wraps are a part each."""

    words: tuple[Word, ...]
    source: str
    cwd: str | None
    assignments: tuple[str, ...] = ()
    plain: tuple[Word, ...] | None = None
    """The words without options that precede a subcommand: `git push` for `git -C app push`."""
    outer: tuple[str, ...] = ()
    """The wrappers in front of it, with their options: `sudo -E`."""
    inert: bool = False
    """Its arguments are data: none of them is a subcommand or another program."""
    code: tuple[str, ...] = ()
    """Arguments and input that may be a program in another language."""
    aside: tuple[str, ...] = ()
    """Arguments that may look like a path, and use none: a message, or what to leave out."""
    unsaved: bool = False
    """It is covered by the OPENDOT_NO_SNAPSHOT=1 prefix."""


Kind = Literal["opaque", "loopback", "signal", "escape"]
How = Literal["name", "list", "read", "write", "append", "adjust", "remove", "maybe", "git"]
"""`name` is an argument that may be a path, and `adjust` changes modes or times. `maybe` may write anything
beneath a folder, and `git` only git's own data or the files that it tracks there."""


@dataclass(frozen=True, slots=True)
class Touch:
    """A path that a part uses."""

    how: How
    path: str
    """Absolute, with symlinks followed as far as the program would follow them."""
    spelled: str
    """Absolute, with no symlink followed."""
    part: Part | None = None
    beneath: Selection | None = None
    redirect: bool = False

    @property
    def changes(self) -> bool:
        return self.how not in ("name", "list", "read")


@dataclass(frozen=True, slots=True)
class Effect:
    """Something a part does that is not a visible use of a path.

    `opaque` is contained by any fence, `loopback` and `signal` by one with its own network and processes,
    and `escape` by none.
    """

    kind: Kind
    reason: str
    part: Part | None
    rule: str = ""
    """An `allow` rule to offer for it, if there is a narrow one."""
    destructive: bool = False
    subject: str | None = None
    """What an `allow` rule has to match, where one that names the part's program is not enough."""


@dataclass
class Findings:
    parts: list[Part] = field(default_factory=list)
    touches: list[Touch] = field(default_factory=list)
    effects: list[Effect] = field(default_factory=list)
    truncated: bool = False
    """The command was past the limits, so some of it was not read."""
