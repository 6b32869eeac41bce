"""Which workspace a command means when it is given in a subfolder."""

from pathlib import Path

from opendot.history.store import has_history
from opendot.settings import data_folder, home


def nearest(start: Path) -> Path:
    """The nearest folder with history, up to a repository's root and short of the home folder; else `start`."""
    start, opendot_home, user_home = start.resolve(), home(), Path.home().resolve()
    for folder in (start, *start.parents):
        if folder != start and user_home.is_relative_to(folder):
            break
        if has_history(data_folder(opendot_home, folder) / "history"):
            return folder
        if (folder / ".git").exists():
            break
    return start
