"""`opendot status`, `check`, `gc` and `forget`."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from opendot.cli import terminal
from opendot.cli.options import Place
from opendot.errors import OpendotError, UsageError
from opendot.history.store import has_history
from opendot.phrases import count, some
from opendot.workspace import Caller, upkeep

if TYPE_CHECKING:
    from opendot.workspace import Workspace

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_PROTECTION = {
    "dependency": "captured when an action visibly targets it",
    "cache": "captured when an action visibly targets it",
    "skipped": "actions that could harm it are stopped or ask",
    "no-room": "actions that could harm it are stopped or ask; OPENDOT_STORE_LIMIT makes room",
    "unreadable": "actions that could harm it are stopped or ask",
    "forgotten": "captured again by the next snapshot",
}


def _with_history(place: Place) -> "Workspace":
    workspace = place.history()
    if not has_history(workspace.store.folder):
        terminal.out(f"{workspace.root} has no history yet. The first action starts it.")
        raise typer.Exit
    return workspace


def _caller() -> Caller:
    return Caller(on_notice=terminal.notice)


def status(
    place: Place, all: Annotated[bool, Option("--all", help="List every workspace's store.")] = False
) -> None:
    """Show what history covers, what it does not and why, and the store's size."""
    if all:
        _every_store()
        return
    with _with_history(place) as workspace:
        found = upkeep.status(workspace)
    covered = {
        "whole": f"{count(found.files, 'file')}, {terminal.size(found.size)}, as of the last snapshot",
        "too-big": "only what file tools write: the workspace is too big to capture, so commands that may write ask",
    }.get(found.coverage or "", "only what file tools wrote; the first snapshot has not finished")
    terminal.out(f"Workspace  {workspace.root}", "bold")
    terminal.out(f"Covered    {covered}")
    terminal.out(f"Actions    {found.stored.actions:,}")
    terminal.out(
        f"Store      {terminal.size(found.stored.size)} of {terminal.size(found.limit)}, in {found.stored.folder}"
    )
    for why, paths in found.left_out.items():
        terminal.out(f"Left out   {terminal.one_line(some(sorted(paths, key=len), 8))}", "yellow")
        terminal.out(f"           {': '.join(filter(None, [why.words, _PROTECTION.get(why)]))}")


def _every_store() -> None:
    from opendot.settings import home

    stores = upkeep.every_store(home())
    for store in stores:
        if isinstance(store, OpendotError):
            terminal.notice(store.message)
        else:
            gone = "" if os.path.isdir(store.root) else f"  (gone; its store is {store.folder.parent})"
            actions = count(store.actions, "action")
            terminal.out(
                f"{terminal.size(store.size):>10}  {actions:>15}  {terminal.one_line(store.root)}{gone}"
            )
    total = sum(store.size for store in stores if not isinstance(store, OpendotError))
    terminal.out(f"{terminal.size(total):>10}  in {count(len(stores), 'workspace')}", "bold")


def check(
    place: Place,
    repair: Annotated[bool, Option("--repair", help="Store damaged files again from the workspace.")] = False,
) -> None:
    """Read back everything in the store, and verify it."""
    with _with_history(place) as workspace:
        found = upkeep.check(workspace, repair=repair, caller=_caller())
    if found.sound:
        terminal.out(f"The store is sound: {count(found.contents, 'content')} verified.", "green")
        return
    for fault in found.database:
        terminal.out(f"The database: {fault}", "red")
    for name, paths in found.records.items():
        terminal.out(f"Missing or corrupt content in {name}: {terminal.one_line(some(paths))}", "red")
    if found.current:
        terminal.out(
            f"The stored copy is missing or corrupt: {terminal.one_line(some(found.current))}", "red"
        )
    raise OpendotError(
        "The store is damaged. Your files are not affected, and undo refuses whatever needs that content.",
        "`opendot check --repair` stores again what the workspace still has. `opendot forget PATH` gives up the rest.",
    )


def gc(
    place: Place,
    older_than: Annotated[
        str | None, Option(metavar="AGE", help="Also expire actions older than this, such as 12h, 30d or 4w.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what it would do.")] = False,
) -> None:
    """Give space back to the disk. Expired actions stay in the log, but can no longer be undone."""
    age = None if older_than is None else _seconds(older_than)
    with _with_history(place) as workspace:
        done = upkeep.gc(workspace, older_than=age, dry_run=dry_run, caller=_caller())
    freed, expired = terminal.size(done.freed), count(done.expired, "action")
    terminal.out(
        f"Would free about {freed} and expire {expired}." if dry_run else f"Freed {freed}; {expired} expired."
    )


def _seconds(age: str) -> float:
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?)\s*([smhdw]?)", age.strip().lower())):
        raise UsageError(f"{age!r} is not an age.", "Write it like 12h, 30d or 4w; a bare number is days.")
    return float(match[1]) * _SECONDS[match[2] or "d"]


def forget(
    place: Place,
    path: Annotated[Path, Argument(metavar="PATH", help="A file or a folder.", readable=False)],
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Remove every stored version of a path, for good. The file itself is not touched."""
    from opendot.agent.forgetting import forget_in_sessions
    from opendot.history.forgetting import Forgotten

    full = place.folder / path
    with place.history() as workspace:  # even with no history, a session may have read the path
        if not yes:
            answer = terminal.ask(
                f"No undo will be able to bring back any version of {path}. Forget it? [y/N]"
            )
            if answer is None:
                raise UsageError(
                    "forget cannot be taken back, and there is no terminal to ask on.", "Add --yes."
                )
            if answer.lower() not in ("y", "yes"):
                raise OpendotError("Nothing was forgotten.")
        stored = has_history(workspace.store.folder)
        forgotten = upkeep.forget(workspace, full, caller=_caller()) if stored else Forgotten(0, [])
        name = workspace.name(full)
    terminal.out(f"Forgot {count(forgotten.versions, 'stored version')} of {terminal.one_line(str(path))}.")
    if sessions := forget_in_sessions(workspace.settings, [name]):
        terminal.out(f"Erased what tools and attachments showed of it from {count(sessions, 'session')}.")
    if forgotten.shared_with:
        others = terminal.one_line(some(forgotten.shared_with, 10))
        terminal.notice(f"The same content is still stored for {others}. Forget that too to remove it.")
    if os.path.lexists(full):
        terminal.notice(
            "It is still in the workspace, so the next snapshot stores it again unless a skip rule names it."
        )
