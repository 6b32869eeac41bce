"""Where opendot keeps its own files, and how it writes them: whole, and for the user's eyes only."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from blake3 import blake3


def home() -> Path:
    """opendot's home, which may not exist yet."""
    return Path(os.path.realpath(os.path.expanduser(os.environ.get("OPENDOT_HOME") or "~/.opendot")))


def data_folder(home: Path, root: Path) -> Path:
    """Where the history, sessions and trust of the workspace at the real path `root` go. Not created."""
    name = re.sub(r"[^A-Za-z0-9_]+", "-", root.name).strip("-")[:40] or "workspace"
    return home / "workspaces" / f"{name}-{blake3(os.fsencode(root)).hexdigest(8)}"


def project_folder(home: Path, root: Path) -> Path | None:
    """The project's `.opendot`, or None where that is opendot's home, whose files are the user's own."""
    folder = root / ".opendot"
    return None if os.path.realpath(folder) == str(home) else folder


def private_folder(path: Path) -> Path:
    """Creates `path` and its missing parents with mode 0700. Folders that exist are left as they are."""
    if not path.is_dir():
        private_folder(path.parent)
        path.mkdir(0o700, exist_ok=True)
    return path


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps other threads and processes out of their own such blocks for this folder, which it creates."""
    import fcntl

    descriptor = os.open(private_folder(folder), os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def write_private(path: Path, data: bytes) -> None:
    """Replaces the file atomically and durably, with mode 0600. A symlink stays a symlink."""
    import tempfile

    path = Path(os.path.realpath(path))
    descriptor, draft = tempfile.mkstemp(dir=private_folder(path.parent), prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    except BaseException:
        Path(draft).unlink(missing_ok=True)
        raise
