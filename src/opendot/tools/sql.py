"""The `sql` tool. A read changes nothing, and a write is one undoable action."""

import json
import re
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Annotated

from opendot.errors import Cancelled, OpendotError, UsageError
from opendot.phrases import count
from opendot.tools.sqlite import connect, reading
from opendot.tools.tool import Context, tool
from opendot.tools.wording import clipped

MOST_ROWS = 200
_CELL_WIDTH = 2000
_LARGEST_VALUE = 128 * 2**20
_QUOTED = r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]"""
_COMMENT = r"--[^\n]*|/\*.*?(?:\*/|\Z)"
_SEMICOLON = re.compile(rf"{_QUOTED}|{_COMMENT}|(;)", re.DOTALL)
_PADDING = re.compile(rf"(?:[\s;]|{_COMMENT})*+", re.DOTALL)
# On a read-only connection, these would succeed and do nothing.
_WRITES_SILENTLY = re.compile(r"(?i)VACUUM\b|PRAGMA\s[^;]*\b(journal_mode\s*[=(]|wal_checkpoint|query_only)")
_RUNS_ALONE = re.compile(r"(?i)(BEGIN|VACUUM)\b|PRAGMA\s[^;]*\b(journal_mode|wal_checkpoint|foreign_keys)\b")

Value = str | int | float | None


class _WouldWrite(Exception):
    pass


@tool(effect="change", through_workspace=True, relevant=r"(?i)\bsql(ite3?)?\b|\.db3?\b")
def sql(
    context: Context,
    path: str,
    query: Annotated[str, "One or more statements"],
    parameters: Annotated[list[Value] | None, "Values for the ? marks of a single statement"] = None,
) -> str:
    """Run SQL on a SQLite file. Rows come back as JSON arrays, after the column names."""
    workspace, caller = context.workspace, context.caller
    statements = _split(query)
    if not statements:
        raise UsageError("The query is empty.")
    if parameters and len(statements) > 1:
        raise UsageError("parameters go with a single statement.")
    real = workspace.readable(path, caller=caller)
    if real.exists():
        try:
            with reading(real) as connection:
                return _run(context, connection, statements, parameters or (), read_only=True)
        except _WouldWrite:
            pass
    elif not any(statement.upper().startswith("CREATE") for statement in statements):
        raise OpendotError(f"{path} does not exist.", "CREATE TABLE makes a new database.")

    summary = f"sql {path}: {clipped(' '.join(workspace.mask(query).split()), 200)}"
    with workspace.editing(path, summary, caller=caller) as real:
        new = [each for each in (real, *real.parents) if not each.exists()]
        real.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(connect(real.as_uri())) as connection:
                return _run(context, connection, statements, parameters or (), read_only=False)
        except OpendotError:
            if new and not real.stat().st_size:  # opening it was all that happened
                real.unlink()
                for folder in new[1:]:
                    folder.rmdir()
            raise


def _split(query: str) -> list[str]:
    """The statements, each starting at its first keyword. A trigger's body has semicolons of its own."""
    pieces, start = [], 0
    for token in _SEMICOLON.finditer(query):
        if token[1] and sqlite3.complete_statement(query[start : token.end()]):
            pieces.append(query[start : token.end()])
            start = token.end()
    return [bare for piece in (*pieces, query[start:]) if (bare := _PADDING.sub("", piece, count=1))]


def _run(
    context: Context,
    connection: sqlite3.Connection,
    statements: Sequence[str],
    parameters: Sequence[Value],
    *,
    read_only: bool,
) -> str:
    """Run the statements in one transaction, unless they hold their own."""
    if read_only and any(map(_WRITES_SILENTLY.match, statements)):
        raise _WouldWrite
    cancel, seconds = context.caller.cancel, context.workspace.settings.shell_timeout
    deadline = time.monotonic() + seconds
    connection.set_progress_handler(lambda: cancel.is_set() or time.monotonic() > deadline, 10_000)
    connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _LARGEST_VALUE)
    tables: list[str] = []
    committed = number = changes_before = rolled_back = 0
    try:
        for number, statement in enumerate(statements, 1):
            if _RUNS_ALONE.match(statement):
                connection.commit()
                committed = number - 1
            elif not connection.in_transaction:
                committed = number - 1
                connection.execute("BEGIN")
            if committed == number - 1:
                changes_before = connection.total_changes
            with closing(connection.execute(statement, parameters)) as cursor:
                if cursor.description:
                    tables.append(_table(cursor, context.workspace.mask))
            if statement.upper().startswith("ROLLBACK") and not connection.in_transaction:
                rolled_back += connection.total_changes - changes_before
        connection.commit()
    except (sqlite3.Error, OverflowError) as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if read_only and code == sqlite3.SQLITE_READONLY:
            raise _WouldWrite from None
        where = f" in statement {number}" if len(statements) > 1 else ""
        kept = committed and not read_only
        state = f"Statements 1 to {committed} were kept." if kept else "Nothing was changed."
        if code == sqlite3.SQLITE_INTERRUPT and cancel.is_set():
            raise Cancelled("The query was interrupted.", state) from None
        problem = {
            sqlite3.SQLITE_INTERRUPT: f"it ran for over {seconds:g} s",
            sqlite3.SQLITE_AUTH: "sql works on one file, so ATTACH, VACUUM INTO and the like are refused",
        }.get(code, str(error))
        raise OpendotError(f"SQL error{where}: {problem}.", state) from None
    if not read_only:
        tables.append(f"Done. {count(connection.total_changes - rolled_back, 'row')} changed.")
    return "\n\n".join(tables) or "Done. Nothing was changed."


def _table(cursor: sqlite3.Cursor, mask: Callable[[str], str]) -> str:
    lines = [_row([column[0] for column in cursor.description], mask)]
    for row in cursor:
        if len(lines) > MOST_ROWS:
            return "\n".join([*lines, f"(more than {MOST_ROWS} rows; page with LIMIT and OFFSET)"])
        lines.append(_row(row, mask))
    return "\n".join([*lines, f"({count(len(lines) - 1, 'row')})"])


def _row(values: Sequence[object], mask: Callable[[str], str]) -> str:
    cells = [clipped(mask(value), _CELL_WIDTH) if isinstance(value, str) else value for value in values]
    return json.dumps(cells, ensure_ascii=False, default=lambda blob: {"blob_bytes": len(blob)})
