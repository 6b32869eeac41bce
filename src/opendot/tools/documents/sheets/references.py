"""What a formula refers to: cells, other sheets, defined names and table columns."""

import re
from dataclasses import dataclass, field

from opendot.tools.documents.sheets.addresses import (
    CORNER,
    MAX_COLUMN,
    MAX_ROW,
    Area,
    area_of,
    column_letters,
    column_number,
    quoted,
    unquoted,
)
from opendot.tools.documents.sheets.book import Book, Sheet

_CELL, _COLUMN, _ROW = r"\$?[A-Za-z]{1,3}\$?\d+", r"\$?[A-Za-z]{1,3}", r"\$?\d+"
_INNER = r"(?:'.|[^\[\]'])"
TOKEN = re.compile(
    rf"""
      "(?:[^"]|"")*" | \#(?:N/A|DIV/0!|NAME\?|[A-Z]+!)
    | (?P<sheet>(?:'(?:[^']|'')+' | (?:\[\d+\])?[\w.]++(?::[\w.]++)? | \[\d+\])!)?
      (?: (?P<cells>{_CELL}(?::{_CELL})? | {_COLUMN}:{_COLUMN} | {_ROW}:{_ROW})(?![\w.(\[!?])
        | (?P<function>[^\W\d][\w.]*)\(
        | (?P<table>(?:[^\W\d]|\\)[\w.]*)?\[(?P<items>(?:{_INNER}|\[{_INNER}*\])*)\]
        | (?P<name>(?:[^\W\d]|\\)[\w.?\\]*)
      )
    | \d+\.?\d*(?:[Ee][+-]?\d+)?
    | (?P<span>:)
    """,
    re.VERBOSE,
)
_ITEM = re.compile(rf"\[({_INNER}*)\]|([^\[\],:\s][^\[\],:]*)")
_STORED_PREFIX = re.compile(r"^(?:_xlfn\.|_xlws\.)+", re.IGNORECASE)
_COMPUTED_REFERENCE = {"INDIRECT", "OFFSET"}
RESIZES_RANGE = {"SUMIF", "AVERAGEIF"}
_MAX_NAME_DEPTH, _MAX_NAMES = 16, 2000


@dataclass(slots=True)
class Resolved:
    text: str = ""
    """The formula with every name and table spelled as plain cells."""
    areas: list[tuple[Sheet, Area]] = field(default_factory=list)
    functions: list[str] = field(default_factory=list)
    anywhere: bool = False
    """It works out its own references, so it may read any cell."""
    unknown: str = ""
    """Something that it refers to and the workbook does not hold."""
    names_used: int = 0


def shifted(text: str, rows: int, columns: int) -> str:
    """The formula as it reads when copied that far."""

    def corner(part: str) -> str:
        match = CORNER.fullmatch(part)
        assert match
        fixed_column, letters, fixed_row, digits = match.groups("")
        if letters and not fixed_column:
            letters = column_letters((column_number(letters) + columns - 1) % MAX_COLUMN + 1)
        if digits and not fixed_row:
            digits = str((int(digits) + rows - 1) % MAX_ROW + 1)
        return fixed_column + letters + fixed_row + digits

    def token(match: re.Match[str]) -> str:
        if not match["cells"] or not area_of(match["cells"]):
            return match[0]
        return (match["sheet"] or "") + ":".join(map(corner, match["cells"].split(":")))

    return TOKEN.sub(token, text) if rows or columns else text


def function_name(stored: str) -> str:
    return _STORED_PREFIX.sub("", stored).upper()


def table_items(inside: str) -> list[str]:
    """The columns and keywords between a table reference's brackets, in lower case."""
    items = map("".join, _ITEM.findall(inside)) if inside.lstrip().startswith("[") else [inside]
    return [re.sub("'(.)", r"\1", item).casefold() for item in items if item]


