"""The ledger's operations. Their fields are the arguments, and their docstrings what a client is told."""

import asyncio
from functools import partial
from typing import Annotated, Any, Generic, TypeVar

from pydantic import Field

from opendot.history.diff import FileDiff
from opendot.phrases import some
from opendot.servers.ledger.replies import PATHS_SHOWN, Diffs, Moved, Reply, Timeline
from opendot.servers.ledger.rights import permitted, readable
from opendot.servers.runs import finish
from opendot.servers.wire import Input, encodable
from opendot.tools.threads import background
from opendot.workspace import Workspace
from opendot.workspace.caller import Caller
from opendot.workspace.timeline import Selectors

Id = Annotated[int, Field(ge=1, le=2**53 - 1)]
SessionId = Annotated[str, Field(max_length=200)]
Path = Annotated[str, Field(min_length=1, max_length=4096, pattern=r"^[^\x00]+$")]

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
        records = [record.as_json() for record in workspace.log(self.all, last=self.last)]
        return Timeline(records=encodable(records), here=workspace.here())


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
        found = workspace.preview(self.id, redo=self.redo, **self.selectors)
        files = _files(found.diffs, workspace, caller)
        return Diffs(files=files, conflicts=encodable(found.conflicts), notes=encodable(found.notes))


class Undo(Selection, Operation[Moved]):
    """Take back the last action, or one action and all after it. The user's own edits are kept."""

    def _perform(self, workspace: Workspace, caller: Caller) -> Moved:
        notes = []

        def review(paths: list[str]) -> list[str]:
            notes.append(
                f"{some(paths, PATHS_SHOWN)} changed while a long command ran. If you saved one yourself "
                "then, redo brings it back, and an undo by path leaves it alone."
            )
            return []

        undo = partial(workspace.undo, self.id, review=review, caller=caller, **self.selectors)
        restored = permitted(undo, "undo", self.id, self.force or self.exact, workspace, caller)
        return Moved.of(restored, *notes[-1:])


class Redo(Operation[Moved]):
    """Take back the last undo, or the one that reverted an action."""

    id: Id | None = None
    force: bool = False
    """Go ahead despite conflicts. What it replaces is saved."""
    session: SessionId | None = None
    """Only an undo that was made for this session."""

    def _perform(self, workspace: Workspace, caller: Caller) -> Moved:
        redo = partial(workspace.redo, self.id, force=self.force, session=self.session, caller=caller)
        return Moved.of(permitted(redo, "redo", self.id, self.force, workspace, caller))


OPERATIONS: dict[str, type[Operation[Any]]] = {
    "log": Log,
    "show": Show,
    "diff": Diff,
    "undo": Undo,
    "redo": Redo,
}


def _files(diffs: list[FileDiff], workspace: Workspace, caller: Caller) -> Any:
    """The fields of each `File`."""
    return encodable([{**vars(diff), "text": readable(diff, workspace, caller)} for diff in diffs])
