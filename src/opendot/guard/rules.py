"""What an `allow` or `deny` pattern matches.

A deny rule is read generously, so that no other spelling of a command gets past it. An allow rule is read
strictly: it has to match from the program's name on.
"""

import os
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache

from opendot.guard.disk import MAX_PATH, within
from opendot.guard.findings import Part, Word
from opendot.guard.suggestions import program_name, unversioned

# Spellings that mean the same, by program. The first of each group stands for the rest.
_SYNONYMS = {
    "": ("-r --recursive", "-f --force"),
    "rm": ("-r -R --recursive", "-d --dir"),
    "cp": ("-r -R --recursive",),
    **dict.fromkeys(("chmod", "chown", "chgrp"), ("-R --recursive",)),
    "git": ("-f --force --force-with-lease", "-d --delete", "-a --all", "--hard", "--amend", "--no-verify"),
    "sed": ("-i --in-place",),
    "curl": ("-X --request", "-d --data", "-k --insecure"),
    **dict.fromkeys(("npm", "pnpm", "bun"), ("install i in add", "uninstall remove rm un", "-g --global")),
}
_SINGLE_DASH_WORDS = frozenset({"find", "terraform", "tofu", "go", "java"})
_OPERATORS = re.compile(r"\s*(?:\|\|?|&&|;)\s*")
_URL_HOST = re.compile(r"(?:[a-z+]{1,20}://)?(?:[^/@\s]{0,200}@)?([\w.-]{1,253})(?:[:/?#]|$)", re.I)
_MAX_TEXT = 2**16


