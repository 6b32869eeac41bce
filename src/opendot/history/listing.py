"""Changed paths as a person wants them listed: their own files first, and a repository as one."""

from collections.abc import Iterable

from opendot.history.states import Change

LISTED_LAST = (".git/", "node_modules/", "site-packages/", "__pycache__/")


def listed(paths: Iterable[str]) -> list[str]:
    return sorted(dict.fromkeys(map(_collapsed, paths)), key=lambda path: any(p in path for p in LISTED_LAST))


def briefly(changes: Iterable[Change]) -> list[tuple[str, str]]:
    """The listed paths, each with how it changed. A folder ends in a slash."""
    how: dict[str, str] = {}
    for change in changes:
        folder = (change.before if change.change == "deleted" else change.after).is_folder
        how[change.path + "/" * folder] = change.change
    return [(path, how.get(path, "modified")) for path in listed(how)]


def _collapsed(path: str) -> str:
    repository, inside, _ = f"/{path}".partition("/.git/")
    return f"{repository}{inside}"[1:]
