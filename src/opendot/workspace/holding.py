"""Holding back the part of an action that would later run, or grant rights, outside the fence."""

from dataclasses import dataclass

from opendot.guard.planting import Reached, planted, watched
from opendot.history.contents import Contents
from opendot.history.lines import LARGEST_TEXT
from opendot.history.recorder import Recorder
from opendot.history.records import Record
from opendot.history.selection import Selector
from opendot.history.states import Kind, State
from opendot.history.undoing import restore


@dataclass(frozen=True)
class Held:
    action: int
    reasons: dict[str, str]
    """By path."""


def find_planted(recorder: Recorder, record: Record, also: Reached) -> Held | None:
    suspects = [change for change in record.changes if watched(change.path, also)]
    if not suspects or record.id is None:
        return None
    # Moving a repository takes its hooks along, and plants nothing.
    moved = {
        (c.before.inode, c.before.data, c.before.mode, _inside(c.path))
        for c in suspects
        if c.after.kind is Kind.ABSENT
    }
    contents, reasons = Contents(recorder.database), {}
    for change in suspects:
        after = change.after
        if (after.inode, after.data, after.mode, _inside(change.path)) not in moved:
            old, new = _content(change.before, contents), _content(after, contents)
            if reason := planted(change.path, old, new, also):
                reasons[change.path] = reason
    return Held(record.id, reasons) if reasons else None


def _inside(path: str) -> str:
    _, found, rest = f"/{path}".rpartition("/.git/")
    return rest if found else path


def _content(state: State, contents: Contents) -> bytes | None:
    if state.kind is Kind.FILE:
        return contents.read(state.data) if state.size <= LARGEST_TEXT else state.data
    return state.data if state.kind is Kind.LINK else None


def hold_back(recorder: Recorder, held: Held) -> None:
    """An undo of those paths alone, so that `redo` is the way to approve them."""
    selector = Selector(id=held.action, only=True, paths=tuple(held.reasons), force=True, held=True)
    restore(recorder, selector, caught_up=True)
