"""Glob patterns and .gitignore files as regular expressions.

A search asks about every path of a large tree, so a whole ignore file becomes a few expressions that
each answer for one entry. A matcher that tries its patterns one by one takes longer than the search.
"""

import fnmatch
import re
from dataclasses import dataclass
from itertools import groupby

from opendot.errors import UsageError

WILDCARD = re.compile(r"[*?\[\\]")
_TOKEN = re.compile(r"\\.|\[[!^]?+\]?+[^\]]*\]|.", re.DOTALL)
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_MOST_ALTERNATIVES = 256
_STAR = "[^/]*"


def translate(pattern: str) -> str:
    """An expression for the whole of a relative path. `**` spans folders, and `*` matches dot files too."""
    *folders, name = re.sub(r"(?<![^/])(\*\*/)+", "**/", pattern).split("/")
    parts = ["(?:[^/]+/)*" if folder == "**" else _name(folder) + "/" for folder in folders]
    return "".join(parts) + ("[^/]+(?:/[^/]+)*" if name == "**" else _name(name))


def _name(pattern: str) -> str:
    runs = [""]
    for token in _TOKEN.findall(pattern):
        if token == "*":
            runs.append("")
        elif token == "?":
            runs[-1] += "[^/]"
        elif token[0] == "[" and len(token) > 1:
            runs[-1] += "(?!/)" + fnmatch.translate(re.sub(r"^\[\^", "[!", token))[:-2]  # less its anchor
        else:
            runs[-1] += re.escape(token[-1])
    if len(runs) == 1:
        return runs[0]
    # Atomic groups keep a pattern with many stars from taking exponential time.
    return runs[0] + "".join(f"(?>[^/]*?{run})" for run in runs[1:-1]) + _STAR + runs[-1]


def expand_braces(pattern: str) -> list[str]:
    """`*.{c,h}` gives `*.c` and `*.h`."""
    done, waiting = [], [pattern]
    while waiting:
        pattern = waiting.pop()
        if braces := _BRACES.search(pattern):
            before, after = pattern[: braces.start()], pattern[braces.end() :]
            waiting += [before + choice + after for choice in braces[1].split(",")]
        else:
            done.append(pattern)
        if len(done) + len(waiting) > _MOST_ALTERNATIVES:
            raise UsageError(f"The pattern has more than {_MOST_ALTERNATIVES} alternatives.")
    return done


@dataclass(frozen=True)
class _Run:
    """Consecutive rules that all ignore, or all bring back."""

    ignores: bool
    names: re.Pattern[str]
    paths: re.Pattern[str]


class IgnoreFile:
    """The rules of one .gitignore. `folder` holds it, and ends with a slash."""

    def __init__(self, folder: str, text: str) -> None:
        self.folder = folder
        lines = [re.sub(r"(?<![\\ ]) +$", "", line.removesuffix("\r")) for line in text.split("\n")]
        rules = [line for line in lines if line and not line.startswith("#")]
        self._runs: list[_Run] = []
        for brings_back, run in groupby(reversed(rules), lambda rule: rule.startswith("!")):
            names, endings, paths = ["(?!)"], ["(?!)"], ["(?!)"]
            for rule in run:
                body = rule.removeprefix("!").removesuffix("/")
                expression = translate(body.removeprefix("/")) + ("/" if rule.endswith("/") else "/?")
                if "/" in body:
                    paths.append(expression)
                elif expression.startswith(_STAR):  # most rules do, and together they scan a name once
                    endings.append(expression.removeprefix(_STAR))
                else:
                    names.append(expression)
            names.append(f"{_STAR}(?:{'|'.join(endings)})")
            self._runs.append(_Run(not brings_back, re.compile("|".join(names)), re.compile("|".join(paths))))

    def ignores(self, parent: str, name: str) -> bool | None:
        """What the last matching rule says of an entry, or None. A folder's name ends with a slash."""
        path = parent[len(self.folder) :] + name
        for run in self._runs:
            if run.names.fullmatch(name) or run.paths.fullmatch(path):
                return run.ignores
        return None
