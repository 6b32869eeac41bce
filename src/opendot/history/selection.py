"""Which recorded changes an undo or a redo means."""

from collections.abc import Callable
from functools import cached_property

from msgspec import Struct, field

from opendot.errors import OpendotError, UsageError
from opendot.history import git
from opendot.history.ledger import Ledger, Mark
from opendot.history.records import Entry, Record, label
from opendot.history.states import Change, Kind, ancestors, parent, within
from opendot.phrases import some

SIDECARS = ("-wal", "-shm", "-journal")
A_WHILE = 5.0
_FEW = 50
_FORCED_REDO = "(kind = 'redo' AND pinned)"


class Selector(Struct, frozen=True, kw_only=True):
    id: int | None = None
    redo: bool = False
    only: bool = False
    turn: bool = False
    paths: tuple[str, ...] = ()
    exact: bool = False
    force: bool = False
    session: str | None = None
    """Leaves other sessions' actions alone."""
    keep: tuple[str, ...] = ()
    """Paths whose changes were really the user's: they count as dealt with, and stay as they are."""
    held: str = ""
    """Why opendot itself is holding these paths back, if it is."""
    reviewed: bool = False
    up_to: int | None = None
    """Records past this position came after the undo was asked for."""
    spares_jobs_over: float | None = None
    """Leaves out background work that spans more seconds than this, as it may well be the user's."""


class Selection(Struct, dict=True):
    entry: Entry
    records: list[Record]
    """Their own `changes` are cut short."""
    changes: list[tuple[int, Change]] = field(default_factory=list)
    """Oldest first, each with its record's position."""
    marks: list[Mark] = field(default_factory=list)
    spared: list[int] = field(default_factory=list)
    """Background work that was left out."""

    @property
    def unwatched(self) -> bool:
        """Whether it takes in a stretch of time in which the user may well have been at work."""
        return any(
            record.kind == "background" or (record.id and record.interrupted) for record in self.records
        )

    @cached_property
    def doubtful(self) -> list[str]:
        """What changed during a long command, and so may be the user's work: existing files, repositories
        whose refs moved, and new files, or their folders if there are many."""
        long = {
            record.position
            for record in self.records
            if record.id and record.kind != "sandbox"
            if record.seconds > A_WHILE or record.interrupted or record.kind == "background"
        }
        altered, added = set(), set()
        for position, change in self.changes:
            if position not in long or change.incidental:
                continue
            if part := git.part_of(change.path):
                altered.update([part.repository] if part.role is git.Role.REF else [])
            elif change.before.kind is Kind.FILE:
                altered.add(change.path)
            elif change.after.kind is Kind.FILE:
                added.add(change.path)
        added -= altered
        while len(added) > _FEW and (deepest := max(path.count("/") for path in added)):
            added = {parent(path) if path.count("/") == deepest else path for path in added}
        return sorted(altered) + sorted(added)


def sqlite_base(path: str) -> str:
    return path.rpartition("-")[0] if path.endswith(SIDECARS) else path


def select(ledger: Ledger, selector: Selector) -> Selection:
    if selector.redo and (selector.only or selector.turn or selector.paths or selector.exact):
        raise UsageError("A redo takes back one whole undo, so it combines only with an ID and --force.")
    if selector.exact and (selector.only or selector.turn):
        raise UsageError("--exact goes back to one moment, so it cannot be combined with --only or --turn.")
    if selector.only and selector.turn:
        raise UsageError("--only means one action and --turn means all of a turn's.", "Give one of them.")
    ledger = Ledger(ledger.database, most_changes=1)
    return _redo(ledger, selector) if selector.redo else _undo(ledger, selector)


