"""What the ledger holds."""

from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

from opendot.history.states import Change

RecordKind = Literal["write", "shell", "tool", "external", "sandbox", "background", "outside", "undo", "redo"]
RecordState = Literal["applied", "undone", "refused", "expired"]
Stopped = Literal["cancelled", "timed out"]
NOT_ACTIONS = ("outside", "undo", "redo")


class Entry(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The facts of a record, as stored."""

    kind: RecordKind
    summary: str
    time: float = 0.0
    seconds: float = 0.0
    session: str | None = None
    turn: int | None = None
    model: str | None = None
    fence: str | None = None
    approved_by: str | None = None
    """`person`, `--yes` or `rule <pattern>`. None when no approval was needed."""
    refusal: str | None = None
    status: int | None = None
    stopped: Stopped | None = None
    """Why opendot ended the command, if it did."""
    escapes: tuple[str, ...] = ()
    """What undo cannot take back."""
    interrupted: bool = False
    """opendot was cut off, and the changes are what the next start found."""
    forgets: bool = False
    """It ran under OPENDOT_NO_SNAPSHOT=1: every copy of what it destroyed was removed."""
    precedes: int | None = None
    """An outside edit that was made before this action, though found after it."""
    actions: tuple[int, ...] = ()
    """The actions that an undo or redo concerned."""
    takes_back: int | None = None
    """The position of the undo that a redo took back."""
    pinned: bool = False
    """It replaced a version of the user's, so its content never expires."""
    held: bool = False
    """An undo by which opendot held back a change that needs approval."""


class Record(Entry, frozen=True, kw_only=True):
    """An entry, with its changes and what the rest of the ledger says about it."""

    position: int
    id: int | None
    """An action's number. Outside edits, undos and redos have none."""
    state: RecordState
    changes: tuple[Change, ...]
    omitted: int = 0
    """How many more changes there are, where only some were asked for."""

    @property
    def reversible(self) -> bool:
        return not self.escapes

    def as_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "kind": self.kind,
            "summary": self.summary,
            "time": datetime.fromtimestamp(self.time, UTC).isoformat(timespec="milliseconds"),
            "state": self.state,
            "reversible": self.reversible,
            "changes": [{"path": change.path, "change": change.change} for change in self.changes],
            "escapes": list(self.escapes),
            "seconds": round(self.seconds, 3),
            "exit_status": self.status,
            "stopped": self.stopped,
            "approved_by": self.approved_by,
            "refusal": self.refusal,
            "fence": self.fence,
            "model": self.model,
            "session": self.session,
            "turn": self.turn,
            "interrupted": self.interrupted,
            "actions": list(self.actions),
        }


def label(action: int) -> str:
    """An action's number as it is shown."""
    return f"{action:06d}"