def resolve(book: Book, sheet: Sheet, row: int, column: int, text: str) -> Resolved:
    """The areas may cover more than the formula reads, and never less."""
    found = Resolved()

    def plain(formula: str, depth: int) -> str:
        return TOKEN.sub(lambda match: token(match, depth), formula)  # noqa: F821 (deleted after use)

    def token(match: re.Match[str], depth: int) -> str:
        kind = match.lastgroup
        if kind == "span":  # as in A1:INDEX(...), which reads all that lies between
            found.anywhere = True
        if kind in (None, "span"):
            return match[0]
        sheets = _sheets(book, match["sheet"]) if match["sheet"] else [sheet]
        if kind == "cells" and sheets and (area := area_of(match["cells"])):
            found.areas += [(each, area) for each in sheets]
            whole = area.bottom == MAX_ROW or area.right == MAX_COLUMN
            cells = match["cells"] if whole or area.is_cell else str(area)  # the engine rejects A3:A1
            return ",".join(_on(each, cells, sheet) for each in sheets) if match["sheet"] else cells
        if kind == "items" and (columns := _table_area(book, sheet, row, column, match)):
            found.areas.append(columns)
            return _on(columns[0], str(columns[1]), sheet)
        if kind == "function" and sheets:
            found.functions.append(function_name(match["function"]))
            found.anywhere |= found.functions[-1] in _COMPUTED_REFERENCE

        name = (match["name"] or match["function"] or match["cells"] or "").casefold()
        meaning = sheets and (book.names.get((sheets[0].name, name)) or book.names.get(("", name)))
        if meaning and depth < _MAX_NAME_DEPTH and found.names_used < _MAX_NAMES:
            found.names_used += 1
            inner = plain(shifted(meaning, row - 1, column - 1), depth + 1)
            if kind != "function":
                return inner if TOKEN.fullmatch(inner) else f"({inner})"
        elif meaning:
            found.anywhere, found.unknown = True, match[0]
        elif kind == "name" and name in book.tables:
            return plain(f"{match['name']}[]", depth)
        elif not sheets or not (kind == "function" or name in ("true", "false") or name.startswith("_xlpm.")):
            found.unknown = match[0]
        return match[0]

    found.text = plain(text, 0)
    del token  # or each formula leaves a cycle for the collector
    if len(found.areas) > 1 and not RESIZES_RANGE.isdisjoint(found.functions):
        # These stretch the range that they add up to the size of the one that they test.
        height = max(area.bottom - area.top for _, area in found.areas)
        width = max(area.right - area.left for _, area in found.areas)
        found.areas = [
            (each, Area(top, left, min(top + height, MAX_ROW), min(left + width, MAX_COLUMN)))
            for each, (top, left, _, _) in found.areas
        ]
    return found


def _on(sheet: Sheet, cells: str, own: Sheet) -> str:
    """The engine gives #REF! for A1:INDEX(...) if only one of the two ends names the formula's own sheet."""
    return cells if sheet is own else f"{quoted(sheet.name)}!{cells}"


def _sheets(book: Book, prefix: str) -> list[Sheet]:
    """The sheets that `Jan!` or `Jan:Dec!` stands for. None of them for another workbook's."""
    ends = [book.by_name.get(name.casefold()) for name in unquoted(prefix[:-1]).split(":")]
    if len(ends) == 1:
        return [sheet for sheet in ends if sheet]
    positions = sorted(book.sheets.index(sheet) for sheet in ends if sheet)
    between = book.sheets[positions[0] : positions[1] + 1] if len(positions) == 2 else []
    return [sheet for sheet in between if sheet.has_cells]


def _table_area(
    book: Book, sheet: Sheet, row: int, column: int, match: re.Match[str]
) -> tuple[Sheet, Area] | None:
    table = (
        book.tables.get(match["table"].casefold()) if match["table"] else book.table_at(sheet, row, column)
    )
    if not table or "[" in (match["sheet"] or ""):
        return None
    top, left, bottom, right = table.area
    first, last = top + table.header_rows, bottom - table.total_rows
    bands = {
        "#all": (top, bottom),
        "#data": (first, last),
        "#headers": (top, first - 1),
        "#totals": (last + 1, bottom),
        "#this row": (max(row, first), min(row, last)),
    }
    names = [name.casefold() for name in table.columns]
    rows: list[tuple[int, int]] = []
    columns: list[int] = []
    for item in table_items(match["items"]):
        if item in bands:
            rows.append(bands[item])
        elif item in names:
            columns.append(left + names.index(item))
        else:
            return None
    starts, ends = zip(*rows or [bands["#data"]], strict=True)
    area = Area(min(starts), min(columns, default=left), max(ends), max(columns, default=right))
    return (table.sheet, area) if area.top <= area.bottom else None
