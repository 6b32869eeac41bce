"""The history side of a workspace: reading the ledger, and moving along it."""

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypedDict, Unpack

from msgspec.structs import replace

from opendot.errors import OpendotError
from opendot.history.ledger import Ledger
from opendot.history.recorder import Recorder
from opendot.history.records import Record, label
from opendot.history.store import has_history
from opendot.workspace.caller import Caller, waiter_for
from opendot.workspace.parts import Parts, StrPath

if TYPE_CHECKING:
    from opendot.history.diff import FileDiff
    from opendot.history.selection import Selector
    from opendot.history.undoing import Preview, Restored

Vet = Callable[[list[str]], None]


class Selectors(TypedDict, total=False):
    """Which changes an undo means. See `Workspace.undo`."""

    only: bool
    turn: bool
    paths: Sequence[StrPath]
    exact: bool
    force: bool
    session: str | None


def _minding_jobs(selector: "Selector", recorder: Recorder) -> "Selector":
    """What changes while a job runs takes in the user's edits too. So an undo that names no action passes
    over a long stretch of it, and over all of it while the job goes on."""
    from opendot.history.selection import A_WHILE

    if selector.id is not None or selector.exact:
        return selector
    return replace(selector, spares_jobs_over=-1 if recorder.background else A_WHILE)