@dataclass(frozen=True)
class Rule:
    text: str
    words: tuple[str, ...]

    @property
    def is_glob(self) -> bool:
        return "*" in self.text or "?" in self.text

    @property
    def is_pathlike(self) -> bool:
        return (bool(self.words) and bool(re.search(r"[/.~]", self.words[0]))) or self.text.startswith("*")

    def _qualified(self, kind: str) -> str | None:
        prefix, colon, rest = self.text.partition(":")
        return rest.strip() if colon and prefix.strip().lower() == kind else None

    def names_tool(self, tool: str) -> bool:
        pattern = self._qualified("tool")
        return self.text == "*" or (pattern is not None and fnmatchcase(tool.lower(), pattern.lower()))

    def names_host(self, host: str, *, subdomains: bool) -> bool:
        pattern = self._qualified("host")
        if pattern is None:
            # Without the prefix, `*.md` is about files and not about Moldova.
            pattern = self.text if self.text.lstrip("*.").count(".") and "/" not in self.text else ""
        pattern, host = pattern.lower().rstrip("."), host.lower().rstrip(".")
        hosts = {host, re.sub(r":\d+$", "", host)}
        patterns = [pattern, f"*.{pattern}"] if subdomains else [pattern]
        return bool(pattern) and any(fnmatchcase(one, each) for one in hosts for each in patterns)

    def denies_path(self, path: str, root: str, home: str) -> bool:
        """As in a .gitignore, and without regard to case, which some file systems ignore."""
        matches = _path_matcher(self._path_pattern(root, home).casefold())
        path, root = path.casefold(), root.casefold()
        if within(path, root) and path != root and matches(path[len(root) :].lstrip("/")):
            return True
        absolute = self._path_pattern(root, home).startswith("/")
        # The folders above the workspace are not named by a relative pattern, or it would deny everything.
        if not absolute and (within(path, root) or within(root, path)):
            return False
        return matches(path[1:] if absolute else path[len(os.path.commonpath([path, root])) :].lstrip("/"))

    def allows_path(self, path: str, root: str, home: str) -> bool:
        pattern = self._path_pattern(root, home)
        matches = _path_matcher(pattern)
        if pattern.startswith("/") or (pattern.startswith("*") and not within(path, root)):
            return matches(path[1:])
        return self.is_pathlike and within(path, root) and matches(path[len(root) :].lstrip("/"))

    def _path_pattern(self, root: str, home: str) -> str:
        return _anchored(
            self.words[0] if len(self.words) == 1 and "\\" not in self.text else self.text, root, home
        )

    def allows_text(self, text: str) -> bool:
        return fnmatchcase(text[:_MAX_TEXT], self.text) if self.is_glob else text == self.text

    def allows_part(self, part: Part) -> bool:
        if re.fullmatch(r"\*\.\w+", self.text):
            return False
        for words in filter(None, (part.words, part.plain)):
            texts = [word.text if word.known else "\0" for word in words]
            for name in {texts[0], program_name(texts[0])}:
                for before in {(), part.outer, part.assignments}:
                    if (self.is_glob or len(self.words) > len(before)) and self._begins(
                        [*before, name, *texts[1:]]
                    ):
                        return True
        return False

    def _begins(self, texts: list[str]) -> bool:
        if not self.is_glob:
            return tuple(texts[: len(self.words)]) == self.words
        text, pattern = " ".join(texts)[:_MAX_TEXT], " ".join(self.words).replace("[", "[[]")
        if "/" in self.words[0] and not (fnmatchcase(texts[0], self.words[0]) and "/../" not in texts[0]):
            return False
        return any(fnmatchcase(text, each) for each in (pattern, pattern + " *", pattern.removesuffix(" *")))

    def denied_part(self, parts: Sequence[Part], home: str) -> Part | None:
        """The part that it denies. A rule such as `curl | sh` needs a part for each of its own."""
        if self._qualified("tool") is not None:
            return None
        pieces = [rule(piece) for piece in _OPERATORS.split(self.text) if piece]
        if len(pieces) > 1 and (found := [piece.denied_part(parts, home) for piece in pieces]) and all(found):
            return found[0]
        return next((part for part in parts if self._denies(part, home)), None)

    def _denies(self, part: Part, home: str) -> bool:
        texts = [word.text for word in part.words]
        hosts = () if part.inert else (match[1] for text in texts[1:] if (match := _URL_HOST.match(text)))
        if "." in self.text and any(self.names_host(host, subdomains=True) for host in hosts):
            return True
        if self.is_glob:
            spellings = {
                " ".join(texts),
                " ".join([*map(os.path.basename, texts[:1]), *texts[1:]]),
                part.source,
            }
            if any(fnmatchcase(text[:_MAX_TEXT], self.text) for text in spellings):
                return True
        if ">" in self.text and "".join(self.text.split()) in "".join(part.source.split()):
            return True
        if not self.words:
            return False
        first, rest = self.words[0], self.words[1:]
        if any(
            text == first or text.startswith(first + "=") or _is(first, text) for text in part.assignments
        ):
            return not rest or Rule(" ".join(rest), rest)._denies(part, home)
        words = part.plain or part.words
        # Any word may be the program: `uv run rm`, `docker exec db rm`.
        starts = [
            at for at, word in enumerate(words[:1] if part.inert else words) if _is_program(first, word.text)
        ]
        if first.startswith("-") and words:
            return _follow(self.words, part.words, part, home)
        options = part.words[1 : 1 + len(part.words) - len(words)]
        return any(_follow(rest, (*words[at:], *options), part, home) for at in starts[:8]) or (
            bool(part.plain)
            and _is_program(first, texts[0])
            and rest[:1] != ()
            and rest[0][0] == "-"
            and tuple(texts[1 : len(self.words)]) == rest
        )

    def may_deny(self, part: Part, home: str) -> bool:
        """Whether words that are only known when the command runs could make this rule match."""
        words = part.plain or part.words
        if self.is_pathlike or ":" in self.text or self.text == "unfenced" or not (words and self.words):
            return False
        if not words[0].known and "/" not in words[0].text:
            return len(words) == 1 or _follow(self.words[1:], (Word(self.words[0]), *words[1:]), part, home)
        if len(words) < 2 or len(self.words) < 2 or not _is_program(self.words[0], words[0].text):
            return False
        # In `rm $file` the word is surely a file; in `rm $flags build` it need not be.
        open_ = not words[1].known and not words[1].beneath and "/" not in words[1].text
        return open_ and (len(words) > 2 or not self.words[1].startswith("-"))


@lru_cache(maxsize=1024)
def rule(text: str) -> Rule:
    text = text.strip()
    try:
        return Rule(text, tuple(shlex.split(text)))
    except ValueError:
        return Rule(text, tuple(text.split()))


