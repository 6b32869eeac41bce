"""Undo and redo from start to finish, and their preview."""

import os
from collections.abc import Collection
from contextlib import closing

from msgspec import Struct
from msgspec.structs import replace

from opendot.errors import Conflict, OpendotError
from opendot.history import git, journal, units
from opendot.history.capture import Capture
from opendot.history.diff import FileDiff, diffs
from opendot.history.disk import Disk
from opendot.history.effects import LOCK_FILES, left_its_place
from opendot.history.plan import UNSAVED, Plan
from opendot.history.recorder import Recorder
from opendot.history.records import Record, label
from opendot.history.selection import Selection, Selector, came_before, select, spared_note
from opendot.history.states import (
    ROOT,
    Change,
    Kind,
    State,
    Why,
    ancestors,
    child,
    parent,
    top_down,
    with_ancestors,
    within,
)
from opendot.history.steps import arrange
from opendot.phrases import count, some

_IRREPLACEABLE = (Why.SKIPPED, Why.NO_ROOM, Why.UNREADABLE, Why.FORGOTTEN)


class Restored(Struct, frozen=True):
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

    @property
    def headline(self) -> str:
        actions = some([label(id) for id in self.actions], 5) or "the outside edits"
        return f"{'Undid' if self.record.kind == 'undo' else 'Redid'} {actions}"


class Preview(Struct, frozen=True):
    """What an undo or a redo would do."""

    summary: str
    diffs: list[FileDiff]
    conflicts: dict[str, str]
    notes: tuple[str, ...]


def restore(
    recorder: Recorder, selector: Selector, *, caught_up: bool, selection: Selection | None = None
) -> Restored:
    """`caught_up`: the whole tree has just been looked at. Otherwise only the paths that matter are."""
    selection = selection or select(recorder.ledger, selector)
    if not caught_up:
        recorder.catch_up_on(*_reach(recorder, selection))
    with recorder.storing(verify=True) as capture:
        capture.vouch_for({change.path: change.after for _, change in selection.changes}.values())
        plan = _plan(recorder, selection, selector, capture, [])
        if plan.conflicts:
            raise conflict(selection.entry.kind, plan.conflicts)
        if selector.exact and not plan.targets and not selection.marks:
            raise OpendotError("Nothing to undo. The workspace is already as it was then.")
        notes = _notes(recorder, selection, selector, plan, known=caught_up)
        precious = plan.overruled or selection.unwatched or _replaces_outside_edits(selection, plan)
        entry = replace(selection.entry, pinned=precious or bool(_lost_for_good(selection)))
        steps = arrange(plan.targets, plan.disk, recorder.tracker.index)
        position = journal.carry_out(entry, steps, selection.marks, plan.disk, recorder.tracker)
    return Restored(recorder.ledger.at(position), notes)


def preview(recorder: Recorder, selector: Selector, most_diffs: int = -1) -> Preview:
    """Stores nothing and holds no lock."""
    selection = select(recorder.ledger, selector)
    with closing(Capture(recorder.database)) as capture:
        paths, folders = ((), [ROOT]) if selector.exact else _reach(recorder, selection)
        first = selection.records[0].id if selection.records else None
        unrecorded = [
            change
            for entry, changes in recorder.unrecorded(capture, paths, folders)
            if not (selector.exact and first and came_before(entry, first))
            for change in changes
        ]
        if selector.exact:
            end = recorder.ledger.end + 1
            selection.changes += [(end, c) for c in unrecorded if within(c.path, selector.paths or [ROOT])]
        plan = _plan(recorder, selection, selector, capture, unrecorded)
        ordered = sorted(plan.targets, key=top_down)
        changes = [Change(path, plan.disk.state(path), plan.targets[path]) for path in ordered]
        notes = _notes(recorder, selection, selector, plan, known=True)
        found = list(diffs(changes, capture.read, most_diffs))
        return Preview(selection.entry.summary, found, plan.conflicts, notes)


