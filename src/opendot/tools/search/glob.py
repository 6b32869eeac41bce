"""The `glob` tool."""

import heapq
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path

from opendot.errors import UsageError
from opendot.tools.search.patterns import WILDCARD, expand_braces, translate
from opendot.tools.search.tree import LEFT_OUT, Tree, relative
from opendot.tools.tool import Context, tool
from opendot.tools.wording import shown_path

MOST_FILES = 300
_PLAIN_NAME = re.compile(r"[\w.*-]+", re.ASCII)


@tool(effect="read", through_workspace=True, core=True)
def glob(context: Context, pattern: str) -> str:
    """List files by pattern, like src/**/*.{ts,js}. With no slash it matches at any depth."""
    if not pattern:
        raise UsageError("The pattern is empty.", "`**` lists every file.")
    workspace = context.workspace
    by_folder: dict[str, list[str]] = defaultdict(list)
    named = []
    for choice in expand_braces(pattern):
        folder, rest = _split(choice, workspace.root)
        by_folder[folder].append(rest)
        named.append(os.path.normpath(workspace.root / os.path.expanduser(choice)))

    streams = [_matches(context, folder, rests) for folder, rests in by_folder.items()]
    merged = heapq.merge(sorted(filter(os.path.isfile, named)), *streams)
    allowed = (path for path, _ in groupby(merged) if workspace.may_read(path, caller=context.caller))
    paths = [shown_path(relative(path, workspace.root)) for path in islice(allowed, MOST_FILES + 1)]
    if len(paths) > MOST_FILES:
        paths[-1] = f"[More than {MOST_FILES} files match. Narrow the pattern.]"
    return "\n".join(paths) or f"No files match. {LEFT_OUT}"


def _split(pattern: str, root: Path) -> tuple[str, str]:
    """The folder that the pattern names outright, and the pattern for paths inside it."""
    if pattern.endswith("/"):
        pattern += "**"
    if "/" not in pattern:
        return ".", f"**/{pattern}"
    folder, rest = "/" if pattern.startswith("/") else "", pattern.lstrip("/")
    while "/" in rest:
        name, _, below = rest.partition("/")
        # Web frameworks have folders with names like [id].
        if WILDCARD.search(name) and not os.path.isdir(root / folder / name):
            break
        folder, rest = f"{folder}{name}/", below
    return folder or ".", rest


def _matches(context: Context, folder: str, patterns: list[str]) -> Iterator[str]:
    real = context.workspace.readable(folder, caller=context.caller)
    if not real.is_dir():
        return iter(())
    tree = Tree(real, context.workspace.root, context.caller.cancel)
    wanted = re.compile("|".join(map(translate, patterns)))
    depth = None if any("**" in each for each in patterns) else max(each.count("/") for each in patterns) + 1

    ripgrep = ["--files"]
    names = [each.rpartition("/")[2] for each in patterns]
    if all(_PLAIN_NAME.fullmatch(name) and "**" not in name and name != "*" for name in names):
        ripgrep += [f"--glob={name}" for name in names]
    return tree.files(ripgrep, depth, lambda path: wanted.fullmatch(path, len(tree.prefix)))
