"""Undo and redo from start to finish, and their preview."""

import os
from collections.abc import Collection
from contextlib import closing
from dataclasses import dataclass

from msgspec.structs import replace

from opendot.errors import Conflict, OpendotError
from opendot.history import journal, units
from opendot.history.capture import Capture
from opendot.history.diff import FileDiff, diffs
from opendot.history.disk import Disk
from opendot.history.effects import LOCK_FILES, classify
from opendot.history.plan import Plan
from opendot.history.recorder import Recorder
from opendot.history.records import Record, count, label, some
from opendot.history.selection import Selection, Selector, select
from opendot.history.states import ROOT, Change, State, child, parent, top_down, within
from opendot.history.steps import arrange


@dataclass(frozen=True)
class Restored:
    """What an undo or a redo did."""

    record: Record
    notes: tuple[str, ...]
    """What was merged, kept or left, and what could not be taken back."""

    @property
    def changes(self) -> tuple[Change, ...]:
        return self.record.changes

    @property
    def actions(self) -> tuple[int, ...]:
        return self.record.actions


@dataclass(frozen=True)
class Preview:
    """What an undo or a redo would do."""

    summary: str
    diffs: list[FileDiff]
    conflicts: dict[str, str]
    notes: tuple[str, ...]


def restore(recorder: Recorder, selector: Selector, *, caught_up: bool) -> Restored:
    """`caught_up`: the whole tree has just been looked at. Otherwise only the paths that matter are."""
    selection = select(recorder.ledger, selector)
    if not caught_up:
        recorder.catch_up_on(*_reach(recorder, selection))
    with recorder.storing(verify=True, unlimited=selector.force) as capture:
        plan = _plan(recorder, selection, selector, capture, [])
        if plan.conflicts:
            raise conflict(selection.entry.kind, plan.conflicts)
        if selector.exact and not plan.targets and not selection.marks:
            raise OpendotError("Nothing to undo. The workspace is already as it was then.")
        notes = _notes(recorder, selection, selector, plan, known=caught_up)
        entry = replace(selection.entry, pinned=plan.overruled or _replaces_outside_edits(selection, plan))
        steps = arrange(plan.targets, plan.disk, recorder.tracker.index)
        position = journal.carry_out(entry, steps, selection.marks, plan.disk, recorder.tracker)
    return Restored(recorder.ledger.at(position), notes)


def preview(recorder: Recorder, selector: Selector) -> Preview:
    """Stores nothing and holds no lock."""
    selection = select(recorder.ledger, selector)
    with closing(Capture(recorder.database)) as capture:
        unrecorded: list[Change] = []
        if recorder.tracker.whole:
            paths, folders = ((), [ROOT]) if selector.exact else _reach(recorder, selection)
            found = classify(recorder.look_at(capture, paths, folders).changes.values(), ())
            unrecorded = [change for change in found if not change.incidental]
        if selector.exact:
            end = recorder.ledger.end + 1
            selection.changes += [
                (end, c) for c in unrecorded if not selector.paths or within(c.path, selector.paths)
            ]
        plan = _plan(recorder, selection, selector, capture, unrecorded)
        changes = [
            Change(path, plan.disk.state(path), plan.targets[path])
            for path in sorted(plan.targets, key=top_down)
        ]
        notes = _notes(recorder, selection, selector, plan, known=True)
        return Preview(selection.entry.summary, list(diffs(changes, capture.read)), plan.conflicts, notes)


def conflict(verb: str, paths: dict[str, str]) -> Conflict:
    lines = [f"\n  {path}: {reason}" for path, reason in sorted(paths.items())[:20]]
    more = f"\n  and {len(paths) - 20:,} more" if len(paths) > 20 else ""
    back = "redo" if verb == "undo" else "undo"
    return Conflict(
        f"This {verb} would overwrite later work in {count(len(paths), 'path')}, so nothing was changed:"
        f"{''.join(lines)}{more}\n",
        f"With --force it goes ahead, and `opendot {back}` then brings the later versions back.",
        paths,
    )


def _reach(recorder: Recorder, selection: Selection) -> tuple[set[str], set[str]]:
    """The paths, and the whole folders, whose outside edits bear on this selection."""
    paths = {change.path for _, change in selection.changes}
    for members in units.databases(paths, recorder.tracker.scope).values():
        paths.update(members)
    return paths, units.repositories(paths)


def _plan(
    recorder: Recorder, selection: Selection, selector: Selector, capture: Capture, unrecorded: list[Change]
) -> Plan:
    def later(paths: Collection[str], since: int) -> dict[str, State]:
        then: dict[str, State] = {}
        for _, change in recorder.ledger.changes_under(paths, since):
            then.setdefault(change.path, change.before)
        for change in unrecorded:
            if within(change.path, paths):
                then.setdefault(change.path, change.before)
        return then

    plan = Plan(Disk(recorder.tracker.scope, capture), force=selector.force or selector.exact)
    units.revert_all(plan, selection.changes, later)
    return plan


def _replaces_outside_edits(selection: Selection, plan: Plan) -> bool:
    outside = {record.position for record in selection.records if record.kind == "outside"}
    return any(position in outside and change.path in plan.targets for position, change in selection.changes)


def _notes(
    recorder: Recorder, selection: Selection, selector: Selector, plan: Plan, *, known: bool
) -> tuple[str, ...]:
    notes = []
    if plan.merged:
        notes.append(f"Merged with later edits, which are kept: {some(sorted(set(plan.merged)))}.")
    if plan.overruled or _replaces_outside_edits(selection, plan):
        back = "undo" if selector.redo else "redo"
        notes.append(f"The later versions that this replaces are saved: `opendot {back}` brings them back.")
    reasons: dict[str, list[str]] = {}
    for path, reason in plan.left.items():
        reasons.setdefault(reason, []).append(path)
    notes += [f"Left in place, because {reason}: {some(sorted(paths))}." for reason, paths in reasons.items()]
    for record in selection.records:
        notes += [
            f"Not taken back from {label(record.id)}: {escape}." for escape in record.escapes if record.id
        ]
    for path in plan.targets:
        if name := LOCK_FILES.get(path.rpartition("/")[2]):
            folder = child(parent(path), name)
            restored = any(within(other, {folder}) for other in plan.targets)
            if not restored and os.path.isdir(plan.disk.scope.full(folder)):
                notes.append(f"{path} changed but {folder} did not. Reinstall your dependencies to match.")
    first = selection.records[0] if selection.records else None
    if first and first.id and not (selector.exact or selector.paths or selector.only or plan.overruled):
        if recorder.database.value(
            "SELECT 1 FROM records WHERE position > ? AND kind = 'outside'", first.position
        ):
            notes.append(
                f"Outside edits made since are kept. `opendot undo {first.id} --exact` rolls them back too."
            )
        elif not known:
            notes.append(
                f"Any outside edits are kept. `opendot undo {first.id} --exact` rolls them back too."
            )
    return tuple(notes)
