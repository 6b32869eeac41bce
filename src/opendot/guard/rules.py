"""An `allow` or `deny` pattern, and the tools, hosts and paths that it names."""

import os
import re
import shlex
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache

from opendot.guard.disk import GLOB, usable, within

UNFENCED = "unfenced"
_MOST_KEPT = 2**14
_NOT_LITERAL = re.compile(r"[*?/\\\s]|\[.*", re.DOTALL)


def fold(text: str) -> str:
    """Text without the differences in case and accents' encoding that some file systems ignore."""
    return unicodedata.normalize("NFC", text).casefold()


@dataclass(frozen=True)
class Rule:
    text: str
    words: tuple[str, ...]

    @property
    def is_glob(self) -> bool:
        return "*" in self.text or "?" in self.text

    @property
    def is_pathlike(self) -> bool:
        """It starts with something that is more likely a path than a program's name."""
        return bool(self.words and re.search(r"[/.~]|^\*", self.words[0]))

    @property
    def is_extension(self) -> bool:
        """Such as `*.log`, which is about files and not about every command that ends in one."""
        return bool(re.fullmatch(r"\*\.\w+", self.text))

    @cached_property
    def is_about_tools(self) -> bool:
        return self.text == UNFENCED or self._qualified("tool") is not None

    def names_tool(self, tool: str) -> bool:
        pattern = self._tools
        return self.text == "*" or (pattern is not None and fnmatchcase(tool.lower(), pattern.lower()))

    @cached_property
    def _tools(self) -> str | None:
        # A server's or an app's tools need no `tool:`, since their names cannot be taken for anything else.
        return self.text if self.text.lower().startswith(("mcp__", "composio__")) else self._qualified("tool")

    def names_host(self, host: str, *, subdomains: bool) -> bool:
        pattern = self._qualified("host")
        if pattern is None:
            # Without the prefix, `*.md` is about files and not about Moldova.
            pattern = self.text if "." in self.text.lstrip("*.") else ""
        pattern, host = pattern.lower().rstrip("."), host.lower()
        hosts = {host.rstrip("."), re.sub(r":\d+$", "", host).rstrip(".")}
        patterns = [pattern, f"*.{pattern}"] if subdomains else [pattern]
        return bool(pattern) and any(fnmatchcase(one, each) for one in hosts for each in patterns)

    def denied_paths(self, root: str, home: str) -> Callable[[str], bool]:
        """A test for absolute paths. The pattern is read as in a .gitignore, and without regard to case."""
        return _denier(self._path_pattern(root, home), root, self.is_glob)

    def allows_path(self, path: str, root: str, home: str) -> bool:
        """Outside the workspace, only a pattern that starts with `/`, `~`, `..` or `*` counts."""
        pattern = unicodedata.normalize("NFC", self._path_pattern(root, home))
        matches = _matcher(pattern)
        if pattern.startswith("/") or (pattern.startswith("*") and not within(path, root)):
            return matches(unicodedata.normalize("NFC", path[1:]))
        return within(path, root) and matches(unicodedata.normalize("NFC", path[len(root) :].lstrip("/")))

    def _qualified(self, kind: str) -> str | None:
        prefix, colon, rest = self.text.partition(":")
        return rest.strip() if colon and prefix.strip().lower() == kind else None

    def _path_pattern(self, root: str, home: str) -> str:
        """Absolute if it starts with `/`, `~`, `.` or `..`."""
        pattern = self.words[0] if len(self.words) == 1 and "\\" not in self.text else self.text
        head, *steps = pattern.split("/")
        base = {"~": home, "$HOME": home, ".": root, "..": os.path.dirname(root), "": "/"}.get(head)
        if base is None or not pattern or not usable(pattern):
            return pattern
        fixed = next((at for at, step in enumerate(steps) if GLOB.search(step)), len(steps))
        start = os.path.normpath(os.path.join(base, *steps[:fixed]))
        # The agent can change a symlink in the workspace, so a rule never follows one of those.
        start = start if within(start, root) else os.path.realpath(start)
        return os.path.join(re.sub(r"([*?\[\\])", r"\\\1", start), *steps[fixed:])


@lru_cache(maxsize=_MOST_KEPT)
def rule(text: str) -> Rule:
    text = text.strip()
    try:
        return Rule(text, tuple(shlex.split(text)))
    except ValueError:
        return Rule(text, tuple(text.split()))


@lru_cache(maxsize=_MOST_KEPT)
def _denier(pattern: str, root: str, is_glob: bool) -> Callable[[str], bool]:
    pattern, top = fold(pattern), fold(root).rstrip("/") + "/"
    matches, absolute = _matcher(pattern), pattern.startswith("/")
    across = "/" in pattern and is_glob
    needed = max(_NOT_LITERAL.split(pattern), key=len)

    def denies(path: str) -> bool:
        if needed not in (path := fold(path)):
            return False
        if absolute and matches(path[1:]):
            return True
        # A relative pattern does not name the folders above the workspace, or it would deny everything.
        shared = top if path.startswith(top) else "" if absolute else os.path.commonpath([path, top])
        rest = path[len(shared) :].lstrip("/") if shared else ""
        spanned = across and (fnmatchcase(rest, pattern) or fnmatchcase("/" + rest, pattern))
        return bool(rest) and (spanned or matches(rest))

    return denies


@lru_cache(maxsize=_MOST_KEPT)
def _matcher(pattern: str) -> Callable[[str], bool]:
    # pathspec takes longer to import than the rest of the guard, and most runs have no rules.
    from pathspec import GitIgnoreSpec

    line = pattern.rstrip("/")

    def literally(path: str) -> bool:
        """For names such as `app/[id]/page.tsx`, which a .gitignore would read as a glob."""
        return bool(line) and within(path, line.replace("\\", "").lstrip("/"))

    if "[[" in line:
        return literally
    try:
        spec = GitIgnoreSpec.from_lines(["\\" + line if line.startswith(("#", "!")) else line])
    except (ValueError, re.error):
        return literally
    return (lambda path: literally(path) or spec.match_file(path)) if "[" in line else spec.match_file
