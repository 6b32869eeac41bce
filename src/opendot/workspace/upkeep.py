"""Looking after a workspace's history: status, check, gc and forget."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from opendot.errors import OpendotError
from opendot.history import checking, forgetting, retention
from opendot.history.capture import store_limit, store_size
from opendot.history.database import FILE_NAME, Database
from opendot.history.ledger import Ledger
from opendot.history.states import ROOT, Kind, Why
from opendot.history.tracker import coverage
from opendot.workspace.caller import Caller, waiter_for
from opendot.workspace.parts import StrPath
from opendot.workspace.workspace import Workspace


@dataclass(frozen=True)
class Stored:
    root: str
    folder: Path
    size: int
    actions: int


@dataclass(frozen=True)
class Status:
    stored: Stored
    limit: int
    coverage: str | None
    files: int
    size: int
    left_out: dict[Why, list[str]]


def _stored(database: Database) -> Stored:
    root = database.fact("root", str) or "?"
    return Stored(root, database.folder, store_size(database), Ledger(database).last_action)


def every_store(home: Path) -> list[Stored | OpendotError]:
    found: list[Stored | OpendotError] = []
    for file in sorted(home.glob(f"workspaces/*/history/{FILE_NAME}")):
        try:
            with closing(Database(file.parent)) as database:
                found.append(_stored(database))
        except (OpendotError, sqlite3.Error) as error:
            found.append(OpendotError(f"{file.parent}: {error}"))
    return found


def status(workspace: Workspace) -> Status:
    """As of the last snapshot."""
    with workspace.store.reading() as reader:
        files = size = 0
        left_out: dict[Why, list[str]] = {}
        for path, state in reader.tracker.index.under(ROOT):
            if state.why:
                left_out.setdefault(state.why, []).append(path)
            elif state.kind is not Kind.FOLDER:
                files, size = files + 1, size + state.size
        database = reader.database
        limit = store_limit(database, workspace.store.limit)
        return Status(_stored(database), limit, coverage(database), files, size, left_out)


def check(workspace: Workspace, *, repair: bool = False, caller: Caller | None = None) -> checking.Findings:
    """With `repair`, damaged content that is still in the workspace is first stored again."""
    waiter = waiter_for(caller or Caller())
    with workspace.store.writing("check", waiter, alone=True) as recorder, workspace.store.explaining():
        if repair:
            checking.discard_damaged(recorder.database)
            recorder.catch_up()
            if coverage(recorder.database) == "too-big" and not workspace.store.too_big:
                recorder.database.set_fact("coverage", None)  # the next action tries again
        return checking.check(recorder.database)


def gc(
    workspace: Workspace,
    *,
    older_than: float | None = None,
    dry_run: bool = False,
    caller: Caller | None = None,
) -> retention.Collected:
    """Drops what nothing refers to, what is `older_than` so many seconds, and what exceeds the limit."""
    if workspace.settings.incomplete:
        raise OpendotError(
            "The settings have a mistake, so the store's limit is not known.", "Correct it first."
        )
    waiter = waiter_for(caller or Caller())
    with (
        workspace.store.writing("gc", waiter, alone=True) as recorder,
        workspace.store.explaining("Nothing is lost."),
    ):
        database = recorder.database
        if not checking.check(database).sound:
            raise OpendotError(
                "The store is damaged, so gc removed nothing.", "`opendot check` says what is hit."
            )
        uses = retention.last_uses(database)
        excess = store_size(database) - store_limit(database, workspace.store.limit)
        horizon = retention.horizon_for(database, uses, excess, 0)[0]
        if older_than is not None:
            horizon = max(horizon, retention.last_before(database, older_than))
        expected = retention.estimate(database, uses, horizon)
        if dry_run:
            return expected
        return retention.Collected(
            expected.expired, retention.collect(database, uses, horizon, every_byte=True)
        )


def forget(workspace: Workspace, path: StrPath, *, caller: Caller | None = None) -> forgetting.Forgotten:
    """Removes every stored version of a path and of all below it. The workspace itself is not touched."""
    waiter = waiter_for(caller or Caller())
    with workspace.store.writing("forget", waiter, alone=True) as recorder:
        with workspace.store.explaining("What is left is wiped at the next start."):
            forgotten = forgetting.forget(recorder.database, workspace.name(path))
            forgetting.purge(recorder.database)
        shutil.rmtree(workspace.settings.data / "cache", ignore_errors=True)
    return forgotten
