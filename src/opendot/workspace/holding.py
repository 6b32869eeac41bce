"""Holding back the part of an action that would later run, or grant rights, outside the fence."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from opendot.errors import Refused
from opendot.guard.planting import Reached, planted, reached, watched
from opendot.guard.request import CallTool, Verdict
from opendot.history.contents import Contents
from opendot.history.lines import LARGEST_TEXT
from opendot.history.recorder import Recorder
from opendot.history.records import Record, label
from opendot.history.selection import Selector
from opendot.history.states import Change, Kind, State
from opendot.history.store import Store
from opendot.history.undoing import restore
from opendot.phrases import some
from opendot.settings import rules
from opendot.workspace.background import UNSEEN
from opendot.workspace.caller import Caller, waiter_for

if TYPE_CHECKING:
    from opendot.workspace.gate import Gate

# At the top of the workspace, these would come into force by being moved there.
_TRAVELS = r"(?is)(?:.*/)?(\.git/.*)|.+/(\.(?:husky|githooks|opendot)/.*|opendot\.md)"


class Holder:
    """Holding back is an undo of those paths alone, so `redo` is the way to approve them."""

    def __init__(self, root: Path, store: Store, gate: Callable[[], "Gate"]) -> None:
        self._root, self._store, self._gate = root, store, gate
        self._reached: Reached | None = None
        self._held: dict[int, tuple[Record, dict[str, str]]] = {}

    def look_around(self) -> None:
        """Before an action, so that it cannot take a path off the list."""
        self._reached = reached(self._root)

    def hold_back(
        self, recorder: Recorder, record: Record, caller: Caller, *, announce: bool = False
    ) -> None:
        """Under the lock. It is offered later, or with `announce` also named at once."""
        if record.approved_by not in UNSEEN or not record.changes or record.id is None:
            return
        reasons = _find_planted(recorder, record, self._reached or reached(self._root))
        if reasons and self._verdict(caller).verdict != "run":
            selector = Selector(
                id=record.id,
                only=True,
                paths=(*reasons, *_sources(record, reasons)),
                force=True,
                held=some(list(reasons.values())),
            )
            restore(recorder, selector, caught_up=True)
            self._held[record.id] = record, reasons
            if announce:
                caller.on_notice(_notice(record, reasons))

    def _verdict(self, caller: Caller) -> Verdict:
        # What is planted runs outside the fence, so a rule against leaving the fence covers it.
        unfenced = self._gate().verdict(CallTool("unfenced", "external"), caller)
        if unfenced.verdict == "deny":
            return unfenced
        return self._gate().verdict(CallTool("planting", "external"), caller)

    def offer(self, caller: Caller) -> None:
        """Asks about what was held back from this caller's session. Not under the lock."""
        for id, (record, reasons) in list(self._held.items()):
            if record.session not in (caller.session, None) or not self._held.pop(id, None):
                continue
            verdict = replace(self._verdict(caller), reasons=tuple(reasons.values()), escapes=())
            try:
                self._gate().settle(verdict, f"keep the change to {some(list(reasons))}", "planting", caller)
            except Refused:
                caller.on_notice(_notice(record, reasons))
                continue
            with self._store.writing("redo", waiter_for(caller)) as recorder:
                if (undo := recorder.ledger.undo_of(record.position)) and undo.held:
                    restore(recorder, Selector(id=id, redo=True, session=caller.session), caught_up=False)


def _notice(record: Record, reasons: dict[str, str]) -> str:
    assert record.id is not None
    doubt = " It cannot be told from an edit of your own." if record.kind == "background" else ""
    held = f"Part of action {label(record.id)} was held back: {'; '.join(reasons.values())}."
    return f"{held}{doubt} `opendot redo {record.id}` approves it."


def _find_planted(recorder: Recorder, record: Record, also: Reached) -> dict[str, str]:
    suspects = [change for change in record.changes if watched(change.path, also)]
    # Moving a folder takes its hooks and rules along, and plants nothing.
    moved = {(c.before.data, c.before.mode, _inside(c.path)) for c in suspects if c.after.kind is Kind.ABSENT}
    contents, reasons = Contents(recorder.database), {}
    for change in suspects:
        after = change.after
        if (after.data, after.mode, _inside(change.path)) not in moved:
            old, new = _content(change.before, contents), _content(after, contents)
            # Whether the user made it or a job did, a stricter rule grants nothing.
            harmless = record.kind == "background" and _only_denies_more(change, old, new)
            if not harmless and (reason := planted(change.path, old, new, also)):
                reasons[change.path] = reason
    return reasons


def _only_denies_more(change: Change, old: bytes | None, new: bytes | None) -> bool:
    kinds = {change.before.kind, change.after.kind}
    if change.path != "OPENDOT.md" or not kinds <= {Kind.FILE, Kind.ABSENT}:
        return False
    before, after = (rules.read(content or b"") for content in (old, new))
    if not before or not after or max(change.before.size, change.after.size) > LARGEST_TEXT:
        return False
    return set(before.pop("deny")) <= set(after.pop("deny")) and before == after


def _sources(record: Record, held: Collection[str]) -> list[str]:
    """The files that were moved to a held path. They go back, or the workspace would have them nowhere."""
    contents = {
        c.after.data for c in record.changes if c.path in held and c.after.kind is Kind.FILE and c.after.size
    }
    gone = (c for c in record.changes if c.before.kind is Kind.FILE and c.after.kind is Kind.ABSENT)
    return [c.path for c in gone if c.before.data in contents and c.path not in held]


def _inside(path: str) -> str:
    """The part of a path that stays the same when a folder above it is moved."""
    match = re.fullmatch(_TRAVELS, path)
    return match[1] or match[2] if match else f"/{path}"


def _content(state: State, contents: Contents) -> bytes | None:
    if state.kind is Kind.FILE:
        return contents.read(state.data) if state.size <= LARGEST_TEXT else state.data
    return state.data if state.kind is Kind.LINK else None
