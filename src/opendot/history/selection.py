"""Which recorded changes an undo or a redo means."""

from collections.abc import Callable
from dataclasses import dataclass, field

from opendot.errors import OpendotError, UsageError
from opendot.history import git
from opendot.history.ledger import Ledger, Mark
from opendot.history.records import Entry, Record, label, some
from opendot.history.states import Change, Kind, within

SIDECARS = ("-wal", "-shm", "-journal")
_A_WHILE = 5.0
_FORCED_REDO = "(kind = 'redo' AND pinned)"


@dataclass(frozen=True, kw_only=True)
class Selector:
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
    held: bool = False


@dataclass
class Selection:
    entry: Entry
    records: list[Record]
    changes: list[tuple[int, Change]] = field(default_factory=list)
    """Oldest first, each with its record's position."""
    marks: list[Mark] = field(default_factory=list)

    @property
    def doubtful(self) -> list[str]:
        """Existing files that changed during a long command, and so may have been saved by the user."""
        long = {
            record.position
            for record in self.records
            if record.id and record.kind != "sandbox" and (record.seconds > _A_WHILE or record.interrupted)
        }
        return sorted(
            {
                change.path
                for position, change in self.changes
                if position in long
                and change.before.kind is Kind.FILE
                and not change.incidental
                and not git.part_of(change.path)
            }
        )


def sqlite_base(path: str) -> str:
    return path.rpartition("-")[0] if path.endswith(SIDECARS) else path


def select(ledger: Ledger, selector: Selector) -> Selection:
    if selector.exact and (selector.only or selector.turn):
        raise UsageError("--exact goes back to one moment, so it cannot be combined with --only or --turn.")
    if selector.only and selector.turn:
        raise UsageError("--only means one action and --turn means all of a turn's.", "Give one of them.")
    return _redo(ledger, selector) if selector.redo else _undo(ledger, selector)


def _undo(ledger: Ledger, selector: Selector) -> Selection:
    first = _start(ledger, selector)
    if first.kind == "redo":
        return _undo_a_forced_redo(ledger, first, selector)
    records = _range(ledger, first, selector)
    _refuse_expired(records)
    wanted = _path_filter(selector.paths)
    selection = Selection(Entry(kind="undo", summary=""), [])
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
    if not selector.exact and not any(
        record.changes and record.state == "applied" for record in selection.records
    ):
        raise _nothing_to_undo(first, selector)
    ids = tuple(record.id for record in selection.records if record.id and record.changes)
    verb = "hold back part of" if selector.held else "undo"
    summary = f"{verb} {some([label(id) for id in ids] or [label(first.id or 0)])}"
    selection.entry = Entry(
        kind="undo", summary=summary, actions=ids, session=selector.session, held=selector.held
    )
    return selection


def _start(ledger: Ledger, selector: Selector) -> Record:
    if selector.id is not None:
        return ledger.action(selector.id)
    plain = not (selector.turn or selector.exact or selector.paths)
    condition = f"(action IS NOT NULL OR {_FORCED_REDO})" if plain else "action IS NOT NULL"
    if selector.turn:
        condition += " AND turn IS NOT NULL"
    position = ledger.last_applied(
        f"{condition} AND coalesce(session = ?, ?)",
        selector.session,
        selector.session is None,
        paths=selector.paths,
    )
    if position is None:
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
    records = ledger.select("position >= ?", first.position)
    if selector.exact:
        return [record for record in records if min(record.actions, default=first.id or 0) >= (first.id or 0)]
    return [
        record
        for record in records
        if record.id is not None and (selector.session in (None, record.session) or record is records[0])
    ]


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
    whole.update(paths, map(sqlite_base, paths))
    return lambda path: within(sqlite_base(path), whole) or path in whole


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
