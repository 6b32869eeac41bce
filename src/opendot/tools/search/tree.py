"""The files that a search covers. ripgrep may narrow them down, but it never decides what is in or out."""

import os
import shutil
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from opendot.errors import OpendotError
from opendot.tools.files.text import SAMPLE_SIZE, open_regular
from opendot.tools.search.patterns import IgnoreFile
from opendot.tools.threads import stop_if

NEVER_ENTERED = (".git", ".hg", ".svn", ".jj", "node_modules", "__pycache__", ".venv")
LEFT_OUT = "Ignored files, dependency folders and symlinks are searched only when named."

_RIPGREP_FLAGS = (
    "--no-config",
    "--no-messages",
    "--null",
    "--hidden",
    "--no-require-git",
    "--no-ignore-parent",
    "--no-ignore-global",
    "--no-ignore-dot",
    "--no-ignore-exclude",
    *(f"--glob=!{name}" for name in NEVER_ENTERED),
)

_Rules = tuple[IgnoreFile, ...]
"""Those that apply in a folder, the nearest first."""
_compiled = lru_cache(maxsize=2**10)(IgnoreFile)


class Tree:
    """The regular files under `folder`, less what .gitignore files leave out, as sorted absolute paths."""

    def __init__(self, folder: Path, root: Path, cancel: threading.Event) -> None:
        self.prefix = os.path.join(folder, "")
        self._root = root
        self._cancel = cancel
        self.inherited = _inherited_rules(folder, root)
        self._rules: dict[str, _Rules | None] = {self.prefix: _with_own(self.prefix, self.inherited)}

    def files(
        self,
        ripgrep: Sequence[str] | None = None,
        depth: int | None = None,
        wanted: Callable[[str], object] | None = None,
    ) -> Iterator[str]:
        """Those that are `wanted`, down to `depth` levels, found as they are asked for.

        `ripgrep` holds arguments that make rg list at least the files which the caller wants. They only
        save time: without rg, or if it rejects them, every file is given.
        """
        listed = None if ripgrep is None else self._ask_ripgrep(ripgrep, depth)
        if listed is None:
            return filter(wanted, self._walk(self.prefix, self.inherited, depth))
        return filter(self._includes, filter(wanted, listed))

    def names_in(self, folder: str) -> list[str]:
        """Sorted. Those of folders end with a slash, as `folder` does."""
        outer = folder[: folder.rfind("/", 0, -1) + 1]
        above = self.inherited if folder == self.prefix else self._rules_in(outer)
        return [] if above is None else self._list(folder, above)[1]

    def _walk(self, folder: str, rules: _Rules, depth: int | None) -> Iterator[str]:
        rules, names = self._list(folder, rules)
        for name in names:
            if name[-1] != "/":
                yield folder + name
            elif depth != 1:
                yield from self._walk(folder + name, rules, depth and depth - 1)

    def _list(self, folder: str, above: _Rules) -> tuple[_Rules, list[str]]:
        """The rules in force in a folder, and the sorted names that they keep."""
        stop_if(self._cancel, "search")
        names, rules = [], above
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if (name := entry.name) == ".gitignore":
                    rules = _with_own(folder, above)
                if entry.is_file(follow_symlinks=False):
                    names.append(name)
                elif entry.is_dir(follow_symlinks=False):
                    names.append(name + "/")
        return rules, _kept(rules, folder, "\0".join(names)).split("\0")[:-1]

    def _includes(self, path: str) -> bool:
        cut = path.rindex("/") + 1
        rules = self._rules_in(path[:cut])
        return rules is not None and not _ignored(rules, path[:cut], path[cut:])

    def _rules_in(self, folder: str) -> _Rules | None:
        """None if the folder is left out."""
        if folder not in self._rules:
            cut = folder.rindex("/", 0, -1) + 1
            above = self._rules_in(folder[:cut])
            if above is None or _ignored(above, folder[:cut], folder[cut:]):
                self._rules[folder] = None
            else:
                self._rules[folder] = _with_own(folder, above)
        return self._rules[folder]

    def _ask_ripgrep(self, arguments: Sequence[str], depth: int | None) -> Iterator[str] | None:
        program = _ripgrep_outside(self._root)
        if program is None:
            return None
        command = [program, *arguments, *_RIPGREP_FLAGS]  # of several globs, the last wins
        if depth is not None:
            command.append(f"--max-depth={depth}")
        base = self.prefix
        if len(self.inherited) == 1:  # rg would anchor the rules of several in the same folder
            base = self.inherited[0].folder
            command.append("--ignore-file=.gitignore")
        start = self.prefix[len(base) :]
        try:
            process = subprocess.Popen(
                [*command, "--", f"./{start}"],
                cwd=base,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        except (OSError, ValueError):
            return None
        with process:
            while True:
                try:
                    output, complaint = process.communicate(timeout=0.1)
                    break
                except subprocess.TimeoutExpired:
                    if self._cancel.is_set():
                        process.kill()
        stop_if(self._cancel, "search")
        # Status 2 with no complaint means only that some file could not be read.
        if process.returncode < 0 or complaint:
            return None
        return (base + name[2:] for name in sorted(os.fsdecode(output).split("\0")[:-1]))


def _ripgrep_outside(root: Path) -> str | None:
    """rg runs outside the fence, so it must not be one that a fenced command could have put on PATH."""
    folders = (Path(folder).resolve() for folder in os.get_exec_path())
    path = os.pathsep.join(str(folder) for folder in folders if not folder.is_relative_to(root))
    program = shutil.which("rg", path=path)
    return program if program and not Path(program).resolve().is_relative_to(root) else None


@lru_cache(maxsize=2**14)
def _kept(rules: _Rules, folder: str, names: str) -> str:
    """Most folders hold the same names from one search to the next. One string takes a quarter of the memory."""
    kept = (name for name in sorted(names.split("\0")) if name and not _ignored(rules, folder, name))
    return "".join(f"{name}\0" for name in kept)


def _ignored(rules: _Rules, parent: str, name: str) -> bool:
    if name.removesuffix("/") in NEVER_ENTERED:
        return True
    for file in rules:
        if (answer := file.ignores(parent, name)) is not None:
            return answer
    return False


def _with_own(folder: str, above: _Rules) -> _Rules:
    """The rules in force inside `folder`."""
    try:
        with open_regular(folder + ".gitignore") as file:
            text = file.read(SAMPLE_SIZE).decode("utf-8-sig", "surrogateescape")
    except (OSError, OpendotError):
        return above
    return (_compiled(folder, text), *above)


def _inherited_rules(folder: Path, root: Path) -> _Rules:
    """Those of the folders above, up to the repository's top or else the workspace's.

    A folder that they leave out was named on purpose, so they do not apply in it.
    """
    line = [folder, *folder.parents]
    top = next((each for each in line if os.path.lexists(each / ".git")), root if root in line else folder)
    rules: _Rules = ()
    for step in reversed(line[: line.index(top)]):
        parent = os.path.join(step.parent, "")
        rules = _with_own(parent, rules)
        if _ignored(rules, parent, step.name + "/"):
            rules = ()
    return rules


def relative(path: str, root: Path) -> str:
    """Relative to the workspace if it is inside."""
    return path.removeprefix(str(root).rstrip("/") + "/")
