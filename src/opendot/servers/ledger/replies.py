"""What the ledger's operations answer with, as data and as text."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from opendot.history.listing import listed
from opendot.history.records import label
from opendot.history.undoing import Restored
from opendot.servers.wire import encodable, visible

PATHS_SHOWN = 20


class Reply(BaseModel):
    @property
    def text(self) -> str:
        """The same, for a person or a model to read."""
        raise NotImplementedError


class Changed(BaseModel):
    path: str
    change: Literal["added", "modified", "deleted"]


class Entry(BaseModel, extra="allow"):
    """One record, as `opendot log --json` gives it. Outside edits, undos and redos have no id."""

    id: int | None
    kind: str
    summary: str
    time: str
    state: Literal["applied", "undone", "refused", "expired"]
    reversible: bool
    changes: list[Changed]
    escapes: list[str]
    session: str | None
    turn: int | None


class Timeline(Reply):
    """Oldest first. `here` is the id of the action that the workspace stands at."""

    records: list[Entry]
    here: int

    @property
    def text(self) -> str:
        lines = []
        for record in self.records:
            mark = (
                " " if record.id is None or record.state == "refused" else "↺" if record.reversible else "✗"
            )
            state = "" if record.state == "applied" else f"  ({record.state})"
            summary = visible(" ".join(record.summary.split())[:200])
            lines += [f"{mark} {label(record.id) if record.id else ' ' * 6}  {summary}{state}"]
            lines += _listed(record.changes)
        return "\n".join(lines) or "No actions yet."


class File(Changed):
    """`text` is a unified diff."""

    text: str
    added: int
    removed: int


class Diffs(Reply):
    """While `conflicts` names any path, the same undo changes nothing unless it is forced."""

    files: list[File]
    conflicts: dict[str, str] = {}
    notes: list[str] = []

    @property
    def text(self) -> str:
        conflicts = [f"# Conflict in {visible(path)}: {reason}\n" for path, reason in self.conflicts.items()]
        notes = [f"# {note}\n" for note in self.notes]
        return "".join([*conflicts, *notes, *(file.text for file in self.files)]) or "No file differs."


class Moved(Reply):
    """`notes` say what was merged or kept, and what could not be taken back."""

    kind: Literal["undo", "redo"]
    actions: list[int]
    changes: list[Changed]
    notes: list[str]
    headline: str = Field(default="", exclude=True)

    @classmethod
    def of(cls, restored: Restored, *notes: str) -> "Moved":
        fields = {**restored.record.as_json(), "notes": [*restored.notes, *notes]}
        return cls(**encodable(fields), headline=restored.headline)

    @property
    def text(self) -> str:
        return "\n".join([f"{self.headline}.", *_listed(self.changes), *self.notes])


def abridged(action: dict[str, Any], omitted: int = 0) -> dict[str, Any]:
    """An action's JSON with only its first few changes, and their number in `changed`."""
    return {**action, "changes": action["changes"][:PATHS_SHOWN], "changed": len(action["changes"]) + omitted}


def _listed(changes: list[Changed]) -> list[str]:
    how = {change.path: change.change for change in changes}
    paths = listed(how)
    lines = [f"    {how.get(path, 'modified')} {visible(path)}" for path in paths[:PATHS_SHOWN]]
    return lines + ([f"    and {len(paths) - PATHS_SHOWN:,} more"] if paths[PATHS_SHOWN:] else [])
