"""Reads a range of a sheet. Rows and strings are streamed, so memory does not grow with the workbook."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

from opendot.tools.documents.office.markup import damaged, stream
from opendot.tools.documents.paging import Page, Piece
from opendot.tools.documents.sheets.addresses import (
    MAX_COLUMN,
    MAX_ROW,
    Area,
    address,
    column_letters,
    parse_area,
    split_sheet,
)
from opendot.tools.documents.sheets.book import Book, Sheet
from opendot.tools.documents.sheets.cells import (
    Cell,
    Error,
    Value,
    attributes_of,
    cells_in,
    formula_cells,
    pattern,
    prefix_of,
    string_of,
)
from opendot.tools.documents.sheets.dates import Dates
from opendot.tools.documents.sheets.formulas import SHARED, Texts, awaits_value
from opendot.tools.tool import Context, Result

_SHORTEST_CELL = 7  # as in `A1: 1 |`


def read(context: Context, path: Path, offset: int | None, limit: int | None) -> Result:
    """The list of sheets, and rows of the first. The other sheets follow while there is room."""
    page = Page(context, "row", offset, limit)
    with path.open("rb") as file:
        reader = _Reader(Book(file))
        first = reader.book.sheet(None)
        texts = ["Sheets: " + ", ".join(map(reader.described, reader.book.sheets))]
        page.room -= len(texts[0])
        others = [each for each in reader.book.sheets if each.has_cells and each is not first]
        for sheet in [first, *([] if offset or limit else others)]:
            if sheet is not first and page.room < 2000:
                texts.append("[The other sheets: read_sheet(path, sheet, range?)]")
                break
            go_on = "offset={}" if sheet is first else _next_range(sheet, Area(1, 1, MAX_ROW, MAX_COLUMN))
            texts.append(reader.page(page, sheet, Area(page.first, 1, MAX_ROW, MAX_COLUMN), go_on))
    return Result("\n".join(texts))


def read_range(context: Context, file: BinaryIO, sheet: str | None, cells: str | None) -> Result:
    sheet, cells = split_sheet(cells or f"1:{MAX_ROW}", sheet)
    area = parse_area(cells)
    reader = _Reader(Book(file))
    found = reader.book.sheet(sheet)
    return Result(reader.page(Page(context, "row", None, None), found, area, _next_range(found, area)))


def spelled(value: Value, dates: Dates | None = None, style: int = 0) -> str:
    """A value that shows its type: only text is in quotes."""
    if isinstance(value, Error):
        return value.code
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, bool):
        return str(value).upper()
    return (dates and dates.shown(value, style)) or (
        str(value) if isinstance(value, int) else f"{value:.15g}"
    )


def _next_range(sheet: Sheet, area: Area) -> str:
    whole_rows = (area.left, area.right) == (1, MAX_COLUMN)
    left, right = ("", "") if whole_rows else (column_letters(area.left), column_letters(area.right))
    name = json.dumps(sheet.name, ensure_ascii=False).replace("{", "{{").replace("}", "}}")
    return f'read_sheet(path, sheet={name}, range="{left}{{}}:{right}{area.bottom}")'


class _Reader:
    def __init__(self, book: Book) -> None:
        self.book = book
        self.dates = Dates(book)
        self.calculated = False

    def described(self, sheet: Sheet) -> str:
        if not sheet.has_cells:
            return f"{spelled(sheet.name)} (no cells)"
        size = pattern("dimension").search(next(self.book.package.chunks(sheet.part), b""))
        notes = [attributes_of(size[1]).get("ref", "") if size else "", "hidden" * sheet.hidden]
        return f"{spelled(sheet.name)} ({', '.join(filter(None, notes))})".removesuffix(" ()")

    def page(self, page: Page, sheet: Sheet, area: Area, go_on: str) -> str:
        texts = Texts()
        rows = _enough(self._rows(sheet, area, texts), page)
        formulas = {(c.row, c.column): texts.of(c) for _, cells in rows for c in cells if c.formula}
        if not self.calculated and self._lacks_values(rows, formulas):
            from opendot.tools.documents.sheets.recalculation import recalculate

            self.calculated = True
            recalculate(self.book)  # in memory only
            return self.page(page, sheet, area, go_on)

        wanted = {index for _, cells in rows for cell in cells if (index := cell.string_index) is not None}
        strings, notes = self._strings(wanted), self._notes(sheet)

        def shown(cell: Cell) -> str:
            value = cell.value if cell.string_index is None else strings[cell.string_index]
            text = "(not calculated)" if value is None else spelled(value, self.dates, cell.style)
            if cell.attributes.get("t") == "d":
                text = str(value)
            if formula := formulas.get((cell.row, cell.column)):
                over = f" (array {formula[1].get('ref')})" if formula[1].get("t") == "array" else ""
                text = f"={formula[0]}{over} → {text}"
            name = address(cell.row, cell.column)
            return f"{name}: {text}" + (f" [note: {spelled(notes[name])}]" if name in notes else "")

        pieces = (
            Piece(cells[0].row, " | ".join(map(shown, cells)) + " (hidden row)" * hidden)
            for hidden, cells in rows
        )
        heading = f"--- Sheet {spelled(sheet.name)} ---"
        page.room -= len(heading) + len(go_on) + 30
        return f"{heading}\n{page.fill(pieces, go_on=go_on).text}"

    def _lacks_values(
        self, rows: list[tuple[bool, list[Cell]]], formulas: dict[tuple[int, int], tuple[str, dict[str, str]]]
    ) -> bool:
        return any(
            awaits_value(self.book, cell.value, formulas[cell.row, cell.column][1])
            for _, cells in rows
            for cell in cells
            if (cell.row, cell.column) in formulas
        )

    def _rows(self, sheet: Sheet, area: Area, texts: Texts) -> Iterator[tuple[bool, list[Cell]]]:
        """Whether each row in the area is hidden, and its cells that are not empty."""
        number = 0
        for prefix, batch in _batches(self.book.package.chunks(sheet.part), "row", "worksheet"):
            for cell in formula_cells(batch, prefix, SHARED + r"(?=[^>]*\sref=)"):
                texts.of(cell)
            rows = pattern("row", prefix)
            last = rows.match(batch, batch.rfind(f"<{prefix}row ".encode()))
            if (
                last
                and 0 < (end := int(attributes_of(last[1]).get("r", 0))) < area.top
                and last.end() == len(batch)
            ):
                number = end
                continue
            for row in rows.finditer(batch):
                attributes = attributes_of(row[1])
                number = int(attributes.get("r", number + 1))
                if number > area.bottom:
                    return
                if number >= area.top:
                    inside = (c for c in cells_in(row, number, prefix) if area.left <= c.column <= area.right)
                    if cells := [cell for cell in inside if cell.value is not None or cell.formula]:
                        yield attributes.get("hidden") in ("1", "true"), cells

    def _strings(self, wanted: set[int]) -> dict[int, str]:
        found: dict[int, str] = {}
        part = self.book.package.related(self.book.part, "sharedStrings")
        count = 0
        for prefix, batch in _batches(self.book.package.chunks(part), "si", "sst") if part and wanted else ():
            size = len(re.findall(rf"<{prefix}si[\s/>]".encode(), batch))
            if here := [index for index in wanted if count <= index < count + size]:
                entries = pattern("si", prefix).findall(batch)
                found.update((index, string_of(entries[index - count][1])) for index in here)
            count += size
            if len(found) == len(wanted):
                break
        if len(found) < len(wanted):
            raise damaged("cells refer to text that it does not hold")
        return found

    def _notes(self, sheet: Sheet) -> dict[str, str]:
        part = self.book.package.related(sheet.part, "comments")
        notes = stream(self.book.package.chunks(part), ("comment",)) if part else ()
        return {note.get("ref"): "".join(text.text for text in note.below("t")) for note in notes}


def _enough(rows: Iterator[tuple[bool, list[Cell]]], page: Page) -> list[tuple[bool, list[Cell]]]:
    """At least one row more than the page can take, so that it knows whether more follow."""
    taken, room = [], page.room
    for row in rows:
        taken.append(row)
        room -= _SHORTEST_CELL * len(row[1]) - 1
        if room < 0 or (page.stop and row[1][0].row >= page.stop):
            break
    return [*taken, *islice(rows, 1)]


def _batches(chunks: Iterator[bytes], name: str, root: str) -> Iterable[tuple[str, bytes]]:
    """A part in pieces that each end with a whole `name` element, with the prefix that its tags have."""
    head = next(chunks, b"")
    prefix = prefix_of(head)
    closing = f"</{prefix}{name}>".encode()
    rest = bytearray()
    for chunk in chain([head], chunks):
        searched = max(0, len(rest) - len(closing))
        rest += chunk
        if (cut := rest.rfind(closing, searched)) >= 0:
            yield prefix, bytes(rest[: cut + len(closing)])
            del rest[: cut + len(closing)]
    if f"</{prefix}{root}".encode() not in rest:
        raise damaged("a part of it is cut short")
    yield prefix, bytes(rest)