@lru_cache(maxsize=1024)
def _anchored(pattern: str, root: str, home: str) -> str:
    """Makes a pattern that starts with `~`, `.` or `..` absolute, and follows the symlinks in it."""
    head, slash, tail = pattern.partition("/")
    base = {"~": home, "$HOME": home, ".": root, "..": os.path.dirname(root), "": "/"}.get(head)
    if base is None or not pattern or len(pattern) > MAX_PATH or "\0" in pattern:
        return pattern
    steps = tail.split("/")
    fixed = next((at for at, step in enumerate(steps) if re.search(r"[*?\[]", step)), len(steps))
    real = os.path.realpath(os.path.join(base, *steps[:fixed]))
    return os.path.join(re.sub(r"([*?\[\\])", r"\\\1", real), *steps[fixed:]) if slash or head else pattern


@lru_cache(maxsize=1024)
def _path_matcher(pattern: str) -> Callable[[str], bool]:
    # pathspec takes longer to import than the rest of the guard, and most runs have no rules.
    from pathspec import GitIgnoreSpec

    line = pattern.rstrip("/")
    try:
        return GitIgnoreSpec.from_lines(["\\" + line if line.startswith(("#", "!")) else line]).match_file
    except (ValueError, re.error):
        return lambda path: path == line.lstrip("/")


def _is(pattern: str, text: str) -> bool:
    return text == pattern or (("*" in pattern or "?" in pattern) and fnmatchcase(text[:MAX_PATH], pattern))


def _is_program(pattern: str, text: str) -> bool:
    if len(text) > MAX_PATH:
        return False
    name, wanted = os.path.basename(text).casefold(), program_name(pattern).casefold()
    if "/" in wanted:
        return _is(wanted, text.casefold()) or (name == os.path.basename(wanted) and "*" not in wanted)
    return _is(wanted, name) or unversioned(wanted) == unversioned(name)


def _follow(wanted: Sequence[str], words: Sequence[Word], part: Part, home: str) -> bool:
    """Whether the program `words[0]` is given the wanted options in any order, and the operands in theirs."""
    program = os.path.basename(words[0].text).casefold()
    given = [word.text for word in words[1:]]
    options = {each for text in given if text.startswith("-") for each in _options(program, text)}
    options |= {"-f"} if program == "git" and any(text.startswith("+") for text in given) else set()
    operands = [text for text in given if not text.startswith("-")]
    operands += [text.partition("=")[2] or text[2:] for text in given if text.startswith("-")]
    at = 0
    for want in wanted:
        if want.startswith("-") and want.strip("-"):
            globbed = any(_is(want, text) for text in given)
            if not globbed and not _options(program, want.rstrip("*"), exact=True) <= options:
                return False
        elif want not in ("*", "--"):
            # git's subcommand is known exactly, so `git stash push` is not `git push`.
            end = (
                1 if program == "git" and not at and words[0] is (part.plain or (None,))[0] else len(operands)
            )
            found = (
                i for i in range(at, min(end, len(operands))) if _same(program, want, operands[i], part, home)
            )
            if not (at := next(found, -1) + 1):
                return False
    return True


def _options(program: str, text: str, *, exact: bool = False) -> set[str]:
    """The options in one word, as usually spelled. Unless `exact`, also `--name` for `--name=value`."""
    if text.startswith("--") or program in _SINGLE_DASH_WORDS or len(text) > 12:
        name, equals, _ = text.partition("=")
        return {text} if equals and exact else {_usual(program, name), *([text] if equals else [])}
    return {_usual(program, "-" + letter) for letter in text[1:]}


def _usual(program: str, word: str) -> str:
    for group in (*_SYNONYMS.get(program, ()), *_SYNONYMS[""]):
        spellings = group.split()
        if word in spellings or (
            word[:2] == "--" != word and any(each.startswith(word) for each in spellings)
        ):
            return spellings[0]
    return word


def _same(program: str, want: str, text: str, part: Part, home: str) -> bool:
    if _is(want, text) or _usual(program, want) == _usual(program, text):
        return True
    if not text or len(text) > MAX_PATH:
        return False
    if program == "git" and re.split("[+:]|refs/heads/", text)[-1] == want:
        return True
    want = re.sub(r"^(?:~|\$HOME)(?=/|$)", lambda _: home, want)
    wanted, given = (os.path.normpath(os.path.join(part.cwd or "/", each)) for each in (want, text))
    return _is(wanted, given)