def conflict(verb: str, paths: dict[str, str]) -> Conflict:
    lines = [f"\n  {path}: {reason}" for path, reason in sorted(paths.items())[:20]]
    more = f"\n  and {len(paths) - 20:,} more" if len(paths) > 20 else ""
    back = "redo" if verb == "undo" else "undo"
    hint = f"With --force it goes ahead, and `opendot {back}` then brings the later versions back."
    if any(reason.startswith(UNSAVED) for reason in paths.values()):
        hint = "Move what cannot be saved out of the way, or make it readable, and try again."
    return Conflict(
        f"This {verb} would overwrite later work in {count(len(paths), 'path')}, so nothing was changed:"
        f"{''.join(lines)}{more}\n",
        hint,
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
    unrecorded_under: dict[str, list[Change]] = {}
    for change in unrecorded:
        for path in (change.path, *ancestors(change.path)):
            unrecorded_under.setdefault(path, []).append(change)

    def later(paths: Collection[str], since: int) -> dict[str, State]:
        then: dict[str, State] = {}
        for _, change in recorder.ledger.changes_under(paths, since):
            then.setdefault(change.path, change.before)
        for path in paths:
            for change in unrecorded_under.get(path, ()):
                then.setdefault(change.path, change.before)
        return then

    plan = Plan(Disk(recorder.tracker.scope, capture), force=selector.force or selector.exact)
    units.revert_all(plan, selection.changes, later)
    lost = _lost_for_good(selection)
    for position, change in selection.changes if lost else ():
        gone = lost.get(position)
        if gone and not gone.incidental and change.change == "added" and change.after.kind is Kind.FILE:
            plan.conflict(
                change.path, f"it may be all that is left of {gone.path}, which cannot be brought back"
            )
    if selector.only or selector.turn or selector.session:
        _mind_later_actions(recorder, selection, plan)
    return plan


def _lost_for_good(selection: Selection) -> dict[int, Change]:
    """For each record that deleted something uncaptured, one such change. What it added may be made from it."""
    lost = [
        (position, change)
        for position, change in selection.changes
        if change.before.why in _IRREPLACEABLE and left_its_place(change)
    ]
    return dict(sorted(lost, key=lambda found: not found[1].incidental))


def _mind_later_actions(recorder: Recorder, selection: Selection, plan: Plan) -> None:
    """A file may look undone only because an action that stays has changed it back."""
    idle = {
        change.path: position
        for position, change in selection.changes
        if change.path not in plan.targets and not change.incidental and not git.part_of(change.path)
        if change.after.kind is Kind.FILE and not change.before.why
    }
    chosen = {record.position for record in selection.records}
    later = recorder.ledger.select("action IS NOT NULL AND position > ?", min(idle.values())) if idle else []
    for record in later:
        for change, reverted in (
            recorder.ledger.changes(record.position) if record.position not in chosen else ()
        ):
            if not reverted and record.position > idle.get(change.path, record.position):
                plan.conflict(change.path, f"action {label(record.id or 0)} has changed it since")


def _replaces_outside_edits(selection: Selection, plan: Plan) -> bool:
    outside = {record.position for record in selection.records if record.kind == "outside"}
    return any(position in outside and change.path in plan.targets for position, change in selection.changes)


def _stale_dependencies(plan: Plan) -> list[str]:
    installed = {
        path: child(parent(path), name)
        for path in plan.targets
        if (name := LOCK_FILES.get(path.rpartition("/")[2]))
    }
    restored = with_ancestors(plan.targets) if installed else ()
    return [
        f"{path} changed but {folder} did not. Reinstall your dependencies to match."
        for path, folder in installed.items()
        if folder not in restored and os.path.isdir(plan.disk.scope.full(folder))
    ]


def _notes(
    recorder: Recorder, selection: Selection, selector: Selector, plan: Plan, *, known: bool
) -> tuple[str, ...]:
    notes = []
    if plan.merged:
        notes.append(f"Merged with later edits, which are kept: {some(sorted(set(plan.merged)))}.")
    if plan.overruled or _replaces_outside_edits(selection, plan):
        back = "undo" if selector.redo else "redo"
        notes.append(f"The later versions that this replaces are saved: `opendot {back}` brings them back.")
    if selection.spared:
        notes.append(spared_note(selection.spared))
    if selection.unwatched and not selector.reviewed and not selector.held and selection.doubtful:
        notes.append(
            f"This may include your own work in {some(selection.doubtful)}. `opendot redo` brings it back."
        )
    reasons: dict[str, list[str]] = {}
    for path, reason in plan.left.items():
        reasons.setdefault(reason, []).append(path)
    notes += [f"Left as it is, because {reason}: {some(sorted(paths))}." for reason, paths in reasons.items()]
    for record in selection.records:
        notes += [
            f"Not taken back from {label(record.id)}: {escape}." for escape in record.escapes if record.id
        ]
    notes += _stale_dependencies(plan)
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
