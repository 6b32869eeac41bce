"""A workspace's saved sessions: where they are, what they are called, and which one is meant."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from opendot.agent import session_file
from opendot.errors import OpendotError

_TITLE_LENGTH = 60


@dataclass(frozen=True)
class SessionInfo:
    """`title` is the name, or else the start of the first message. `updated` is seconds since the epoch."""

    id: str
    name: str | None
    title: str
    updated: float
    turns: int


def sessions_folder(data: Path) -> Path:
    return data / "sessions"


def session_path(folder: Path, id: str) -> Path:
    return folder / f"{id}.jsonl"


def title_of(message: str) -> str:
    text = " ".join(message[: 10 * _TITLE_LENGTH].split())
    return text if len(text) <= _TITLE_LENGTH else text[: _TITLE_LENGTH - 1].rstrip() + "…"


def list_sessions(folder: Path) -> list[SessionInfo]:
    """Latest first."""
    return [_info(folder, id, updated) for id, updated in _ids(folder).items()]


def find_session(folder: Path, reference: str | None) -> str:
    """The id that `reference` is, names or starts. With none, the latest."""
    ids = _ids(folder)
    if not reference:
        if not ids:
            raise OpendotError("This workspace has no saved sessions.", "Start one with `opendot`.")
        return next(iter(ids))
    if reference in ids:
        return reference
    if named := next((id for id in ids if _info(folder, id, ids[id]).name == reference), None):
        return named
    matches, hint = [id for id in ids if id.startswith(reference)], "`opendot sessions` lists them."
    if not matches:
        raise OpendotError(f"This workspace has no session {reference!r}.", hint)
    if len(matches) > 1:
        raise OpendotError(f"{len(matches)} sessions start with {reference!r}.", hint)
    return matches[0]


def _ids(folder: Path) -> dict[str, float]:
    """With the time that each was last written, latest first."""
    times = {}
    for path in folder.glob("*.jsonl"):
        with suppress(OSError):  # deleted meanwhile
            times[path.stem] = path.stat().st_mtime
    return dict(sorted(times.items(), key=lambda pair: pair[1], reverse=True))


def _info(folder: Path, id: str, updated: float) -> SessionInfo:
    try:
        name, first, turns = session_file.outline(session_path(folder, id))
    except OpendotError as error:
        return SessionInfo(id, None, f"({error.message})", updated, 0)
    return SessionInfo(id, name or None, name or title_of(first), updated, turns)