def _undo(ledger: Ledger, selector: Selector) -> Selection:
    first = _start(ledger, selector)
    if first.kind == "redo":
        return _undo_a_forced_redo(ledger, first, selector)
    records = [r for r in _range(ledger, first, selector) if r.position <= (selector.up_to or r.position)]
    spared = [record for record in records if _spares(selector, record)]
    records = [record for record in records if not _spares(selector, record)]
    _refuse_expired(records)
    wanted = _path_filter(selector.paths)
    selection = Selection(Entry(kind="undo", summary=""), [])
    selection.spared = [record.id for record in spared if record.id and record.state == "applied"]
    for record in records:
        changes = [(change, gone) for change, gone in ledger.changes(record.position) if wanted(change.path)]
        standing = [change for change, gone in changes if not gone]
        if record.id is not None:
            selection.marks += [(record.position, change.path) for change in standing]
            if not record.changes and record.state == "applied" and record.reversible and not selector.paths:
                selection.marks.append((record.position, ""))
        # With everything since in the chain, undos included, each path returns to just what it was.
        taken = [change for change, _ in changes] if selector.exact else standing
        selection.changes += [
            (record.position, change) for change in taken if not within(change.path, selector.keep)
        ]
        if taken or (not record.changes and not selector.paths):
            selection.records.append(record)
    if not selector.exact:
        _take_forced_redos(ledger, selection, first, wanted)
    if selector.paths:
        _take_folders_above(ledger, selection)
    if not selector.exact and not any(
        record.changes and record.state == "applied" for record in selection.records
    ):
        raise _nothing_to_undo(first, selector)
    ids = tuple(record.id for record in selection.records if record.id and record.changes)
    verb = "hold back part of" if selector.held else "undo"
    summary = f"{verb} {some([label(id) for id in ids] or [label(first.id or 0)])}"
    summary += f" until the user approves it ({selector.held})" if selector.held else ""
    selection.entry = Entry(
        kind="undo", summary=summary, actions=ids, session=selector.session, held=bool(selector.held)
    )
    return selection


def _start(ledger: Ledger, selector: Selector) -> Record:
    if selector.id is not None:
        return ledger.action(selector.id)
    plain = not (selector.turn or selector.exact or selector.paths)
    condition = f"(action IS NOT NULL OR {_FORCED_REDO})" if plain else "action IS NOT NULL"
    if selector.turn:
        condition += " AND turn IS NOT NULL"
    if selector.spares_jobs_over is not None:
        seconds = "coalesce(json_extract(entry, '$.seconds'), 0)"
        condition += f" AND NOT (kind = 'background' AND {seconds} > {selector.spares_jobs_over})"
    position = ledger.last_applied(
        f"{condition} AND coalesce(session = ?, ?)",
        selector.session,
        selector.session is None,
        paths=selector.paths,
    )
    if position is None:
        if (job := ledger.last_applied("kind = 'background'")) and selector.spares_jobs_over is not None:
            raise OpendotError("Nothing else to undo.", spared_note([ledger.at(job).id or 0]))
        what = "No turn" if selector.turn else "No action"
        where = f" to {some(list(selector.paths))}" if selector.paths else ""
        raise OpendotError(f"Nothing to undo. {what} has a change{where} that is still applied.")
    return ledger.at(position)


def _range(ledger: Ledger, first: Record, selector: Selector) -> list[Record]:
    if selector.only:
        return [first]
    if selector.turn:
        if first.turn is None:
            raise OpendotError(f"Action {label(first.id or 0)} was not part of a turn.", "Leave out --turn.")
        return ledger.select("action IS NOT NULL AND session IS ? AND turn = ?", first.session, first.turn)
    records, id = ledger.select("position >= ?", first.position), first.id or 0
    if selector.exact:
        return [r for r in records if min(r.actions, default=id) >= id and not came_before(r, id)]
    return [first] + [
        record
        for record in records[1:]
        if record.id is not None and selector.session in (None, record.session)
    ]


def _spares(selector: Selector, record: Record) -> bool:
    longest = selector.spares_jobs_over
    return longest is not None and record.kind == "background" and record.seconds > longest


def spared_note(ids: list[int]) -> str:
    return (
        f"What changed while a background job ran ({some([label(id) for id in ids])}) is kept, as it may be your "
        f"own work. `opendot undo {ids[-1]} --only` takes it back."
    )


def came_before(entry: Entry, action: int) -> bool:
    return entry.precedes is not None and entry.precedes <= action


