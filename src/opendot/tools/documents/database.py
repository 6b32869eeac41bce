"""Reads the schema of a SQLite file."""

import sqlite3
from pathlib import Path

from opendot.errors import OpendotError
from opendot.phrases import count
from opendot.tools.documents.paging import Page, Piece
from opendot.tools.sqlite import reading
from opendot.tools.tool import Context, Result

_MAX_COUNTED = 256 * 2**20  # counting rows reads the whole file
_SCHEMA = r"""
    SELECT name, sql, type = 'table' AND rootpage > 0 FROM sqlite_master
    WHERE sql IS NOT NULL AND name NOT LIKE 'sqlite\_%' ESCAPE '\'
    ORDER BY tbl_name, type != 'table', name
"""


def read(context: Context, path: Path, offset: int | None, limit: int | None) -> Result:
    page = Page(context, "definition", offset, limit)
    try:
        with reading(path) as connection:
            definitions = connection.execute(_SCHEMA).fetchall()

            def definition(number: int) -> Piece:
                name, sql, has_rows = definitions[number - 1]
                if not has_rows or path.stat().st_size > _MAX_COUNTED:
                    return Piece(number, f"{sql};")
                table = '"' + name.replace('"', '""') + '"'
                (rows,) = connection.execute(f"SELECT count(*) FROM {table}").fetchone()
                return Piece(number, f"{sql}; -- {count(rows, 'row')}")

            schema = page.fill(map(definition, page.numbers(len(definitions))), len(definitions))
    except sqlite3.DatabaseError as error:
        raise OpendotError(f"The database is corrupt or locked: {error}.") from error
    return Result(f"SQLite database. Query it with sql.\n{schema.text}")
