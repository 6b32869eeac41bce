"""log, show, diff, undo and redo, as every server offers them."""

import asyncio
from dataclasses import replace
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, Field

from opendot.errors import UsageError
from opendot.guard import planting
from opendot.guard.request import CallTool
from opendot.history.diff import FileDiff
from opendot.history.records import Record, label, some
from opendot.history.undoing import Restored
from opendot.servers.runs import finish
from opendot.servers.wire import Input, encodable
from opendot.tools.threads import background
from opendot.workspace import Workspace
from opendot.workspace.caller import Caller
from opendot.workspace.timeline import Selectors

Id = Annotated[int, Field(ge=1, le=2**53 - 1)]
SessionId = Annotated[str, Field(max_length=200)]
Path = Annotated[str, Field(min_length=1, max_length=4096, pattern=r"^[^\x00]+$")]

_PATHS_SHOWN = 20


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

    @classmethod
    def of(cls, record: Record) -> "Entry":
        return cls(**encodable(record.as_json()))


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
            summary = " ".join(record.summary.split())[:200]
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
        conflicts = [f"# Conflict in {path}: {reason}\n" for path, reason in self.conflicts.items()]
        notes = [f"# {note}\n" for note in self.notes]
        return "".join([*conflicts, *notes, *(file.text for file in self.files)]) or "No file differs."


class Moved(Reply):
    """`notes` say what was merged or kept, and what could not be taken back."""

    kind: Literal["undo", "redo"]
    actions: list[int]
    changes: list[Changed]
    notes: list[str]

    @classmethod
    def of(cls, restored: Restored, *notes: str) -> "Moved":
        return cls(**encodable({**restored.record.as_json(), "notes": [*restored.notes, *notes]}))

    @property
    def text(self) -> str:
        actions = some([label(id) for id in self.actions], 5) or "the outside edits"
        head = f"{'Undid' if self.kind == 'undo' else 'Redid'} {actions}."
        return "\n".join([head, *_listed(self.changes), *self.notes])


R = TypeVar("R", bound=Reply)


class Operation(Input, Generic[R]):
    async def perform(self, workspace: Workspace, caller: Caller) -> R:
        """Once files have begun to change, it completes even if it is cancelled."""
        work = asyncio.wrap_future(background(lambda: self._perform(workspace, caller)))
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            caller.cancel.set()
            await finish(work)
            raise

    def _perform(self, workspace: Workspace, caller: Caller) -> R:
        raise NotImplementedError


class Log(Operation[Timeline]):
    """List the workspace's actions, oldest first: ↺ can be undone, ✗ has effects that cannot."""

    all: bool = False
    """Also outside edits, undos and redos."""
    last: Id = 50
    """How many of the newest."""

    def _perform(self, workspace: Workspace, caller: Caller) -> Timeline:
        records = workspace.log(self.all, last=self.last)
        return Timeline(records=[Entry.of(record) for record in records], here=workspace.here())


class Show(Operation[Diffs]):
    """Show what one action changed, as a diff."""

    id: Id

    def _perform(self, workspace: Workspace, caller: Caller) -> Diffs:
        return Diffs(files=_files(workspace.show(self.id), workspace, caller))


class Selection(Input):
    id: Id | None = None
    """This action and all after it. By default, the last one that changed something."""
    only: bool = False
    """That action alone."""
    turn: bool = False
    """Everything that its turn did."""
    paths: list[Path] = Field(default=[], max_length=1000)
    """Just these files or folders."""
    exact: bool = False
    """Roll back outside edits since then too."""
    force: bool = False
    """Go ahead despite conflicts. What it replaces is saved."""
    session: SessionId | None = None
    """Leave other sessions' actions alone."""

    @property
    def selectors(self) -> Selectors:
        return Selectors(
            only=self.only,
            turn=self.turn,
            paths=self.paths,
            exact=self.exact,
            force=self.force,
            session=self.session,
        )


