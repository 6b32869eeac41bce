"""What a verdict offers: a short `allow` rule with no temporary name in it, or a way round a denied path."""

import os
import re
import shlex
from collections.abc import Sequence
from fnmatch import fnmatchcase

from opendot.guard.disk import within
from opendot.guard.findings import Touch

_SYSTEM_FOLDERS = frozenset({"/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/opt/homebrew/bin"})
_VERSIONED = re.compile(r"(python|pypy|pip|perl|ruby|mkfs)(?:\d[\d.]*|\.\w+)")
_TEMPORARY = re.compile(r"(?:^te?mp[._-]?\w{4}|\d{3}|(?:\d[A-Za-z]{1,4}){2}|XXX)")
_EXTENSION = re.compile(r"\.[a-z]{1,5}$")
_PLAIN = re.compile(r"[\w*~@%+=:./-]+")
# How each program is told to leave out a file, and a folder.
_EXCLUSIONS = {
    **dict.fromkeys(("grep", "egrep", "fgrep"), ("--exclude={}", "--exclude-dir={}")),
    **dict.fromkeys(("diff", "rsync", "tar"), ("--exclude={}", "--exclude={}")),
    "git clean": ("-e {}", "-e {}"),
    "rg": ("-g '!'{}", "-g '!'{}"),
}


def program_name(text: str) -> str:
    """`git` for `/usr/bin/git`. A program from anywhere else keeps its path."""
    folder, name = os.path.split(text)
    return name if folder in _SYSTEM_FOLDERS else text


def unversioned(name: str) -> str:
    """`python` for `python3.12`."""
    match = _VERSIONED.fullmatch(name)
    return match[1] if match else name


def for_program(words: Sequence[str]) -> str:
    """A rule for commands that begin with these words; empty if it could not be kept narrow."""
    if not words or any(not word or len(word) > 200 or re.search(r"[*?\[\n]", word) for word in words):
        return ""
    named = [program_name(words[0]), *words[1:]]
    general = [_generalise(word) if "/" in word or _EXTENSION.search(word) else word for word in named]
    if general[0].startswith("*"):
        general[0] = named[0]
    return " ".join(word if _PLAIN.fullmatch(word) else shlex.quote(word) for word in general)


def for_path(path: str, root: str, home: str) -> str:
    if re.search(r"[*?\[\\\n]", path) or path in ("/", home):
        return ""
    if within(path, root):
        return "./" + _generalise(os.path.relpath(path, root)) if path != root else ""
    # What the path shares with the workspace's own is not temporary, however it looks.
    base = home if within(path, home) else os.path.commonpath([path, root])
    rest = _generalise(os.path.relpath(path, base)) if path != base else ""
    return os.path.join("~" if base == home else base, rest).rstrip("/")


def way_round(touch: Touch, denied: str, pattern: str) -> str:
    """How to do the same to all but `denied`, which lies beneath the touched folder and matches `pattern`."""
    words = [word.text for word in touch.part.plain or touch.part.words] if touch.part else []
    program = os.path.basename(words[0]) if words else ""
    name, folder = os.path.basename(denied), os.path.isdir(denied)
    glob = shlex.quote(pattern if "/" not in pattern and fnmatchcase(name, pattern) else name)
    if touch.part and any(word.beneath for word in touch.part.words):
        if not folder:
            return f"leave it out of the list, as with find's `-not -name {glob}`"
    elif options := _EXCLUSIONS.get(program) or _EXCLUSIONS.get(" ".join(words[:2])):
        option = options[folder].format(glob).replace("'!''", "'!")
        return f"to leave it out, add `{option}` before the paths"
    return "name only the paths that are needed"


def _generalise(path: str) -> str:
    def step(name: str) -> str:
        extension = _EXTENSION.search(name)
        stem = re.match(r"[A-Za-z]{1,20}[._-]|te?mp", name)
        if not _TEMPORARY.search(name):
            return name
        return (stem[0] if stem else "") + "*" + (extension[0] if extension else "")

    return "/".join(step(name) for name in path.split("/"))