def _take_forced_redos(
    ledger: Ledger, selection: Selection, first: Record, wanted: Callable[[str], bool]
) -> None:
    """Where a redo put these actions over a version of the user's, that version is what they go back to."""
    positions = {record.id: record.position for record in selection.records}
    for redo in ledger.restores(first.position):
        if redo.kind == "redo" and redo.pinned and positions.keys() >= set(redo.actions):
            redone = {positions[id] for id in redo.actions}
            own = {c.path: c for c, gone in ledger.changes(redo.position) if not gone and wanted(c.path)}
            changes = [(at, c) for at, c in selection.changes if not (at in redone and c.path in own)]
            changes += [(redo.position, change) for change in own.values()]
            selection.changes = sorted(changes, key=lambda found: found[0])
            selection.marks += [(redo.position, path) for path in own]


def _take_folders_above(ledger: Ledger, selection: Selection) -> None:
    """A path comes back into the folders that it had, with their modes."""
    chosen = {change.path for _, change in selection.changes}
    above = {folder for path in chosen for folder in ancestors(path)} - chosen
    for record in selection.records:
        for change, gone in ledger.changes(record.position):
            if change.path in above and change.after.kind is Kind.ABSENT and not gone:
                selection.changes.append((record.position, change))
                selection.marks.append((record.position, change.path))


def _nothing_to_undo(first: Record, selector: Selector) -> OpendotError:
    name = f"Action {label(first.id or 0)}"
    if selector.paths:
        return OpendotError(f"Nothing to undo. No applied change there is to {some(list(selector.paths))}.")
    if first.state == "undone":
        return OpendotError(f"{name} is already undone.", f"`opendot redo {first.id}` brings it back.")
    beyond = "".join(f" Undo cannot take this back: {escape}." for escape in first.escapes)
    return OpendotError(f"Nothing to undo. {name} changed no files.{beyond}")


def _refuse_expired(records: list[Record]) -> None:
    if expired := [record for record in records if record.state == "expired" and record.changes]:
        name = f"Action {label(expired[-1].id)}" if expired[-1].id else f"That {expired[-1].kind}"
        raise OpendotError(
            f"{name} has expired: its content is no longer stored. Nothing was changed.",
            "Newer actions can still be undone.",
        )


def _path_filter(paths: tuple[str, ...]) -> Callable[[str], bool]:
    """A path that names part of a repository's history, or of a SQLite database, stands for all of it."""
    if not paths:
        return lambda path: True
    parts = filter(None, map(git.part_of, paths))
    whole = {part.repository for part in parts if part.role not in (git.Role.SETTING, git.Role.NOTE)}
    whole.update(paths)
    bases = set(map(sqlite_base, paths))
    return lambda path: within(path, whole) or sqlite_base(path) in bases


def _undo_a_forced_redo(ledger: Ledger, redo: Record, selector: Selector) -> Selection:
    """The version of the user's that it replaced is in the redo's own record, not in the action's."""
    assert redo.takes_back is not None
    entry = Entry(
        kind="undo", summary=f"undo the {redo.summary}", actions=redo.actions, session=selector.session
    )
    changes = [(redo.position, change) for change, _ in ledger.changes(redo.position)]
    marks = [(position, change.path) for position, change in changes]
    return Selection(entry, [redo], changes, marks + ledger.marks_of(redo.takes_back))


def _redo(ledger: Ledger, selector: Selector) -> Selection:
    if selector.id is None:
        undo = ledger.last_standing_undo(selector.session)
    else:
        position = ledger.action(selector.id).position
        undo = ledger.undo_of(position) or ledger.last_standing_undo(None, of=selector.id)
    if undo is None:
        why = "No undo stands." if selector.id is None else f"Action {label(selector.id)} is not undone."
        raise OpendotError(f"Nothing to redo. {why}")
    _refuse_expired([undo])
    entry = Entry(
        kind="redo",
        summary=f"redo {some([label(id) for id in undo.actions])}".rstrip(),
        actions=undo.actions,
        takes_back=undo.position,
        session=selector.session,
    )
    return Selection(entry, [undo], [(undo.position, change) for change, _ in ledger.changes(undo.position)])
