"""`opendot undo`, `opendot diff` and `opendot redo`."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from opendot.cli import terminal
from opendot.cli.changes import list_changes, show_diffs, show_tally
from opendot.cli.options import Group, Place
from opendot.errors import Cancelled
from opendot.phrases import some

if TYPE_CHECKING:
    from opendot.history.undoing import Restored
    from opendot.workspace.timeline import Selectors

Id = Annotated[int | None, Argument(metavar="[ID]", help="An action's number.", show_default=False)]
Force = Annotated[bool, Option("--force", help="Go ahead despite conflicts. What it replaces is saved.")]


@dataclass(frozen=True)
class Which(Group):
    only: Annotated[bool, Option("--only", help="That action alone, not those after it.")] = False
    turn: Annotated[bool, Option("--turn", help="Everything that the turn did.")] = False
    path: Annotated[
        list[Path] | None,
        Option("--path", metavar="PATH", help="Just this file or folder. Repeatable.", readable=False),
    ] = None
    exact: Annotated[bool, Option("--exact", help="Roll back outside edits since then too.")] = False
    force: Force = False

    def selectors(self, place: Place) -> "Selectors":
        paths = [place.folder / path for path in self.path or ()]
        return {
            "only": self.only,
            "turn": self.turn,
            "paths": paths,
            "exact": self.exact,
            "force": self.force,
        }


def undo(place: Place, which: Which, id: Id = None) -> None:
    """Take back the last action, or action ID and all after it. Your own edits are kept.

    \b
    opendot undo               the last action that changed something
    opendot undo 4             back to before action 4
    opendot undo --turn        all that the last turn did
    opendot undo --path src    only what changed under src
    """
    from opendot.workspace import Caller

    with place.history() as workspace:
        review = _review if sys.stdin.isatty() and sys.stderr.isatty() else None
        caller = Caller(on_notice=terminal.notice)
        _report(workspace.undo(id, review=review, caller=caller, **which.selectors(place)))


def redo(place: Place, id: Id = None, force: Force = False) -> None:
    """Take back the last undo, or the one that reverted action ID."""
    from opendot.workspace import Caller

    with place.history() as workspace:
        _report(workspace.redo(id, force=force, caller=Caller(on_notice=terminal.notice)))


def diff(
    place: Place,
    which: Which,
    id: Id = None,
    stat: Annotated[bool, Option("--stat", help="List the paths, with line counts.")] = False,
    redo: Annotated[bool, Option("--redo", help="Preview a redo instead.")] = False,
) -> None:
    """Show what that undo would do. It changes nothing, and `patch -p1` takes its output."""
    from opendot.history.undoing import conflict

    with place.history() as workspace:
        preview = workspace.preview(id, redo=redo, **which.selectors(place))
    (show_tally if stat else show_diffs)(preview.diffs)
    beyond = [diff.path for diff in preview.diffs if diff.binary]
    if beyond and not (stat or sys.stdout.isatty()):
        terminal.notice(
            f"A patch cannot carry these binary or large files: {terminal.one_line(some(beyond))}."
        )
    for note in preview.notes:
        terminal.notice(note)
    if preview.conflicts:
        raise conflict("redo" if redo else "undo", preview.conflicts)


def _review(paths: list[str]) -> list[str]:
    terminal.err("These changed while a long command ran. If one of them is your own work, keep it:")
    for number, path in enumerate(paths, 1):
        terminal.err(f"  {number:>3}  {terminal.one_line(path)}")
    while answer := terminal.ask("Numbers to keep (Enter for none, q to stop):"):
        if answer.lower() == "q":
            raise Cancelled("Stopped. Nothing was changed.")
        words = answer.replace(",", " ").split()
        if all(word.isdecimal() and 1 <= int(word) <= len(paths) for word in words):
            return [paths[int(word) - 1] for word in words]
    return []


def _report(restored: "Restored") -> None:
    terminal.out(f"{restored.headline}{':' if restored.changes else '. No file had to change.'}", "bold")
    list_changes(restored.changes)
    for note in restored.notes:
        terminal.out(note, "yellow")
