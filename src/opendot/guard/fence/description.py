"""What a fence has to do, and the form in which a back end says how."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple


class Unavailable(Exception):
    """A back end cannot be used here. The message says why."""


class Description(NamedTuple):
    """Commands write to `root` and `scratch` alone, read all but `hidden`, and reach no socket of the host.

    Every path exists and has its symlinks resolved.
    """

    root: Path
    scratch: Path
    hidden: tuple[Path, ...] = ()
    read_only: tuple[Path, ...] = ()
    """Paths in the two writable folders. The root itself may be one."""
    from_tmp: tuple[Path, ...] = ()
    """Entries of the host's /tmp to show as they are, where /tmp is private."""


class Limits(NamedTuple):
    """What a Linux keeper does to itself before it starts any command."""

    writable: tuple[str, ...]
    readable: tuple[str, ...] | None
    """None when mounts already hide what has to be hidden. Landlock is then a second layer, if present."""
    loopback: bool
    """The network is a private one, so IP sockets are allowed."""


class Launch(NamedTuple):
    """How to start a keeper. One that was started from an equal launch can be used again."""

    wrapper: tuple[str, ...] = ()
    limits: Limits | None = None
    own_namespaces: bool = False
    inodes: tuple[int, ...] = ()
    """Landlock rules hold on to files, not names, so a file that was replaced needs new ones."""


def find_program(name: str, root: Path) -> str | None:
    """A program on PATH, but never one in the workspace: a fenced command could have put it there."""
    for folder in (*os.get_exec_path(), "/usr/bin", "/bin"):
        found = shutil.which(name, path=folder) if os.path.isabs(folder) else None
        if found and (root == root.parent or not Path(found).parent.resolve().is_relative_to(root)):
            return found
    return None