class Timeline(Parts):
    def log(
        self, all: bool = False, *, last: int | None = None, after: int = 0, most_changes: int = -1
    ) -> list[Record]:
        """The actions, oldest first; with `all`, outside edits, undos and redos too.

        `last` keeps the newest few, and `after` those past a record's `position`. `most_changes` cuts each
        record's changes short, which is quicker where there are many, and `omitted` then counts the rest.
        """
        if not has_history(self.store.folder):
            return []
        with self.store.reading() as reader:
            ledger = Ledger(reader.database, most_changes)
            return ledger.select("position > ? AND (? OR action IS NOT NULL)", after, all, last=last)

    def here(self) -> int:
        """The id of the action that the "you are here" mark stands at, or 0 before the first."""
        if not has_history(self.store.folder):
            return 0
        with self.store.reading() as reader:
            return reader.ledger.here()

    def record(self, id: int) -> Record:
        self._need_history(f"There is no action {label(id)}.")
        with self.store.reading() as reader:
            return reader.ledger.action(id)

    def show(self, id: int, *, most_diffs: int = -1) -> list["FileDiff"]:
        """What an action changed, as it did it. Paths after the first `most_diffs` have no text."""
        from opendot.history.contents import Contents
        from opendot.history.diff import diffs

        changes = self.record(id).changes
        with self.store.reading() as reader:
            return list(diffs(changes, Contents(reader.database).read, most_diffs))

    def versions(self, id: int, path: str) -> tuple[bytes | None, bytes | None]:
        """A file's content before and after an action. None where it was no file, or over 16 MiB."""
        from opendot.history.contents import Contents
        from opendot.history.lines import LARGEST_TEXT
        from opendot.history.states import Kind

        self._need_history(f"There is no action {label(id)}.")
        with self.store.reading() as reader:
            change, read = reader.ledger.change(id, path), Contents(reader.database).read
            states = (change.before, change.after) if change else ()
            found = [read(s.data) if s.kind is Kind.FILE and s.size <= LARGEST_TEXT else None for s in states]
        return (found[0], found[1]) if found else (None, None)

    def restores_since(self, mark: int | None) -> tuple[int, list[Record]]:
        """A new mark, and the undos and redos that any process has made since the last one."""
        if not has_history(self.store.folder):
            return 0, []
        with self.store.reading() as reader:
            return reader.ledger.end, [] if mark is None else reader.ledger.restores(mark)

    def undo(
        self,
        id: int | None = None,
        *,
        review: Callable[[list[str]], Sequence[str]] | None = None,
        vet: Vet | None = None,
        caller: Caller | None = None,
        **selectors: Unpack[Selectors],
    ) -> "Restored":
        """Takes back the last action that changed something, or action `id` and all after it.

        `only`: that action alone. `turn`: its whole turn. `paths`: just these. `session`: just that session's
        actions. `exact`: outside edits since then too. Raises `Conflict`, having changed nothing, where later
        work is in the way, unless `force` is set.

        A file that the user saved during a long command looks like the command's work. `review` is shown such
        files, if there are any, and returns those to keep. `vet` is shown all the paths, under the lock, and
        may raise to stop.
        """
        return self._restore(self._selector(id, selectors), caller, vet, review)

    def redo(
        self,
        id: int | None = None,
        *,
        force: bool = False,
        session: str | None = None,
        vet: Vet | None = None,
        caller: Caller | None = None,
    ) -> "Restored":
        """Takes back the last undo, or the one that reverted action `id`."""
        selector = self._selector(id, {"force": force, "session": session}, redo=True)
        return self._restore(selector, caller, vet)

    def preview(
        self,
        id: int | None = None,
        *,
        redo: bool = False,
        most_diffs: int = -1,
        **selectors: Unpack[Selectors],
    ) -> "Preview":
        """What that undo, or redo, would do and where it would conflict. It changes nothing."""
        from opendot.history.undoing import preview

        selector = self._selector(id, selectors, redo=redo)
        with self.store.reading() as reader:
            return preview(reader, _minding_jobs(selector, reader), most_diffs)

    def diff(
        self, id: int | None = None, *, redo: bool = False, **selectors: Unpack[Selectors]
    ) -> list["FileDiff"]:
        """The changes that the same undo would make. Raises `Conflict` where it would."""
        from opendot.history.undoing import conflict

        found = self.preview(id, redo=redo, **selectors)
        if found.conflicts:
            raise conflict("redo" if redo else "undo", found.conflicts)
        return found.diffs

    def _need_history(self, message: str) -> None:
        if not has_history(self.store.folder):
            raise OpendotError(
                f"{message} {self.root} has no history.", "Run it in the folder that opendot worked in."
            )

    def _selector(self, id: int | None, selectors: Selectors, *, redo: bool = False) -> "Selector":
        from opendot.history.selection import Selector

        self._need_history(f"Nothing to {'redo' if redo else 'undo'}.")
        paths = selectors.get("paths") or ()
        return Selector(
            id=id,
            redo=redo,
            only=selectors.get("only", False),
            turn=selectors.get("turn", False),
            paths=tuple(map(self.name, [paths] if isinstance(paths, str | os.PathLike) else paths)),
            exact=selectors.get("exact", False),
            force=selectors.get("force", False),
            session=selectors.get("session"),
        )

    def _restore(
        self,
        selector: "Selector",
        caller: Caller | None,
        vet: Vet | None,
        review: Callable[[list[str]], Sequence[str]] | None = None,
    ) -> "Restored":
        from opendot.history.selection import select
        from opendot.history.undoing import Restored, restore

        caller, verb = caller or Caller(), "redo" if selector.redo else "undo"
        with self.store.writing(verb, waiter_for(caller)) as recorder:
            with self.store.explaining():
                # Asked again after a crash, it means the same undo, not one more.
                resumed, recorder.resumed = recorder.resumed, None
                if (
                    resumed
                    and resumed == recorder.ledger.end
                    and (record := recorder.ledger.at(resumed)).kind == verb
                ):
                    return Restored(record, (f"This finished the {verb} that had been cut off.",))
                caught_up = self._actions.catch_up(recorder, (), caller, only=None if selector.exact else ())
                selector = _minding_jobs(selector, recorder)
                selection, end = select(recorder.ledger, selector), recorder.ledger.end
            selection.entry = replace(selection.entry, session=selector.session or caller.session)
            if vet:
                vet([change.path for _, change in selection.changes])
            if review is None or selector.exact or not selection.doubtful:
                with self.store.explaining(
                    "Nothing is lost: what it had begun is finished at the next start."
                ):
                    return restore(recorder, selector, caught_up=caught_up, selection=selection)
        # Nobody is asked under the lock, so what was meant is fixed against newer actions.
        meant = replace(selector, id=selection.entry.actions[0], up_to=end, reviewed=True)
        return self._restore(replace(meant, keep=tuple(review(selection.doubtful))), caller, vet)