class Diff(Selection, Operation[Diffs]):
    """Show what an undo with the same arguments would do. It changes nothing."""

    redo: bool = False
    """Preview a redo instead."""

    def _perform(self, workspace: Workspace, caller: Caller) -> Diffs:
        if self.redo and (self.only or self.turn or self.paths or self.exact):
            raise UsageError("A redo takes back one whole undo, so it takes only an id, a session and force.")
        found = workspace.preview(self.id, redo=self.redo, **self.selectors)
        files = _files(found.diffs, workspace, caller)
        return Diffs(files=files, conflicts=encodable(found.conflicts), notes=encodable(found.notes))


class Undo(Selection, Operation[Moved]):
    """Take back the last action, or one action and all after it. The user's own edits are kept."""

    def _perform(self, workspace: Workspace, caller: Caller) -> Moved:
        _permit("undo", self.id, self.selectors, workspace, caller)
        notes = []

        def review(paths: list[str]) -> list[str]:
            notes.append(
                f"{some(paths, _PATHS_SHOWN)} changed while a long command ran. If you saved one yourself "
                "then, redo brings it back, and an undo by path leaves it alone."
            )
            return []

        restored = workspace.undo(self.id, review=review, caller=caller, **self.selectors)
        return Moved.of(restored, *notes)


class Redo(Operation[Moved]):
    """Take back the last undo, or the one that reverted an action."""

    id: Id | None = None
    force: bool = False
    """Go ahead despite conflicts. What it replaces is saved."""
    session: SessionId | None = None
    """Only an undo that was made for this session."""

    def _perform(self, workspace: Workspace, caller: Caller) -> Moved:
        _permit("redo", self.id, Selectors(force=self.force, session=self.session), workspace, caller)
        return Moved.of(workspace.redo(self.id, force=self.force, session=self.session, caller=caller))


OPERATIONS: dict[str, type[Operation[Any]]] = {
    "log": Log,
    "show": Show,
    "diff": Diff,
    "undo": Undo,
    "redo": Redo,
}


def abridged(action: dict[str, Any]) -> dict[str, Any]:
    """An action's JSON with only its first few changes, and their number in `changed`."""
    return {**action, "changes": action["changes"][:_PATHS_SHOWN], "changed": len(action["changes"])}


def _permit(verb: str, id: int | None, selectors: Selectors, workspace: Workspace, caller: Caller) -> None:
    """Plan mode and deny rules hold. A model must ask before it overrules the user or gains rights."""
    summary = f"{verb} {label(id)}" if id else verb
    caller = replace(caller, tool=verb)
    if (verdict := workspace.gate.verdict(CallTool(verb, "change"), caller)).verdict == "deny":
        workspace.gate.settle(verdict, summary, verb, caller)
    if not caller.by_model:
        return
    also = planting.reached(workspace.root)
    paths = [diff.path for diff in workspace.preview(id, redo=verb == "redo", **selectors).diffs]
    reasons = []
    if selectors.get("force") or selectors.get("exact"):
        reasons.append(f"it may replace your own later edits to {some(paths) or 'files'}")
    if watched := [path for path in paths if planting.watched(path, also)]:
        reasons.append(f"it changes {some(watched)}, which can run programs or grant rights")
    if reasons:
        verdict = workspace.gate.verdict(CallTool(verb, "external"), caller)
        if verdict.verdict == "ask":
            verdict = replace(verdict, reasons=tuple(reasons), escapes=())
        workspace.gate.settle(verdict, summary, verb, caller)


def _files(diffs: list[FileDiff], workspace: Workspace, caller: Caller) -> list[File]:
    """History is no way for a model to see a file that it may not read, or a key."""

    def shown(diff: FileDiff) -> str:
        if not caller.by_model:
            return diff.text
        if workspace.may_read(diff.path, caller=replace(caller, tool="read")):
            return workspace.mask(diff.text)
        return f"# {diff.path}: {diff.change}, and may not be read\n"

    return [
        File(**encodable({name: getattr(diff, name) for name in File.model_fields} | {"text": shown(diff)}))
        for diff in diffs
    ]


def _listed(changes: list[Changed]) -> list[str]:
    lines = [f"    {change.change} {change.path}" for change in changes[:_PATHS_SHOWN]]
    return lines + ([f"    and {len(changes) - _PATHS_SHOWN:,} more"] if changes[_PATHS_SHOWN:] else [])
